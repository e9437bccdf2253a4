"""Training a classifier: scoring, the n-gram model, the export and the report."""

from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any

import numpy as np
import tensorflow as tf

from recurra.apps.classify.calibration import PRIOR, fit_mix
from recurra.apps.classify.predictor import Classifier
from recurra.apps.classify.scores import Scores, answer
from recurra.apps.classify.svm import Machines, fit_in_background
from recurra.apps.formats import LabelledText
from recurra.apps.metrics import ratio
from recurra.apps.serving.export import Endpoint
from recurra.apps.serving.load import Export, group_by_length
from recurra.apps.training.charts import Heatmap, Table
from recurra.apps.training.corpus import Corpus
from recurra.apps.training.exports import checked_texts, expect_same, text_endpoint
from recurra.apps.training.pipeline import Review
from recurra.apps.training.standing import accuracy_standing
from recurra.apps.training.store import ExampleStore
from recurra.apps.training.task import Recipe

MOST_SCORED = 5000


class ClassifyTask:
    """A subclass says how examples are encoded and batched, and what the loss is.

    `for_ngrams` is a bounded sample of the training examples.
    """

    higher_is_better = True
    batch_signature: Sequence[tf.TensorSpec]
    train: ExampleStore
    recipe: Recipe

    def __init__(self, model: Any, corpus: Corpus, for_ngrams: list[LabelledText]) -> None:
        self.model, self.corpus, self.for_ngrams = model, corpus, for_ngrams
        self.dev, self.keep = corpus.scored_dev, corpus.keep
        self.left_out = corpus.left_out
        self.label_ids = {label: i for i, label in enumerate(model.config["labels"])}
        self.multi_label = model.config["multi_label"]
        self.scored = corpus.dev.sample(MOST_SCORED)
        self._ngram_fits: list[Future[Machines]] = []
        self._scores = tf.function(
            lambda text: (
                model.recurrent_scores(text, model.plain(text)),
                model.ngrams(model.plain(text).text),
            ),
            input_signature=[tf.TensorSpec([None], tf.string)],
            autograph=False,
        )

    def targets(self, labels: Sequence[Sequence[str]]) -> np.ndarray:
        targets = np.zeros((len(labels), len(self.label_ids)), bool)
        for row, names in zip(targets, labels, strict=True):
            row[[self.label_ids[name] for name in names if name in self.label_ids]] = True
        return targets

    def dev_scores(self, count: int = MOST_SCORED) -> np.ndarray:
        """[2, texts, classes]: the recurrent model's and the n-gram model's."""
        texts = [example.text for example in self.scored[:count]]
        scores = np.empty((2, len(texts), len(self.label_ids)), "float32")
        for rows in group_by_length([len(text) for text in texts]):
            scores[:, rows] = self._scores(tf.constant([texts[row] for row in rows]))
        return scores

    def score(self) -> dict[str, float]:
        self._start_ngram_fits()  # training is under way, and leaves a core idle at times
        logits, targets = self.dev_scores()[0], self.targets([e.labels for e in self.scored])
        if self.multi_label:
            chosen = logits > 0
            return {"recurrent_f1": ratio(2 * (targets & chosen).sum(), targets.sum() + chosen.sum())}
        return {"recurrent_accuracy": targets[np.arange(len(logits)), logits.argmax(axis=1)].mean()}

    def finish(self) -> None:
        self._start_ngram_fits()
        self.model.ngrams.assign(*self._ngram_fits[0].result())
        scores, targets = self.dev_scores(), self.targets([e.labels for e in self.scored])
        mix = fit_mix(scores[0], scores[1], targets, self.multi_label) if self.dev else PRIOR
        self.model.mix.assign(mix)
        # These figures are taken now, while the n-gram model has not seen the dev set.
        self.dev_answers = Scores()
        probabilities = self.model.probabilities(*scores).numpy()
        for example, row in zip(self.scored, probabilities.tolist(), strict=True):
            self.dev_answers.add(
                example, answer(dict(zip(self.label_ids, row, strict=True)), self.multi_label)
            )
        self.model.ngrams.assign(*self._ngram_fits[-1].result())

    def _start_ngram_fits(self) -> None:
        """One on the training texts and, if the dev set was taken from those, one on both."""
        if self._ngram_fits:
            return
        ngrams = self.model.ngrams
        examples = self.for_ngrams + (self.scored if self.dev and self.corpus.held_out else [])
        matrix = ngrams.matrix([e.text for e in examples], self.model.plain)
        targets = self.targets([e.labels for e in examples])
        counts = sorted({len(self.for_ngrams), len(examples)})
        self._ngram_fits = [fit_in_background(matrix[:n], targets[:n], ngrams.error_cost) for n in counts]

    def endpoints(self) -> dict[str, Endpoint]:
        return {"serving_default": text_endpoint(self.model.call)}

    def metadata(self) -> dict[str, Any]:
        config = {name: self.model.config[name] for name in ("labels", "multi_label", "embedding_width")}
        sizes = {"vocabulary_size": len(self.model.subwords), "most_text_bytes": self.model.most_text_bytes}
        return config | sizes | {"reading": self.corpus.reading}

    def measure(self, export: Export) -> dict[str, float]:
        return Classifier.of(export).score(self.scored).summary()

    def review(self, export: Export) -> Review:
        texts = checked_texts(example.text for example in self.scored)
        trained = self.model.probabilities(*self.dev_scores(len(texts)))
        for count in (1, len(texts)):  # one text alone takes another branch of the graph
            exported = export.run("serving_default", text=texts[:count])["probabilities"]
            expect_same("probabilities", exported, trained[:count])

        scores = self.dev_answers
        by_class = scores.tally.by_class()
        sections: list[Any] = [
            Table.of("Classes", "class", by_class),
            Table(
                "Most confident mistakes",
                ["score", "text", "true", "predicted"],
                [
                    (score, _shortened(text), *labels)
                    for score, text, *labels in sorted(scores.mistakes)[::-1]
                ],
            ),
        ]
        if not self.multi_label:
            pairs = {(true, predicted): count for ((true,), (predicted,)), count in scores.pairs.items()}
            sections.insert(0, Heatmap.of_confusions(pairs))
        return Review(
            scores.summary(), sections, accuracy_standing(scores.pairs, "always the commonest label")
        )


def _shortened(text: str) -> str:
    return text if len(text) <= 300 else text[:300] + "…"
