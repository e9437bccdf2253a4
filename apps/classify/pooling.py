"""From a flat batch of states [tokens, width] to one vector for each text. No text may be empty."""

import keras
import tensorflow as tf

from recurra.apps.modelling.parts import Linear
from recurra.apps.modelling.sequences import last_states
from recurra.layers.flat import rows_of
from recurra.layers.typing import Tensor


class Pooling(keras.layers.Layer):
    """Gives the vectors, and the logarithm of each one's weight [texts, 1] when it is one part of a text."""

    def __init__(self, kind: str, width: int) -> None:
        super().__init__()
        self.kind = kind
        self.built = True
        if kind == "attention":
            self.attention = Linear(width, 1)

    def call(self, states: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        if self.kind == "attention":
            return _weighted_mean(states, self.attention(states), rows_of(lengths))
        log_weights = tf.math.log(tf.cast(lengths, states.dtype))[:, None]
        if self.kind == "last":
            return last_states(states, lengths), log_weights
        reduce = tf.math.segment_mean if self.kind == "mean" else tf.math.segment_max
        return reduce(states, rows_of(lengths)), log_weights

    def joined(self, vectors: Tensor, log_weights: Tensor, rows: Tensor) -> Tensor:
        """Each text's vector from those of its parts. `rows` says whose each part is."""
        if self.kind == "last":
            return last_states(vectors, tf.math.segment_sum(tf.ones_like(rows), rows))
        if self.kind == "max":
            return tf.math.segment_max(vectors, rows)
        return _weighted_mean(vectors, log_weights, rows)[0]


def _weighted_mean(vectors: Tensor, log_weights: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
    top = tf.math.segment_max(tf.stop_gradient(log_weights), rows)
    weights = tf.exp(log_weights - tf.gather(top, rows))
    total = tf.math.segment_sum(weights, rows)
    return tf.math.segment_sum(weights * vectors, rows) / total, top + tf.math.log(total)
