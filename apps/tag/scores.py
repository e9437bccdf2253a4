"""How well a tagger did."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from recurra.apps.formats import TaggedSentence
from recurra.apps.formats.text.tag_schemes import Scheme, marks_spans, spans_of
from recurra.apps.metrics import Tally


class Scores:
    """`words` are those that the model knows, and `scheme` how its tags mark spans, if they do."""

    def __init__(self, words: Iterable[str], scheme: Scheme | None) -> None:
        self.seen = set(words)
        self.scheme = scheme
        self.tags = Tally()
        self.spans = Tally()
        self.pairs: Counter[tuple[str, str]] = Counter()  # true, predicted
        self.mistakes: Counter[tuple[str, str, str]] = Counter()  # word, true, predicted
        self.counts: Counter[str] = Counter()

    def in_scheme(self, sentence: TaggedSentence) -> TaggedSentence:
        """With its spans written as the model writes them. The other methods expect that."""
        return sentence._replace(tags=self.scheme.well_formed(sentence.tags)) if self.scheme else sentence

    def add(self, sentence: TaggedSentence, tags: Sequence[str]) -> None:
        """Tags for the sentence's own tokens."""
        rows = list(zip(sentence.tokens, sentence.tags, tags, strict=True))
        self.tags.add(sentence.tags, tags, (true for _, true, tag in rows if true == tag))
        self.pairs.update(row[1:] for row in rows)
        self.mistakes.update(row for row in rows if row[1] != row[2])
        unseen = [true == tag for word, true, tag in rows if word not in self.seen]
        self.counts.update(unseen=len(unseen), unseen_right=sum(unseen))
        if self.scheme:
            true = spans_of(sentence.tags)
            predicted = spans_of(tags)
            self.spans.add(*((kind for _, _, kind in spans) for spans in (true, predicted, true & predicted)))

    def add_raw(self, sentence: TaggedSentence, answer: dict[str, Any]) -> None:
        """An answer for the sentence's raw text. A token is right if both of its ends are."""
        true = list(zip(sentence.spans, sentence.tags, strict=True))
        found = dict(zip(zip(answer["start"], answer["end"], strict=True), answer["tags"], strict=True))
        # French "du" is one token to find, and two words to tag, which the model cannot do from raw text.
        sharing = Counter(sentence.spans)
        self.counts.update(
            raw_sentences=1,
            tokens=len(sharing) + len(found),
            tokens_right=len(sharing.keys() & found.keys()),
            words=len(true) + len(found),
            words_right=sum(sharing[span] == 1 and found.get(span) == tag for span, tag in true),
        )

    def summary(self) -> dict[str, float]:
        """It has no figure for which there was nothing to score."""
        counts = self.counts
        figures = {"span_f1": self.spans.f1()} if self.scheme else {}
        figures["accuracy"] = self.tags.f1()  # the same, as each token has one tag
        if counts["unseen"]:
            figures["unseen_accuracy"] = counts["unseen_right"] / counts["unseen"]
        if counts["raw_sentences"]:
            figures["raw_token_f1"] = 2 * counts["tokens_right"] / counts["tokens"]
            figures["raw_tag_f1"] = 2 * counts["words_right"] / counts["words"]
        return figures

    def figures(self) -> dict[str, Any]:
        sizes = {"tokens": self.pairs.total(), "unseen_tokens": self.counts["unseen"]}
        sizes["raw_sentences"] = self.counts["raw_sentences"]
        spans = {"per_span": self.spans.by_class()} if self.scheme else {}
        return sizes | self.summary() | spans | {"per_tag": self.tags.by_class()}


def scheme_of(tags: Sequence[str], has_span_rules: bool) -> Scheme | None:
    """For a model's tags. In format 1, only BIO and BIOES were trained with the rules for spans."""
    counts = dict.fromkeys(tags, 1)
    return Scheme(counts) if has_span_rules or marks_spans(counts) else None
