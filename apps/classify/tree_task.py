"""Training on every labelled node of bracketed trees."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from recurra.apps.classify.network import TreeNetwork
from recurra.apps.classify.signatures import TreeSignatures
from recurra.apps.classify.task import ClassifyTask, Material, batch_rows
from recurra.apps.data.collating import padded
from recurra.apps.formats import LabelledText
from recurra.apps.training.task import EpochRule, Recipe
from recurra.layers.trees import Tree
from recurra.layers.typing import Tensor

EPOCHS = EpochRule(effort=4000, least=3, most=20)
# Bounds on a batch's trees.
LEAST_ROWS = 8
MOST_ROWS = 32
NEW_TABLE_RATE_FACTOR = 2.0
PRETRAINED_TABLE_RATE_FACTOR = 0.25


class TreeTask(ClassifyTask):
    def __init__(self, network: TreeNetwork, material: Material) -> None:
        super().__init__(network, material)
        self.train = self.corpus.train.map(self._encode, size=lambda example: len(example[1]))
        flat = tf.TensorSpec([None], tf.int32)
        by_node = tf.TensorSpec([None, None], tf.int32)
        self.batch_signature = [flat, by_node, by_node, flat, by_node]
        table_factor = PRETRAINED_TABLE_RATE_FACTOR if self.config.pretrained else NEW_TABLE_RATE_FACTOR
        self.recipe = Recipe(
            epochs=EPOCHS.for_size(int(self.train.sizes.sum())),
            learning_rate=8e-3,
            batch_size=batch_rows(len(self.train), LEAST_ROWS, MOST_ROWS),
            rate_factors={"embedding": table_factor},
            averaging=0.3,
            export_seconds=10,
        )

    def signatures_for(self, network: TreeNetwork) -> TreeSignatures:
        return TreeSignatures(network)

    def _encode(self, chunk: list[LabelledText]) -> Iterator[tuple[np.ndarray, ...]]:
        """Each tree's ids, and its nodes' numbers of those, parents and labels."""
        trees = self.signatures.featuriser.parsed(tf.constant([example.text for example in chunk]))
        ids, pieces, parents, counts = (tensor.numpy() for tensor in trees)
        ends = np.cumsum(counts)[:-1]
        return zip(
            np.split(ids, np.cumsum(pieces)[ends - 1]),
            np.split(pieces, ends),
            np.split(parents, ends),
            (self._node_labels(example.tree) for example in chunk if example.tree),
            strict=True,
        )

    def _node_labels(self, tree: Tree) -> np.ndarray:
        return np.array([self.label_ids.get(name, -1) for name in tree.labels], np.int32)

    def collate(self, examples: list[Any], rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        ids, pieces, parents, labels = zip(*examples, strict=True)
        sizes, counts = padded(pieces)
        return np.concatenate(ids), sizes, padded(parents, -1)[0], counts, padded(labels, -1)[0]

    def loss(
        self, ids: Tensor, pieces: Tensor, parents: Tensor, counts: Tensor, labels: Tensor
    ) -> tuple[Tensor, Tensor]:
        logits = self.model.call(ids, pieces, parents, counts, training=True)
        targets = tf.one_hot(labels, len(self.label_ids))  # all zeros where a node has no label
        return -tf.reduce_sum(targets * tf.nn.log_softmax(logits)), tf.reduce_sum(targets)
