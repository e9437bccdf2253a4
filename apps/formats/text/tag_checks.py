"""Gives numbered tags their names, and refuses tags that would silently train the wrong kind of model."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence

from recurra.apps.errors import UserError
from recurra.apps.formats.text.spacing import Located, TaggedSentence
from recurra.apps.formats.text.tag_schemes import is_stray, marks_spans

MOST_SHARE_OF_A_MISTAKE = 0.01  # of the tokens; a commoner tag outside the scheme is meant
_SPAN_COLUMN = re.compile(r"(?<![a-z])(ner|ne|bio|iob|chunk|entit|span|slot)", re.IGNORECASE)
_POS_COLUMN = re.compile(r"(?<![a-z])[ux]?pos(?![a-z])", re.IGNORECASE)


def with_names(found: Iterable[Located], names: Sequence[str]) -> Iterator[Located]:
    """Tag 0 becomes the first of `names`, and so on. Tags that are not numbers stay."""
    numbered = {str(number): name for number, name in enumerate(names)}
    for located in found:
        for place, tag in enumerate(located.sentence.tags):
            if tag not in numbered and tag.lstrip("-").isdecimal():
                raise UserError(
                    f"{located.place_of(place)}: the tag {tag} has no name. --tag-names has 0 to {len(names) - 1}."
                )
        tags = [numbered.get(tag, tag) for tag in located.sentence.tags]
        yield located._replace(sentence=located.sentence._replace(tags=tags))


class TagCensus:
    """Counts the tags of training data, and remembers where each first stood."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._first: dict[str, str] = {}

    def add(self, located: Located) -> TaggedSentence:
        tags = located.sentence.tags
        self.counts.update(tags)
        if len(self.counts) > len(self._first):
            self._first |= {tag: located.place_of(tags.index(tag)) for tag in set(tags) - self._first.keys()}
        return located.sentence

    def check(self, column: str, meant: Collection[str]) -> None:
        """`meant` are tags that the user has named, or that an earlier model has."""
        counts = self.counts
        unexpected = [tag for tag in counts if tag not in meant]
        if marks_spans(counts):
            for tag in filter(is_stray, unexpected):
                if counts[tag] <= max(1, MOST_SHARE_OF_A_MISTAKE * counts.total()):
                    raise UserError(
                        f"{self._first[tag]}: the other tags mark spans, and {tag!r} does not fit their scheme. "
                        "Correct it, or write O."
                    )
        elif (
            len(unexpected) == len(counts)
            and all(map(str.isdecimal, counts))
            and _may_be_spans(counts, column)
        ):
            raise UserError(
                f"{next(iter(self._first.values()))}: the tags are numbers, which do not show where spans start. "
                "List their names in order, as in --tag-names O,B-PER,I-PER, or keep them with --tag-names 0,1,2."
            )


def _may_be_spans(counts: Counter[str], column: str) -> bool:
    """Most tokens are outside every span."""
    if _POS_COLUMN.search(column):
        return False
    return bool(_SPAN_COLUMN.search(column)) or (
        len(counts) > 2 and 2 * max(counts.values()) > counts.total()
    )
