"""Says of each character if a word starts there, so that raw text is split as the training data is."""

from typing import Any

import keras
import tensorflow as tf

from recurra.apps.modelling.parts import Dropout, Linear
from recurra.apps.modelling.sequences import SequenceLayer, over_sequences
from recurra.apps.tag.embedding import FeatureEmbedding
from recurra.layers.typing import Tensor

WIDTH = 32
UNITS = 32
DROPOUT = 0.2


class Segmenter(keras.layers.Layer):
    def __init__(self, cell: str, features: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.features = FeatureEmbedding(features, WIDTH)
        self.dropout = Dropout(DROPOUT)
        self.encoder = SequenceLayer(cell, UNITS, two_way=True)
        self.encoder.build((None, None, 2 * WIDTH))
        self.output_layer = Linear(2 * UNITS, 1)
        self.built = True

    def call(self, ids: Tensor, counts: Tensor, training: bool = False) -> Tensor:
        """[letters]: above 0 where a word starts. `ids` are those of the letters' features."""
        letter, before, after, kind, run, pair = tf.unstack(self.features(ids, training=training), axis=1)
        inputs = tf.concat([letter + kind + after + run, before + pair], axis=1)
        inputs = self.dropout(inputs, training=training)
        states = over_sequences(lambda x: self.encoder(x, counts, training=training), inputs, counts)
        return self.output_layer(states)[:, 0]
