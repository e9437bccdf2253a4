"""Tags text with an exported tagger."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

from recurra.apps.errors import UserError
from recurra.apps.formats import Source, TaggedSentence, evaluation_source, read_tagged, reporting_skipped
from recurra.apps.formats.text.conllu import place_for
from recurra.apps.formats.text.spacing import GuessedSentence
from recurra.apps.formats.text.tag_columns import DEFAULT_COLUMN
from recurra.apps.formats.text.texts import given_texts
from recurra.apps.predictor import TextPredictor, alongside
from recurra.apps.tag.config import Metadata
from recurra.apps.tag.options import as_tag_names
from recurra.apps.tag.scores import Scores, scheme_of


class Tagger(TextPredictor):
    app = "tag"

    @cached_property
    def metadata(self) -> Metadata:
        return Metadata.from_dict(self.export.metadata)

    @property
    def column(self) -> str:
        return self.metadata.column

    @property
    def conllu_place(self) -> str:
        """Where its tags go in a CoNLL-U file, so that they replace no other kind."""
        # Format 1 says "upos" of any file's default column.
        named = None if self.column == DEFAULT_COLUMN else self.column.lower()
        return place_for(self.metadata.tags, self.choices().known.get("conllu_field", named))

    def stream(self, texts: Iterable[str]) -> Iterator[dict[str, Any]]:
        """Each answer has `text`, `tokens`, `tags`, `scores`, and each token's `start` and `end` in the text."""
        for text, row in alongside(
            self.checked(texts), lambda ahead: self.export.map_texts("serving_default", ahead)
        ):
            yield {"text": text} | {name: row[name] for name in ("tokens", "tags", "scores", "start", "end")}

    def tag_tokens(self, sentences: Iterable[Sequence[str]]) -> list[list[str]]:
        """The tags of sentences that are split already."""
        return list(self.stream_tags(sentences))

    def stream_tags(self, sentences: Iterable[Sequence[str]]) -> Iterator[list[str]]:
        """`tag_tokens`, in constant memory."""
        texts = self.checked(map(joined_by_tabs, sentences))
        return (row["tags"] for row in self.export.map_texts("pretokenized", texts, ["tags", "length"]))

    def evaluate(
        self,
        data: Source,
        column: str | None = None,
        encoding: str = "utf-8",
        tag_names: str | Sequence[str] | None = None,
    ) -> dict[str, Any]:
        """Figures on tagged sentences. `column` and `tag_names` are by default those of training."""
        source = evaluation_source(data)
        choices = self.choices()
        options: dict[str, Any] = {
            "column": column or self.column,
            "tag_names": as_tag_names(tag_names) or choices.known.get("tag_names"),
            "encoding": encoding,
        }
        scores = self.score(
            reporting_skipped(lambda s: read_tagged(source, skipped=s, choices=choices, **options))
        )
        if scores.tags.true.keys().isdisjoint(self.metadata.tags):
            raise UserError(
                f"The data has none of the model's tags: its commonest is {scores.tags.true.most_common(1)[0][0]!r}. "
                "Name the column to score with --column."
            )
        return scores.figures()

    def score(self, sentences: Iterable[TaggedSentence]) -> Scores:
        """Raw text is scored only where the data shows how it was typed."""
        scores = Scores(self.metadata.words, scheme_of(self.metadata.tags, self.metadata.spans))

        def raw_answers(ahead: Iterable[tuple[TaggedSentence, Any]]) -> Iterator[dict[str, Any]]:
            return self.stream("" if isinstance(s, GuessedSentence) else s.text for s, _ in ahead)

        tagged = alongside(
            map(scores.in_scheme, sentences), lambda ahead: self.stream_tags(s.tokens for s in ahead)
        )
        for (sentence, tags), raw in alongside(tagged, raw_answers):
            scores.add(sentence, tags)
            if not isinstance(sentence, GuessedSentence):
                scores.add_raw(sentence, raw)
        return scores


def joined_by_tabs(tokens: Sequence[str]) -> str:
    """A sentence as the `pretokenized` signature takes it."""
    if isinstance(tokens, str):
        raise UserError("Expected each sentence as a list of tokens. For raw text, use `predict`.")
    return "\t".join(token.replace("\t", " ") or " " for token in given_texts(tokens))
