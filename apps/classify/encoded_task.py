"""Training on a frozen encoder's vectors, which are worked out once."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from recurra.apps.classify.featuriser import EncoderFeaturiser
from recurra.apps.classify.network import SequenceNetwork
from recurra.apps.classify.signatures import EncodedSignatures
from recurra.apps.classify.summary import fit_logistic
from recurra.apps.classify.svm import Machines
from recurra.apps.classify.task import ClassifyTask, Material, batch_rows
from recurra.apps.data.encoded import encode_corpus, split_rows, spread_of
from recurra.apps.data.store import ExampleStore
from recurra.apps.formats import LabelledText
from recurra.apps.serving.endpoints import TEXTS
from recurra.apps.serving.load import in_windows
from recurra.apps.text.cutting import PART_BYTES, cut
from recurra.apps.text.encoders.encoder import Encoder
from recurra.apps.training.task import EpochRule, Recipe
from recurra.layers.typing import Tensor

EPOCHS = EpochRule(effort=2000, least=2, most=6)
# Bounds on a batch's texts.
LEAST_ROWS = 16
MOST_ROWS = 64
MOST_BATCH_TOKENS = 8192


class EncodedText(NamedTuple):
    states: np.ndarray  # of its first part, if the export would cut it
    summary: np.ndarray
    text: str
    labels: tuple[str, ...]


class EncodedTask(ClassifyTask):
    model: SequenceNetwork
    signatures: EncodedSignatures
    prior_mix = (0.5, 0.5, 1.0)
    tolerance = 2e-2  # the stored vectors have half the precision

    def __init__(self, network: SequenceNetwork, material: Material, encoder: Encoder, is_new: bool) -> None:
        """`is_new` says that the network has yet to learn the scale of its inputs."""
        self.encoder = encoder
        super().__init__(network, material)
        self._featurise = tf.function(self._first_parts, autograph=False).get_concrete_function(TEXTS)
        self.train = self.encode(self.corpus.train, "training texts")
        has_own_dev = self.corpus.folds is None and self.corpus.has_dev
        stores = (
            [self.train, self.encode(ExampleStore(self.scored), "dev texts")] if has_own_dev else [self.train]
        )
        self._places = _places_of({example.text for example in self.plan.studied + self.scored}, stores)
        summaries = [example.summary for example in self.stored(self.plan.studied)]
        network.summary_model.centre.assign(np.mean(summaries, axis=0))
        if is_new:
            network.standardiser.assign(*spread_of(example.states for example in self.train))

        states = tf.TensorSpec([None, encoder.width])
        lengths = tf.TensorSpec([None], tf.int32)
        self.batch_signature = [states, lengths, tf.TensorSpec([None, len(self.label_ids)])]
        self._stored_scores = tf.function(
            self.signatures.stored_scores,
            input_signature=[TEXTS, states, lengths, states],
            autograph=False,
        )
        self.recipe = _recipe(len(self.train), max(int(self.train.sizes.sum()), 1))

    def signatures_for(self, network: SequenceNetwork) -> EncodedSignatures:
        return EncodedSignatures(network, EncoderFeaturiser(self.encoder))

    def _first_parts(self, text: Tensor) -> Any:
        featuriser = self.signatures.featuriser
        parts, rows = cut(featuriser.plain(text).text, " ")
        return featuriser(tf.gather(parts, tf.searchsorted(rows, tf.range(tf.size(text)))))

    def encode(self, examples: ExampleStore, what: str) -> ExampleStore:
        def encode(batch: list[LabelledText]) -> list[EncodedText]:
            states, lengths, summaries = self._featurise(tf.constant([example.text for example in batch]))
            rows = zip(split_rows(states, lengths), summaries.numpy(), batch, strict=True)
            return [EncodedText(own, summary, example.text, example.labels) for own, summary, example in rows]

        return encode_corpus(
            examples, encode, lambda e: min(len(e.text), PART_BYTES), lambda e: len(e.states), what
        )

    def stored(self, examples: Iterable[LabelledText]) -> Iterator[EncodedText]:
        """Of the plan's examples."""
        places = (self._places[example.text] for example in examples)
        return (store[index] for store, index in places)

    def collate(self, examples: list[EncodedText], rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        return *_flat(examples), self.targets([example.labels for example in examples]).astype("float32")

    def loss(self, states: Tensor, lengths: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        return self.summed_loss(self.model.call(states, lengths, training=True), targets), tf.size(lengths)

    def batch_scores(self, examples: list[LabelledText]) -> Sequence[Tensor]:
        return self._scores_of_encoded(list(self.stored(examples)))

    def _scores_of_encoded(self, examples: list[EncodedText]) -> Sequence[Tensor]:
        summaries = np.stack([example.summary for example in examples])
        return self._stored_scores([example.text for example in examples], *_flat(examples), summaries)

    @cached_property
    def _summary_fits(self) -> list[Machines]:
        features = self.directions(self.stored(self.plan.studied))
        targets = self.targets([example.labels for example in self.plan.studied])
        return [
            fit_logistic(features[rows], targets[rows], self.config.multi_label) for rows in self.plan.rows
        ]

    def become(self, turn: int) -> None:
        super().become(turn)
        self.model.summary_model.assign(*self._summary_fits[turn])

    def probabilities_of(self, encoded: ExampleStore, turn: int) -> np.ndarray:
        """[texts, classes], from one of the plan's models."""
        self.become(turn)
        batches = in_windows(encoded, lambda example: len(example.states), MOST_BATCH_TOKENS)
        return np.concatenate(
            [self.model.probabilities(*self._scores_of_encoded(batch)) for batch in batches]
        )

    def directions(self, encoded: Iterable[EncodedText]) -> np.ndarray:
        """Each text as a vector of length one."""
        return self.model.summary_model.features(np.stack([example.summary for example in encoded])).numpy()

    def checked(self) -> list[LabelledText]:
        return [
            example
            for example in super().checked()
            if len(example.text.encode(errors="replace")) < PART_BYTES // 2
        ]

    def keep(self, folder: Path) -> None:
        super().keep(folder)
        self.encoder.keep(folder)


def _places_of(texts: set[str], stores: list[ExampleStore]) -> dict[str, tuple[ExampleStore, int]]:
    return {
        example.text: (store, index)
        for store in stores
        for index, example in enumerate(store)
        if example.text in texts
    }


def _flat(examples: list[EncodedText]) -> tuple[np.ndarray, np.ndarray]:
    lengths = np.array([len(example.states) for example in examples], "int32")
    return np.concatenate([example.states for example in examples], dtype="float32"), lengths


def _recipe(texts: int, tokens: int) -> Recipe:
    rows = batch_rows(texts, LEAST_ROWS, MOST_ROWS)
    return Recipe(
        epochs=EPOCHS.for_size(tokens),
        learning_rate=7e-3,
        batch_tokens=int(np.clip(rows * tokens // texts, 1, MOST_BATCH_TOKENS)),
        averaging=0.3,
        scorings=4,
        export_seconds=20,
    )
