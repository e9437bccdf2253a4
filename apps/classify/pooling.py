"""From a flat batch of states [tokens, width] to one vector for each text. No text may be empty."""

import keras
import tensorflow as tf

from recurra.apps.modelling.parts import Linear
from recurra.apps.modelling.sequences import last_states, rows_of
from recurra.layers.typing import Tensor


class Pooling(keras.layers.Layer):
    def __init__(self, kind: str, width: int) -> None:
        super().__init__()
        self.kind, self.built = kind, True
        if kind == "attention":
            self.attention = Linear(width, 1)

    def call(self, states: Tensor, lengths: Tensor) -> Tensor:
        if self.kind == "last":
            return last_states(states, lengths)
        rows = rows_of(lengths)
        if self.kind == "mean":
            return tf.math.segment_mean(states, rows)
        if self.kind == "max":
            return tf.math.segment_max(states, rows)
        scores = self.attention(states)
        weights = tf.exp(scores - tf.gather(tf.math.segment_max(tf.stop_gradient(scores), rows), rows))
        return tf.math.segment_sum(weights * states, rows) / tf.math.segment_sum(weights, rows)
