"""Tags that mark spans, in any scheme: BIO, IOB1, BIOES, BILOU or BMES, as `B-LOC`, `B_LOC` or `LOC-B`."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

OUTSIDE = "O"
LEAST_SHARE_OF_TOKENS = 0.8  # that a scheme must account for

# Each letter's role, by its name in BIOES.
_ROLES = {"B": "B", "I": "I", "M": "I", "E": "E", "L": "E", "S": "S", "U": "S", "W": "S"}
_FORMS = (
    re.compile(r"(?P<letter>[BIMELSUW])(?:(?P<mark>[-_:])(?P<kind>.+))?", re.IGNORECASE),
    re.compile(r"(?P<kind>.+)(?P<mark>[-_])(?P<letter>[BIMELSUW])"),
)
# Letters with no kinds could be any tags, so they must be those of one scheme, and include some of them.
_BARE_SCHEMES = (("BIES", "B"), ("BIES", "I"), ("BILU", "BL"), ("BMES", "BE"), ("BMEW", "BE"))


class SpanTag(NamedTuple):
    role: str  # "B", "I", "E", "S" or "O"
    kind: str  # for a tag outside the scheme, the tag itself


def _match(tag: str) -> re.Match[str] | None:
    return next(filter(None, (form.fullmatch(tag) for form in _FORMS)), None)


@lru_cache(16_384)
def parse_tag(tag: str) -> SpanTag:
    if match := _match(tag):
        return SpanTag(_ROLES[match["letter"].upper()], match["kind"] or "")
    return SpanTag(OUTSIDE, "" if tag.upper() == OUTSIDE else tag)


def is_stray(tag: str) -> bool:
    """Whether a tag is neither part of a span nor O."""
    return parse_tag(tag) == (OUTSIDE, tag)


def in_bioes(tag: str) -> str:
    """A tag as `recurra.layers.span_constraints` reads it."""
    role, kind = parse_tag(tag)
    return role if role == OUTSIDE else f"{role}-{kind}"


def marks_spans(counts: Mapping[str, int]) -> bool:
    """Whether tags, with how often each occurs, follow a scheme."""
    marked = {tag: parsed for tag in counts if (parsed := parse_tag(tag)).role != OUTSIDE}
    explained = sum(count for tag, count in counts.items() if not is_stray(tag))
    if not marked or explained < LEAST_SHARE_OF_TOKENS * sum(counts.values()):
        return False
    if any(kind for _, kind in marked.values()):
        return OUTSIDE in counts or any(role in "BI" for role, _ in marked.values())
    letters = set(map(str.upper, marked))
    return any(set(needed) <= letters <= set(scheme) for scheme, needed in _BARE_SCHEMES)


def spans_of(tags: Sequence[str]) -> set[tuple[int, int, str]]:
    """(start, end, kind). As in the CoNLL scorer, a tag that cannot continue a span opens one."""
    spans: list[tuple[int, int, str]] = []
    previous = SpanTag(OUTSIDE, "")
    for place, tag in enumerate(map(parse_tag, tags)):
        if tag.role in "IE" and previous.role in "BI" and tag.kind == previous.kind:
            spans[-1] = (spans[-1][0], place + 1, tag.kind)
        elif tag.role != OUTSIDE:
            spans.append((place, place + 1, tag.kind))
        previous = tag
    return set(spans)


class Scheme:
    """How some tags, with their counts, write spans. Where spellings differ, the commonest counts."""

    def __init__(self, counts: Mapping[str, int]) -> None:
        commonest_last = sorted(counts, key=counts.__getitem__)
        self._spellings = {parse_tag(tag): tag for tag in commonest_last}
        matches = [match for tag in commonest_last if (match := _match(tag))]
        self._model = matches[-1]
        letters = [match["letter"].upper() for match in matches]
        self._letters = {"E": "L", "S": "U"} if {"L", "U"} & set(letters) else {}
        self._letters |= {_ROLES[letter]: letter for letter in letters}
        roles: Counter[str] = Counter()
        for tag, count in counts.items():
            roles[parse_tag(tag).role] += count
        # One mistyped E or S does not make a scheme BIOES.
        self._marks_ends = 2 * (roles["E"] + roles["S"]) > roles["B"]

    def well_formed(self, tags: Sequence[str]) -> list[str]:
        """The same spans, strictly in this scheme. Data in the older IOB1 opens spans with I, and gets B."""
        strict = [self._spellings.get(parse_tag(tag), tag) for tag in tags]
        for start, end, kind in spans_of(tags):
            roles = ["B"] + ["I"] * (end - start - 1)
            if self._marks_ends:
                roles[-1] = "E" if end - start > 1 else "S"
            strict[start:end] = [self._spelt(SpanTag(role, kind)) for role in roles]
        return strict

    def _spelt(self, tag: SpanTag) -> str:
        if tag in self._spellings:
            return self._spellings[tag]
        letter = self._letters.get(tag.role, tag.role)
        letter = letter.lower() if self._model["letter"].islower() else letter
        parts = [letter, tag.kind] if self._model.start("letter") == 0 else [tag.kind, letter]
        return (self._model["mark"] or "-").join(filter(None, parts))
