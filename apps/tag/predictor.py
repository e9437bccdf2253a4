"""Tags text with an exported tagger."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from recurra.apps.formats import Source, TaggedSentence, evaluation_source, read_tagged, reporting_skipped
from recurra.apps.predictor import TextPredictor, alongside
from recurra.apps.tag.scores import Scores


class Tagger(TextPredictor):
    app = "tag"

    @property
    def column(self) -> str:
        return self.export.metadata["column"]

    def stream(self, texts: Iterable[str]) -> Iterator[dict[str, Any]]:
        """Each answer has `text`, `tokens`, `tags`, `scores`, and each token's `start` and `end` in the text."""
        for text, row in alongside(texts, lambda ahead: self.export.map_texts("serving_default", ahead)):
            yield {"text": text} | {name: row[name] for name in ("tokens", "tags", "scores", "start", "end")}

    def tag_tokens(self, sentences: Iterable[Sequence[str]]) -> list[list[str]]:
        """The tags of sentences that are split already."""
        return list(self.stream_tags(sentences))

    def stream_tags(self, sentences: Iterable[Sequence[str]]) -> Iterator[list[str]]:
        """`tag_tokens`, in constant memory."""
        texts = ("\t".join(token.replace("\t", " ") or " " for token in tokens) for tokens in sentences)
        return (row["tags"] for row in self.export.map_texts("pretokenized", texts, ["tags", "length"]))

    def evaluate(self, data: Source, column: str | None = None, encoding: str = "utf-8") -> dict[str, Any]:
        """Figures on tagged sentences. `column` is by default the one that the model was trained on."""
        source, column = evaluation_source(data), column or self.column
        sentences = reporting_skipped(
            lambda s: read_tagged(source, column=column, encoding=encoding, skipped=s)
        )
        return self.score(sentences).figures()

    def score(self, sentences: Iterable[TaggedSentence]) -> Scores:
        scores = Scores(self.export.metadata["words"], self.export.metadata["spans"])
        tagged = alongside(sentences, lambda ahead: self.stream_tags(s.tokens for s in ahead))
        for (sentence, tags), raw in alongside(tagged, lambda ahead: self.stream(s.text for s, _ in ahead)):
            scores.add(sentence, tags)
            scores.add_raw(sentence, raw)
        return scores
