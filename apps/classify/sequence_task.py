"""Training on plain texts."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from recurra.apps.classify.network import SequenceNetwork
from recurra.apps.classify.signatures import SequenceSignatures
from recurra.apps.classify.task import ClassifyTask, Material, batch_rows
from recurra.apps.data.collating import SubwordDropout
from recurra.apps.data.store import ExampleStore
from recurra.apps.formats import LabelledText
from recurra.apps.training.task import EpochRule, Recipe
from recurra.layers.typing import Tensor

WINDOW = 4096  # training reads a random window of a longer text; evaluation and exports read all of it
SUBWORD_DROPOUT = 0.1
TOKEN_DROPOUT = 0.1

EPOCHS = EpochRule(effort=4500, least=3, most=20)
# Bounds on a batch's texts.
LEAST_ROWS = 8
MOST_ROWS = 64
MOST_LONG_ROWS = 32
LONG_TEXT_TOKENS = 100
RATE = 1e-2
CAREFUL_RATE = 5e-3  # for a pretrained table, or a large corpus
LARGE_CORPUS_TOKENS = 1_000_000
NEW_TABLE_RATE_FACTOR = 2.0
PRETRAINED_TABLE_RATE_FACTOR = 0.1
EXPORT_SECONDS = 6
NGRAM_TOKENS_A_SECOND = 400_000


class SequenceTask(ClassifyTask):
    def __init__(self, network: SequenceNetwork, material: Material) -> None:
        super().__init__(network, material)
        is_pretrained = bool(self.config.pretrained)
        self.subwords = self.signatures.featuriser.subwords
        self.train = self.corpus.train.map(self._encode, window_size)
        self.respell = SubwordDropout(self.subwords, 0 if is_pretrained else SUBWORD_DROPOUT)
        ids = lengths = tf.TensorSpec([None], tf.int32)
        self.batch_signature = [ids, lengths, tf.TensorSpec([None, len(self.label_ids)])]
        self.recipe = recipe_for(self.train, is_pretrained)

    def signatures_for(self, network: SequenceNetwork) -> SequenceSignatures:
        return SequenceSignatures(network)

    def _encode(self, chunk: list[LabelledText]) -> Iterator[tuple[np.ndarray, tuple[str, ...]]]:
        ids = self.subwords.encode_all(example.text for example in chunk)
        return zip(ids, (example.labels for example in chunk), strict=True)

    def collate(self, examples: list[Any], rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        ids, lengths = self.respell([_window(ids, rng) for ids, _ in examples], rng)
        ids *= rng.random(ids.shape) >= TOKEN_DROPOUT
        return ids, lengths, self.batch_targets(examples).astype("float32")

    def batch_targets(self, examples: list[Any]) -> np.ndarray:
        return self.targets([labels for _, labels in examples])

    def loss(self, ids: Tensor, lengths: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        return self.summed_loss(self.model.call(ids, lengths, training=True), targets), tf.size(lengths)


def window_size(example: tuple[np.ndarray, Any]) -> int:
    return min(len(example[0]), WINDOW)


def _window(ids: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    start = rng.integers(max(len(ids) - WINDOW, 0) + 1)
    return ids[start : start + WINDOW]


def recipe_for(examples: ExampleStore, is_pretrained: bool, epochs: EpochRule = EPOCHS) -> Recipe:
    texts = len(examples)
    tokens = max(int(examples.sizes.sum()), 1)
    most_rows = MOST_ROWS if tokens < LONG_TEXT_TOKENS * texts else MOST_LONG_ROWS
    rows = batch_rows(texts, LEAST_ROWS, most_rows)
    return Recipe(
        epochs=epochs.for_size(tokens),
        learning_rate=CAREFUL_RATE if is_pretrained or tokens > LARGE_CORPUS_TOKENS else RATE,
        batch_tokens=max(rows * tokens // texts, 1),
        rate_factors={"embedding": PRETRAINED_TABLE_RATE_FACTOR if is_pretrained else NEW_TABLE_RATE_FACTOR},
        averaging=0.3,
        scorings=4,
        export_seconds=EXPORT_SECONDS + tokens / NGRAM_TOKENS_A_SECOND,
    )
