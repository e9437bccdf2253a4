"""Training on plain texts."""

from typing import Any

import numpy as np
import tensorflow as tf

from recurra.apps.classify.task import ClassifyTask
from recurra.apps.formats import LabelledText
from recurra.apps.modelling.batching import SubwordDropout
from recurra.apps.training.corpus import Corpus
from recurra.apps.training.task import Recipe
from recurra.layers.typing import Tensor

WINDOW = 4096  # training reads a random window of a longer text; evaluation and exports read all of it
SUBWORD_DROPOUT = 0.1
TOKEN_DROPOUT = 0.1
SMOOTHING = 0.1


class SequenceTask(ClassifyTask):
    def __init__(self, model: Any, corpus: Corpus, for_ngrams: list[LabelledText]) -> None:
        super().__init__(model, corpus, for_ngrams)
        pretrained = model.config["pretrained"]
        self.train = corpus.train.map(
            lambda chunk: zip(
                model.subwords.encode_all(e.text for e in chunk), (e.labels for e in chunk), strict=True
            ),
            size=lambda example: min(len(example[0]), WINDOW),
        )
        self.respell = SubwordDropout(model.subwords, 0 if pretrained else SUBWORD_DROPOUT)
        ids = lengths = tf.TensorSpec([None], tf.int32)
        self.batch_signature = [ids, lengths, tf.TensorSpec([None, len(self.label_ids)])]
        tokens = max(int(self.train.sizes.sum()), 1)
        rows = int(np.clip(len(self.train) // 100, 8, 64 if tokens < 100 * len(self.train) else 32))
        self.recipe = Recipe(
            epochs=int(np.clip(round(4500 / tokens**0.5), 3, 20)),
            learning_rate=5e-3 if pretrained or tokens > 1_000_000 else 1e-2,
            batch_tokens=max(rows * tokens // len(self.train), 1),
            rate_factors={"embedding": 0.1 if pretrained else 2.0},
            averaging=0.3,
            scorings=4,
            export_seconds=6 + tokens / 400_000,
        )

    def collate(self, examples: list[Any], rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        rows = [
            ids[(start := rng.integers(max(len(ids) - WINDOW, 0) + 1)) : start + WINDOW]
            for ids, _ in examples
        ]
        ids, lengths = self.respell(rows, rng)
        ids *= rng.random(ids.shape) >= TOKEN_DROPOUT
        return ids, lengths, self.targets([labels for _, labels in examples]).astype("float32")

    def loss(self, ids: Tensor, lengths: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.model.logits(ids, lengths, training=True)
        if self.multi_label:
            losses = tf.nn.sigmoid_cross_entropy_with_logits(targets, logits)
        else:
            smoothed = (1 - SMOOTHING) * targets + SMOOTHING / len(self.label_ids)
            losses = -smoothed * tf.nn.log_softmax(logits)
        return tf.reduce_sum(losses), tf.size(lengths)
