"""Translates with an exported model."""

from collections.abc import Iterable, Iterator
from typing import Any

from recurra.apps.formats import Pair, Source, evaluation_source, read_pairs, reporting_skipped
from recurra.apps.predictor import TextPredictor
from recurra.apps.translate.scores import corpus_scores


class Translator(TextPredictor):
    app = "translate"
    text_role = "source"

    def stream(self, texts: Iterable[str], greedy: bool = False) -> Iterator[dict[str, Any]]:
        """Each answer has `translation`, and `score`: the geometric mean of its pieces' probabilities."""
        rows = self.export.map_texts("greedy" if greedy else "serving_default", self.checked(texts))
        return ({name: row[name] for name in ("translation", "score")} for row in rows)

    def evaluate(
        self, data: Source, target: Source | None = None, greedy: bool = False, **options: Any
    ) -> dict[str, Any]:
        """BLEU and chrF on pairs. `options` are `source_column`, `target_column` and `encoding`."""
        source = evaluation_source(data)
        options |= {"choices": self.choices(), "in_nfc": False}
        pairs = list(
            reporting_skipped(lambda skipped: read_pairs(source, target, skipped=skipped, **options))
        )
        translations = self.translations(pairs, greedy)
        return {"sentences": len(pairs)} | corpus_scores(translations, [pair.target for pair in pairs])

    def translations(self, pairs: Iterable[Pair], greedy: bool = False) -> list[str]:
        return [answer["translation"] for answer in self.stream((pair.source for pair in pairs), greedy)]
