"""Training a classifier: scoring, its linear parts, their mix and the export."""

import logging
from collections.abc import Sequence
from concurrent.futures import Future
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
import tensorflow as tf

from recurra.apps.classify.calibration import fit_mix
from recurra.apps.classify.config import Metadata
from recurra.apps.classify.network import ClassifierNetwork
from recurra.apps.classify.plan import plan_for
from recurra.apps.classify.predictor import Classifier
from recurra.apps.classify.report import report_sections, uncertainty
from recurra.apps.classify.scores import Scores, answer
from recurra.apps.classify.signatures import Signatures
from recurra.apps.classify.svm import Machines, fit_in_background
from recurra.apps.data.corpus import Corpus
from recurra.apps.data.folds import FOLDS
from recurra.apps.data.store import ExampleStore
from recurra.apps.formats import LabelledText
from recurra.apps.metrics import ratio
from recurra.apps.pipeline import Review
from recurra.apps.serving.endpoints import TEXTS, checked_texts, expect_same, text_endpoint
from recurra.apps.serving.export import Endpoint
from recurra.apps.serving.load import Export, group_by_length
from recurra.apps.training import weights
from recurra.apps.training.rehearsal import Rehearsal
from recurra.apps.training.task import Recipe
from recurra.apps.versions.standing import accuracy_standing
from recurra.layers.typing import Tensor

SMOOTHING = 0.1
BATCHES_IN_EPOCH = 100


def batch_rows(examples: int, least: int, most: int) -> int:
    """As near to `BATCHES_IN_EPOCH` as those bounds on a batch allow."""
    return int(np.clip(examples // BATCHES_IN_EPOCH, least, most))


class Material(NamedTuple):
    """What preparation gives a task, beside its network."""

    corpus: Corpus
    sample: list[LabelledText]  # of the training examples, bounded
    error_cost: float  # of the n-gram model's SVM
    untrained: list[np.ndarray] | None = None  # where folds start, if the network has seen their examples


class ClassifyTask:
    """A subclass says how examples are encoded and batched, and what the loss is."""

    higher_is_better = True
    prior_mix: Sequence[float] = (0.5, 1.5)
    wanted_held_out = 400  # cross-validation stops once it has scored this many examples
    most_folds = FOLDS
    tolerance = 1e-3  # between the export's probabilities and the network's
    batch_signature: Sequence[tf.TensorSpec]
    train: ExampleStore
    recipe: Recipe

    def __init__(self, network: ClassifierNetwork, material: Material) -> None:
        self.model = network
        self.config = network.config
        self.material = material
        self.corpus = corpus = material.corpus
        self.left_out = corpus.left_out
        self.label_ids = {label: i for i, label in enumerate(self.config.labels)}
        self.plan = plan_for(corpus, material.sample, self.wanted_held_out, self.most_folds)
        self.scored = self.plan.scored
        self.dev = corpus.scored_dev if corpus.folds is None else ExampleStore(self.scored)
        self.signatures = self.signatures_for(network)
        self._ngram_fits: list[Future[Machines]] = []
        self._scores = tf.function(self.signatures.scores, input_signature=[TEXTS], autograph=False)

    def signatures_for(self, network: Any) -> Signatures:
        raise NotImplementedError

    @cached_property
    def rehearsals(self) -> list[Rehearsal]:
        turns = range(0 if self.corpus.folds is None else len(self.plan.held_out))
        return [Rehearsal(self.examples_without(fold), self.material.untrained) for fold in turns]

    def examples_without(self, fold: int) -> ExampleStore:
        return self.train.where(self.plan.rows[fold])

    def targets(self, labels: Sequence[Sequence[str]]) -> np.ndarray:
        targets = np.zeros((len(labels), len(self.label_ids)), bool)
        for row, names in zip(targets, labels, strict=True):
            row[[self.label_ids[name] for name in names if name in self.label_ids]] = True
        return targets

    def summed_loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        if self.config.multi_label:
            return tf.reduce_sum(tf.nn.sigmoid_cross_entropy_with_logits(targets, logits))
        smoothed = (1 - SMOOTHING) * targets + SMOOTHING / len(self.label_ids)
        return tf.reduce_sum(-smoothed * tf.nn.log_softmax(logits))

    def scores_of(self, examples: Sequence[LabelledText]) -> np.ndarray:
        """[parts, texts, classes], with the recurrent part first."""
        scores = np.empty((len(self.prior_mix), len(examples), len(self.label_ids)), "float32")
        for rows in group_by_length([len(example.text) for example in examples]):
            scores[:, rows] = self.batch_scores([examples[row] for row in rows])
        return scores

    def batch_scores(self, examples: list[LabelledText]) -> Sequence[Tensor]:
        return self._scores(tf.constant([example.text for example in examples]))

    def score(self) -> dict[str, float]:
        self._start_ngram_fits()  # training is under way, and leaves a core idle at times
        if self.rehearsals:
            return {"unscored": 0.0}  # it is training on the dev examples too, so the last weights are kept
        logits = self.scores_of(self.scored)[0]
        targets = self.targets([example.labels for example in self.scored])
        if self.config.multi_label:
            chosen = logits > 0
            return {"recurrent_f1": ratio(2 * (targets & chosen).sum(), targets.sum() + chosen.sum())}
        return {"recurrent_accuracy": targets[np.arange(len(logits)), logits.argmax(axis=1)].mean()}

    def finish(self) -> None:
        """Fits the mix, and takes the dev figures, on models that have not seen what they answer."""
        self._start_ngram_fits()
        self._trained = weights.snapshot(self.model.trainable_weights)
        by_model = []
        for turn, examples in enumerate(self.plan.held_out):
            self.become(turn)
            by_model.append(self.scores_of(examples))
        self.become(-1)
        scores = np.concatenate(by_model, axis=1)
        targets = self.targets([example.labels for example in self.scored])
        mix = fit_mix(scores, targets, self.config.multi_label, self.prior_mix)
        self.model.mix.assign(mix if self.dev else [*self.prior_mix, 0])
        self.dev_probabilities = self.model.probabilities(*scores).numpy()

    def become(self, turn: int) -> None:
        """Gives the network the weights of one of the plan's models. -1 is the exported one."""
        if self.rehearsals:
            results = [*(rehearsal.result for rehearsal in self.rehearsals), self._trained]
            weights.assign(self.model.trainable_weights, results[turn])
        self.model.ngrams.assign(*self._ngram_fits[turn].result())

    def dev_answers(self, count: int | None = None) -> Scores:
        """On the first `count` dev examples, or all."""
        scores = Scores()
        for example, row in zip(self.scored[:count], self.dev_probabilities.tolist(), strict=False):
            scores.add(example, answer(dict(zip(self.label_ids, row, strict=True)), self.config.multi_label))
        return scores

    def _start_ngram_fits(self) -> None:
        if self._ngram_fits:
            return
        problems = self.ngram_problems()
        for turn, (matrix, targets) in enumerate(problems):
            if turn < len(self.rehearsals):
                # The n-grams were chosen on all texts. A fold must not gain from one that its own would lack.
                matrix = matrix.multiply((matrix > 0).sum(axis=0) > 1).tocsr()
            is_repeat = turn > 0 and not self.rehearsals and len(targets) == len(problems[0][1])
            fitted = (
                self._ngram_fits[0]
                if is_repeat
                else fit_in_background(matrix, targets, self.material.error_cost)
            )
            self._ngram_fits.append(fitted)

    def ngram_problems(self) -> list[tuple[scipy.sparse.csr_array, np.ndarray]]:
        """The features and boolean targets for each of the plan's models."""
        matrix = self.ngram_matrix([example.text for example in self.plan.studied])
        targets = self.targets([example.labels for example in self.plan.studied])
        return [(matrix[rows], targets[rows]) for rows in self.plan.rows]

    def ngram_matrix(self, texts: list[str]) -> scipy.sparse.csr_array:
        return self.signatures.ngrams.matrix(texts, self.signatures.featuriser.plain)

    def keep(self, folder: Path) -> None:
        self.corpus.keep(folder)

    def endpoints(self) -> dict[str, Endpoint]:
        return {"serving_default": text_endpoint(self.signatures_for(self.model.for_export()).classify)}

    def metadata(self) -> dict[str, Any]:
        config = self.config
        own = Metadata(config.labels, config.multi_label, config.embedding_width, config.vocabulary_size)
        most_bytes = self.signatures.featuriser.most_text_bytes
        return own.to_dict() | {"most_text_bytes": most_bytes, "reading": self.corpus.reading}

    def measure(self, export: Export) -> dict[str, float]:
        return Classifier.of(export).score(self.scored).summary()

    def checked(self) -> list[LabelledText]:
        """The examples on which the export must agree with the network."""
        return self.scored[: len(checked_texts(example.text for example in self.scored))]

    def review(self, export: Export) -> Review:
        checked = self.checked()
        # One text alone takes another branch of the graph.
        for examples in filter(None, (checked[:1], checked)):
            exported = export.run("serving_default", text=[example.text for example in examples])
            trained = self.model.probabilities(*self.scores_of(examples))
            expect_same("probabilities", exported["probabilities"], trained, self.tolerance)
        scores = self.dev_answers()
        doubt = uncertainty(scores, len(self.rehearsals))
        if self.dev:
            logging.getLogger("recurra").info(doubt)
        standing = accuracy_standing(scores.pairs, "always the commonest label")
        return Review(scores.summary(), report_sections(scores, self.config.multi_label, doubt), standing)
