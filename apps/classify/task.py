"""Training a classifier: scoring, the n-gram model and the export."""

from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any, ClassVar

import numpy as np
import tensorflow as tf

from recurra.apps.classify.calibration import PRIOR, fit_mix
from recurra.apps.classify.config import Metadata
from recurra.apps.classify.network import ClassifierNetwork
from recurra.apps.classify.predictor import Classifier
from recurra.apps.classify.report import report_sections
from recurra.apps.classify.scores import Scores, answer
from recurra.apps.classify.signatures import Signatures
from recurra.apps.classify.svm import Machines, fit_in_background
from recurra.apps.data.corpus import Corpus
from recurra.apps.data.store import ExampleStore
from recurra.apps.formats import LabelledText
from recurra.apps.metrics import ratio
from recurra.apps.pipeline import Review
from recurra.apps.serving.endpoints import TEXTS, checked_texts, expect_same, text_endpoint
from recurra.apps.serving.export import Endpoint
from recurra.apps.serving.load import Export, group_by_length
from recurra.apps.training.task import Recipe
from recurra.apps.versions.standing import accuracy_standing

MOST_SCORED = 5000


class ClassifyTask:
    """A subclass says how examples are encoded and batched, and what the loss is.

    Args:
        for_ngrams: A bounded sample of the training examples.
        error_cost: That of the n-gram model's SVM.
    """

    higher_is_better = True
    signatures_class: ClassVar[Any]  # a kind of `Signatures`
    batch_signature: Sequence[tf.TensorSpec]
    train: ExampleStore
    recipe: Recipe

    def __init__(
        self, network: ClassifierNetwork, corpus: Corpus, for_ngrams: list[LabelledText], error_cost: float
    ) -> None:
        self.model = network
        self.config = network.config
        self.corpus = corpus
        self.dev = corpus.scored_dev
        self.keep = corpus.keep
        self.left_out = corpus.left_out
        self.label_ids = {label: i for i, label in enumerate(self.config.labels)}
        self.scored = corpus.dev.sample(MOST_SCORED)
        self.signatures: Signatures = self.signatures_class(network)
        self._for_ngrams = for_ngrams
        self._error_cost = error_cost
        self._ngram_fits: list[Future[Machines]] = []
        self._scores = tf.function(self.signatures.scores, input_signature=[TEXTS], autograph=False)

    def targets(self, labels: Sequence[Sequence[str]]) -> np.ndarray:
        targets = np.zeros((len(labels), len(self.label_ids)), bool)
        for row, names in zip(targets, labels, strict=True):
            row[[self.label_ids[name] for name in names if name in self.label_ids]] = True
        return targets

    def dev_scores(self, count: int = MOST_SCORED) -> np.ndarray:
        """[2, texts, classes]: the recurrent part's and the n-gram model's."""
        texts = [example.text for example in self.scored[:count]]
        scores = np.empty((2, len(texts), len(self.label_ids)), "float32")
        for rows in group_by_length([len(text) for text in texts]):
            scores[:, rows] = self._scores(tf.constant([texts[row] for row in rows]))
        return scores

    def score(self) -> dict[str, float]:
        self._start_ngram_fits()  # training is under way, and leaves a core idle at times
        logits, _ = self.dev_scores()
        targets = self.targets([example.labels for example in self.scored])
        if self.config.multi_label:
            chosen = logits > 0
            return {"recurrent_f1": ratio(2 * (targets & chosen).sum(), targets.sum() + chosen.sum())}
        return {"recurrent_accuracy": targets[np.arange(len(logits)), logits.argmax(axis=1)].mean()}

    def finish(self) -> None:
        multi_label = self.config.multi_label
        self._start_ngram_fits()
        self.model.ngrams.assign(*self._ngram_fits[0].result())
        recurrent, linear = self.dev_scores()
        targets = self.targets([example.labels for example in self.scored])
        self.model.mix.assign(fit_mix(recurrent, linear, targets, multi_label) if self.dev else PRIOR)
        # These figures are taken now, while the n-gram model has not seen the dev set.
        self.dev_answers = Scores()
        probabilities = self.model.probabilities(recurrent, linear).numpy()
        for example, row in zip(self.scored, probabilities.tolist(), strict=True):
            self.dev_answers.add(example, answer(dict(zip(self.label_ids, row, strict=True)), multi_label))
        self.model.ngrams.assign(*self._ngram_fits[-1].result())

    def _start_ngram_fits(self) -> None:
        """One on the training texts and, if the dev set was taken from those, one on both."""
        if self._ngram_fits:
            return
        examples = self._for_ngrams + (self.scored if self.dev and self.corpus.held_out else [])
        texts = [example.text for example in examples]
        matrix = self.signatures.ngrams.matrix(texts, self.signatures.featuriser.plain)
        targets = self.targets([example.labels for example in examples])
        counts = sorted({len(self._for_ngrams), len(examples)})
        self._ngram_fits = [fit_in_background(matrix[:n], targets[:n], self._error_cost) for n in counts]

    def endpoints(self) -> dict[str, Endpoint]:
        signatures = self.signatures_class(self.model.for_export())
        return {"serving_default": text_endpoint(signatures.classify)}

    def metadata(self) -> dict[str, Any]:
        config = self.config
        own = Metadata(config.labels, config.multi_label, config.embedding_width, config.vocabulary_size)
        most_bytes = self.signatures.featuriser.most_text_bytes
        return own.to_dict() | {"most_text_bytes": most_bytes, "reading": self.corpus.reading}

    def measure(self, export: Export) -> dict[str, float]:
        return Classifier.of(export).score(self.scored).summary()

    def review(self, export: Export) -> Review:
        texts = checked_texts(example.text for example in self.scored)
        trained = self.model.probabilities(*self.dev_scores(len(texts)))
        for count in (1, len(texts)):  # one text alone takes another branch of the graph
            exported = export.run("serving_default", text=texts[:count])["probabilities"]
            expect_same("probabilities", exported, trained[:count])
        scores = self.dev_answers
        standing = accuracy_standing(scores.pairs, "always the commonest label")
        return Review(scores.summary(), report_sections(scores, self.config.multi_label), standing)
