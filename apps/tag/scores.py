"""How well a tagger did."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from recurra.apps.formats import TaggedSentence
from recurra.apps.metrics import Tally, ratio
from recurra.apps.tag.spans import spans_of


class Scores:
    """`words` are those seen in training. `spans` says if the tags are BIO or BIOES."""

    def __init__(self, words: Iterable[str], spans: bool) -> None:
        self.seen, self.marks_spans = set(words), spans
        self.tags, self.spans = Tally(), Tally()
        self.pairs: Counter[tuple[str, str]] = Counter()  # true, predicted
        self.mistakes: Counter[tuple[str, str, str]] = Counter()  # word, true, predicted
        self.counts: Counter[str] = Counter()

    def add(self, sentence: TaggedSentence, tags: Sequence[str]) -> None:
        """Tags for the sentence's own tokens."""
        rows = list(zip(sentence.tokens, sentence.tags, tags, strict=True))
        self.tags.add(sentence.tags, tags, (true for _, true, tag in rows if true == tag))
        self.pairs.update(row[1:] for row in rows)
        self.mistakes.update(row for row in rows if row[1] != row[2])
        unseen = [true == tag for word, true, tag in rows if word not in self.seen]
        self.counts.update(unseen=len(unseen), unseen_right=sum(unseen))
        if self.marks_spans:
            true, predicted = spans_of(sentence.tags), spans_of(tags)
            self.spans.add(*((kind for _, _, kind in spans) for spans in (true, predicted, true & predicted)))

    def add_raw(self, sentence: TaggedSentence, answer: dict[str, Any]) -> None:
        """An answer for the sentence's raw text. A token is right if both of its ends are."""
        true = dict(zip(sentence.spans, sentence.tags, strict=True))
        found = dict(zip(zip(answer["start"], answer["end"], strict=True), answer["tags"], strict=True))
        self.counts.update(
            raw=len(true) + len(found),
            token=len(true.keys() & found.keys()),
            tag=len(true.items() & found.items()),
        )

    def summary(self) -> dict[str, float]:
        counts = self.counts
        return ({"span_f1": self.spans.f1()} if self.marks_spans else {}) | {
            "accuracy": self.tags.f1(),  # the same, as each token has one tag
            "unseen_accuracy": ratio(counts["unseen_right"], counts["unseen"]),
            "raw_token_f1": ratio(2 * counts["token"], counts["raw"]),
            "raw_tag_f1": ratio(2 * counts["tag"], counts["raw"]),
        }

    def figures(self) -> dict[str, Any]:
        sizes = {"tokens": self.pairs.total(), "unseen_tokens": self.counts["unseen"]}
        spans = {"per_span": self.spans.by_class()} if self.marks_spans else {}
        return sizes | self.summary() | spans | {"per_tag": self.tags.by_class()}
