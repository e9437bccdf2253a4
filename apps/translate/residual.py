"""What follows each of a translator's layers."""

from typing import Any

import keras
import tensorflow as tf

from recurra.apps.modelling.compiled import rowwise
from recurra.apps.modelling.parts import Dropout
from recurra.layers.typing import Tensor

EPSILON = 1e-5


def _add_and_normalise(x: Tensor, update: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    total = x + update
    centred = total - tf.reduce_mean(total, -1, keepdims=True)
    variance = tf.reduce_mean(tf.square(centred), -1, keepdims=True)
    return centred * tf.math.rsqrt(variance + EPSILON) * scale + shift


_compiled_add_and_normalise = rowwise(_add_and_normalise)


class Residual(keras.layers.Layer):
    """layer_norm(x + dropout(update))."""

    def __init__(self, width: int, dropout: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.dropout = Dropout(dropout)
        self.scale = self.add_weight((width,), "ones", name="scale")
        self.shift = self.add_weight((width,), "zeros", name="shift")
        self.built = True

    def call(self, x: Tensor, update: Tensor, training: bool = False) -> Tensor:
        combine = _compiled_add_and_normalise if training else _add_and_normalise
        update = self.dropout(update, training=training)
        return combine(x, update, tf.convert_to_tensor(self.scale), tf.convert_to_tensor(self.shift))
