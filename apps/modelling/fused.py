"""An export's scan of one sequence, which needs no mask and no sorting."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from recurra import layers
from recurra.layers.typing import Tensor

Scan = Callable[[Tensor], Tensor]  # [steps, features] to [steps, width]


def one_sequence_scan(layer: Any) -> Scan:
    """For a recurrent or bidirectional layer whose weights are final."""
    ways = [layer.forward_layer, layer.backward_layer] if isinstance(layer, layers.Bidirectional) else [layer]
    if type(ways[0].cell) not in (layers.LSTMCell, layers.PeepholeLSTMCell):
        return lambda steps: layer.call(steps[None])[0]
    scans = list(map(_block_lstm, ways))
    return lambda steps: tf.concat([scan(steps) for scan in scans], axis=1)


def _block_lstm(layer: layers.Recurrent) -> Scan:
    """The whole scan as one core op, with the weights as constants."""
    kernel, recurrent_kernel, bias, *peepholes = layer.cell.get_weights()
    zeros = np.zeros((1, layer.cell.units), "float32")
    input_peephole, forget_peephole, output_peephole = peepholes or [zeros[0]] * 3

    def in_order(steps: Tensor) -> Tensor:
        return tf.reverse(steps, [0]) if layer.go_backwards else steps

    def scan(steps: Tensor) -> Tensor:
        results = tf.raw_ops.BlockLSTMV2(
            seq_len_max=tf.shape(steps, tf.int64)[0],
            x=tf.expand_dims(in_order(steps), 1),
            cs_prev=zeros,
            h_prev=zeros,
            w=np.concatenate([kernel, recurrent_kernel]),
            wci=input_peephole,
            wcf=forget_peephole,
            wco=output_peephole,
            b=bias,
            use_peephole=bool(peepholes),
        )
        return in_order(tf.squeeze(results.h, 1))

    return scan
