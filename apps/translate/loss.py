"""The vocabulary softmax, which is a third of training. Its gradient is computed with it, by XLA."""

from typing import Any

import tensorflow as tf

from recurra.apps.modelling.compiled import rounded_rows
from tensorflow import transpose
from recurra.layers.typing import Tensor

SMOOTHING = 0.1


def smoothed_cross_entropy(states: Tensor, table: Tensor, targets: Tensor, lengths: Tensor) -> Tensor:
    """Summed over the steps within `lengths`. The logits are `states` [batch, steps, width] times `table`."""
    places = tf.where(tf.sequence_mask(lengths, tf.shape(targets)[1]))
    count = tf.shape(places)[0]
    places = tf.pad(places, [[0, rounded_rows(count) - count], [0, 0]])
    weights = tf.sequence_mask(count, tf.shape(places)[0], tf.float32)
    targets = tf.gather_nd(targets, places)

    @tf.custom_gradient
    def summed(rows: Tensor, table: Tensor) -> Any:
        loss, d_rows, d_table = _with_gradients(
            tf.stop_gradient(rows), tf.stop_gradient(table), targets, weights
        )
        return loss, lambda d: (d * d_rows, d * d_table)

    return summed(tf.gather_nd(states, places), table)


@tf.function(jit_compile=True, autograph=False)
def _with_gradients(
    rows: Tensor, table: Tensor, targets: Tensor, weights: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    size = table.shape[0]
    logits = tf.matmul(rows, transpose(table))
    top = tf.reduce_max(logits, 1, keepdims=True)
    powers = tf.exp(logits - top)
    total = tf.reduce_sum(powers, 1, keepdims=True)
    wanted = (1 - SMOOTHING) * tf.gather(table, targets) + SMOOTHING * tf.reduce_mean(table, 0)
    losses = (top + tf.math.log(total))[:, 0] - tf.reduce_sum(rows * wanted, 1)
    d_logits = weights[:, None] * (
        powers / total - (1 - SMOOTHING) * tf.one_hot(targets, size) - SMOOTHING / size
    )
    return (
        tf.reduce_sum(weights * losses),
        tf.matmul(d_logits, table),
        transpose(tf.matmul(transpose(rows), d_logits)),
    )
