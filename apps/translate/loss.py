"""The vocabulary softmax, which is a third of training. Its own gradient makes few passes over the logits."""

from typing import Any

import numpy as np
import tensorflow as tf

from recurra.layers.typing import Tensor

SMOOTHING = 0.1
LEAST_PROBABILITY = np.finfo("float32").tiny  # bounds the loss that is shown, and not its gradient


def smoothed_cross_entropy(states: Tensor, table: Tensor, targets: Tensor, lengths: Tensor) -> Tensor:
    """Summed over the steps within `lengths`. The logits are `states` [batch, steps, width] times `table`."""
    places = tf.where(tf.sequence_mask(lengths, tf.shape(targets)[1]))
    targets = tf.gather_nd(targets, places)
    cells = tf.stack([tf.range(tf.size(targets)), targets], axis=1)

    @tf.custom_gradient
    def summed(rows: Tensor, table: Tensor) -> Any:
        probabilities = tf.nn.softmax(tf.matmul(rows, table, transpose_b=True))
        mean = tf.reduce_mean(table, 0)
        of_targets = tf.maximum(tf.gather_nd(probabilities, cells), LEAST_PROBABILITY)
        margins = tf.reduce_sum(rows * (tf.gather(table, targets) - mean))
        loss = SMOOTHING * margins - tf.reduce_sum(tf.math.log(of_targets))

        def gradient(d: Tensor) -> tuple[Tensor, Tensor]:
            # The share that smoothing spreads over all pieces is taken off after the matmuls.
            errors = tf.tensor_scatter_nd_sub(
                probabilities, cells, tf.zeros_like(of_targets) + (1 - SMOOTHING)
            )
            scaled = d * rows
            spread = SMOOTHING / table.shape[0] * tf.reduce_sum(scaled, 0)
            d_rows = d * (tf.matmul(errors, table) - SMOOTHING * mean)
            return d_rows, tf.matmul(errors, scaled, transpose_a=True) - spread

        return loss, gradient

    return summed(tf.gather_nd(states, places), table)
