"""Labels texts with an exported classifier."""

from collections.abc import Iterable, Iterator
from typing import Any

from recurra.apps.classify.scores import Scores, answer
from recurra.apps.formats import LabelledText, Source, evaluation_source, read_labelled, reporting_skipped
from recurra.apps.predictor import TextPredictor, alongside


class Classifier(TextPredictor):
    app = "classify"

    def stream(self, texts: Iterable[str]) -> Iterator[dict[str, Any]]:
        """Each answer has `label`, `score`, `probabilities` and, from a multi-label model, `labels`."""
        labels, multi_label = self.export.metadata["labels"], self.export.metadata["multi_label"]
        for row in self.export.map_texts("serving_default", self.checked(texts), ["probabilities"]):
            yield answer(dict(zip(labels, row["probabilities"], strict=True)), multi_label)

    def evaluate(self, data: Source, **options: Any) -> dict[str, Any]:
        """Figures on labelled data. `options` are `text`, `label` and `encoding`."""
        options |= {"multi_label": self.export.metadata["multi_label"], "choices": self.choices()}
        source = evaluation_source(data)
        return self.score(reporting_skipped(lambda s: read_labelled(source, skipped=s, **options))).figures()

    def score(self, examples: Iterable[LabelledText]) -> Scores:
        scores = Scores()
        for example, given in alongside(examples, lambda ahead: self.stream(e.text for e in ahead)):
            scores.add(example, given)
        return scores
