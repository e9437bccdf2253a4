"""Runs row-by-row work through XLA in training, where TensorFlow would make a pass over memory for each op."""

import math
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from recurra.layers.typing import Tensor

ROW_STEP = 128


def rounded_rows(count: Tensor) -> Tensor:
    """XLA compiles once for each shape, so sizes are rounded up: by 128, or by an eighth when large."""
    power = tf.math.floor(tf.math.log(tf.cast(count + 1, tf.float32)) / math.log(2))
    step = tf.maximum(ROW_STEP, tf.cast(tf.round(2 ** (power - 2)), tf.int32))
    return (count + step - 1) // step * step


def rowwise(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Compiles `function(*sequences, *weights)`, for sequences [batch, steps, width] and vector weights."""
    forward = tf.function(function, jit_compile=True, autograph=False)

    @tf.function(jit_compile=True, autograph=False)
    def backward(gradient: Tensor, *arguments: Tensor) -> Any:
        return tf.gradients(function(*arguments), arguments, gradient)

    @tf.custom_gradient
    def run(*arguments: Tensor) -> Any:
        like = arguments[0]
        count = tf.shape(like)[0] * tf.shape(like)[1]
        spare = rounded_rows(count) - count

        def to_rows(x: Tensor) -> Tensor:
            if x.shape.rank != 3:
                return x
            zeros = tf.zeros([spare, x.shape[-1]], x.dtype)
            return tf.concat([tf.reshape(x, [count, x.shape[-1]]), zeros], 0)  # three times as fast as `pad`

        def from_rows(x: Tensor) -> Tensor:
            return (
                tf.reshape(x[:count], [*tf.unstack(tf.shape(like)[:2]), x.shape[1]])
                if x.shape.rank == 2
                else x
            )

        rows = [to_rows(x) for x in arguments]
        return from_rows(forward(*rows)), lambda d: [from_rows(g) for g in backward(to_rows(d), *rows)]

    return run
