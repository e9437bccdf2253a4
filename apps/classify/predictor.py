"""Labels texts with an exported classifier."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from recurra.apps.classify.config import Metadata
from recurra.apps.classify.scores import Scores, answer
from recurra.apps.formats import LabelledText, Source, evaluation_source, read_labelled, reporting_skipped
from recurra.apps.predictor import TextPredictor, alongside


class Classifier(TextPredictor):
    app = "classify"

    @cached_property
    def metadata(self) -> Metadata:
        return Metadata.from_dict(self.export.metadata)

    def stream(self, texts: Iterable[str]) -> Iterator[dict[str, Any]]:
        """Each answer has `label`, `score`, `probabilities` and, from a multi-label model, `labels`."""
        metadata = self.metadata
        for row in self.export.map_texts("serving_default", self.checked(texts), ["probabilities"]):
            yield answer(dict(zip(metadata.labels, row["probabilities"], strict=True)), metadata.multi_label)

    def evaluate(self, data: Source, **options: Any) -> dict[str, Any]:
        """Figures on labelled data. `options` are `text`, `label` and `encoding`."""
        options |= {"multi_label": self.metadata.multi_label, "choices": self.choices()}
        source = evaluation_source(data)
        return self.score(reporting_skipped(lambda s: read_labelled(source, skipped=s, **options))).figures()

    def score(self, examples: Iterable[LabelledText]) -> Scores:
        scores = Scores()
        for example, given in alongside(examples, lambda ahead: self.stream(e.text for e in ahead)):
            scores.add(example, given)
        return scores
