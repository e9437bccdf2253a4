"""Small layers, in the forms that are quickest on a CPU."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from recurra.layers.typing import Tensor

MASKS = 61  # that `Dropout` draws at each step
STANDARD_DEVIATION = 0.5  # that `Standardiser` gives


class Dropout(keras.layers.Layer):
    """Each vector takes one of a few fresh masks: a random number for every value costs more than a matmul."""

    def __init__(self, rate: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rate = rate
        self.seed_generator = keras.random.SeedGenerator()
        self.supports_masking = self.built = True

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        if not (training and self.rate):
            return inputs
        seed = tf.cast(self.seed_generator.next(), tf.int32)
        kept = tf.random.stateless_uniform([MASKS, inputs.shape[-1]], seed) >= self.rate
        choices = tf.random.stateless_uniform(tf.shape(inputs)[:-1], seed[::-1] + 1, 0, MASKS, tf.int32)
        return inputs * tf.gather(tf.cast(kept, inputs.dtype) / (1 - self.rate), choices)


class Linear(keras.layers.Layer):
    """`Dense` as one matmul. On a sequence, Keras's gradient is a matmul for each row, and then a sum."""

    def __init__(self, inputs: int, outputs: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.kernel = self.add_weight((inputs, outputs), "glorot_uniform", name="kernel")
        self.bias = self.add_weight((outputs,), "zeros", name="bias")
        self.supports_masking = self.built = True

    def call(self, inputs: Tensor) -> Tensor:
        product = tf.matmul(tf.reshape(inputs, [-1, inputs.shape[-1]]), self.kernel)
        # This keeps the two ops apart. Fused, oneDNN would generate code for each new number of rows.
        outputs = tf.nn.bias_add(tf.ensure_shape(product, product.shape), self.bias)
        return tf.reshape(outputs, [*tf.unstack(tf.shape(inputs))[:-1], self.bias.shape[0]])


class Embedding(keras.layers.Layer):
    """A table whose gradient stays sparse. It starts normal, with deviation `scale`."""

    def __init__(self, rows: int, width: int, scale: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        start = keras.initializers.RandomNormal(stddev=scale) if scale else "zeros"
        self.table = self.add_weight((rows, width), start, name="table")
        self.built = True

    def call(self, ids: Tensor) -> Tensor:
        return tf.gather(self.table.value, ids)


class Standardiser(keras.layers.Layer):
    """Gives each of an encoder's columns the same scale. Some have a few that dwarf the rest."""

    def __init__(self, width: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.mean = self.add_weight((width,), "zeros", trainable=False, name="mean")
        self.factor = self.add_weight((width,), "ones", trainable=False, name="factor")
        self.built = True

    def assign(self, mean: np.ndarray, deviation: np.ndarray) -> None:
        self.mean.assign(mean)
        self.factor.assign(STANDARD_DEVIATION / np.where(deviation > 0, deviation, 1))

    def call(self, states: Tensor) -> Tensor:
        return (states - self.mean) * self.factor
