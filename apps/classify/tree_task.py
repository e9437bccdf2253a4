"""Training on every labelled node of bracketed trees."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from recurra.apps.classify.task import ClassifyTask
from recurra.apps.formats import LabelledText
from recurra.apps.modelling.batching import padded
from recurra.apps.training.corpus import Corpus
from recurra.apps.training.task import Recipe
from recurra.layers.typing import Tensor


class TreeTask(ClassifyTask):
    def __init__(self, model: Any, corpus: Corpus, for_ngrams: list[LabelledText]) -> None:
        super().__init__(model, corpus, for_ngrams)
        self.train = corpus.train.map(self._encode, size=lambda example: len(example[1]))
        flat, padded = tf.TensorSpec([None], tf.int32), tf.TensorSpec([None, None], tf.int32)
        self.batch_signature = [flat, padded, padded, flat, padded]
        nodes = int(self.train.sizes.sum())
        self.recipe = Recipe(
            epochs=int(np.clip(round(4000 / nodes**0.5), 3, 20)),
            learning_rate=8e-3,
            batch_size=int(np.clip(len(self.train) // 100, 8, 32)),
            rate_factors={"embedding": 0.25 if model.config["pretrained"] else 2.0},
            averaging=0.3,
            export_seconds=10,
        )

    def _encode(self, chunk: list[LabelledText]) -> Iterator[tuple[np.ndarray, ...]]:
        ids, pieces, parents, counts = (
            t.numpy() for t in self.model.encode(tf.constant([e.text for e in chunk]))
        )
        ends = np.cumsum(counts)[:-1]
        labels = (
            np.array([self.label_ids.get(name, -1) for name in e.tree.labels], np.int32)
            for e in chunk
            if e.tree
        )
        parts = np.split(ids, np.cumsum(pieces)[ends - 1]), np.split(pieces, ends), np.split(parents, ends)
        return zip(*parts, labels, strict=True)

    def collate(self, examples: list[Any], rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        ids, pieces, parents, labels = zip(*examples, strict=True)
        sizes, counts = padded(pieces)
        return np.concatenate(ids), sizes, padded(parents, -1)[0], counts, padded(labels, -1)[0]

    def loss(
        self, ids: Tensor, pieces: Tensor, parents: Tensor, counts: Tensor, labels: Tensor
    ) -> tuple[Tensor, Tensor]:
        logits = self.model.logits(ids, pieces, parents, counts, training=True)
        targets = tf.one_hot(labels, len(self.label_ids))  # all zeros where a node has no label
        return -tf.reduce_sum(targets * tf.nn.log_softmax(logits)), tf.reduce_sum(targets)
