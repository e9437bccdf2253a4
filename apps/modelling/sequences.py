"""Any `--cell`, over padded batches, in one direction or two."""

import warnings
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from recurra import layers
from recurra.apps.modelling.cells import STOCK_CELLS, plain
from recurra.apps.modelling.exporting import is_exporting
from recurra.layers.typing import Shape, State, Tensor

MOST_FUSED_ROWS = 3  # in larger batches, the engine's inference loop is faster


def layer_class(cell: str) -> Any:
    module = keras.layers if cell in STOCK_CELLS else layers
    return next(c for name, c in vars(module).items() if plain(name) == plain(cell.removeprefix("keras-")))


class SequenceLayer(keras.layers.Layer):
    """[batch, steps, inputs] to [batch, steps, width], with zeros past each row's length."""

    def __init__(self, cell: str, units: int, two_way: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.two_way, self.width = two_way, units * (2 if two_way else 1)
        self.fusable = cell in ("lstm", "peephole-lstm")
        self.layer = layer_class(cell)(units, return_sequences=True, zero_output_for_mask=True)
        if two_way:
            self.layer = (keras.layers if cell in STOCK_CELLS else layers).Bidirectional(self.layer)

    def build(self, input_shape: Shape) -> None:
        self.layer.build(input_shape)

    def call(
        self, inputs: Tensor, lengths: Tensor, initial_state: State | None = None, training: bool = False
    ) -> Tensor:
        def scanned() -> Tensor:
            mask = tf.sequence_mask(lengths, tf.shape(inputs)[1])
            with warnings.catch_warnings():  # stock layers warn that they drop the mask, which we give anew
                warnings.filterwarnings("ignore", ".*does not support masking")
                return self.layer.call(inputs, initial_state=initial_state, mask=mask, training=training)

        if not (is_exporting() and self.fusable and initial_state is None):
            return scanned()
        outputs = tf.cond(tf.size(lengths) <= MOST_FUSED_ROWS, lambda: self._fused(inputs, lengths), scanned)
        # Left as it is, the branch becomes a Switch, and a session visits every op on both sides.
        outputs.op.inputs[0].op._set_attr("_lower_using_switch_merge", tf.compat.v1.AttrValue(b=False))
        return outputs

    def _fused(self, inputs: Tensor, lengths: Tensor) -> Tensor:
        inputs = tf.transpose(inputs, (1, 0, 2))
        if self.two_way:
            backwards = _block_lstm(
                self.layer.backward_layer.cell, tf.reverse_sequence(inputs, lengths, 0, 1)
            )
            both = [
                _block_lstm(self.layer.forward_layer.cell, inputs),
                tf.reverse_sequence(backwards, lengths, 0, 1),
            ]
            outputs = tf.concat(both, axis=2)
        else:
            outputs = _block_lstm(self.layer.cell, inputs)
        mask = tf.sequence_mask(lengths, tf.shape(inputs)[0], outputs.dtype)
        return tf.transpose(outputs, (1, 0, 2)) * mask[:, :, None]

    @property
    def state_shapes(self) -> list[tuple[int, ...]]:
        """Of a one-way layer, without the batch axis."""
        sizes = keras.tree.map_structure(int, self.layer.cell.state_size)
        return [tuple(keras.tree.flatten(size)) for size in (sizes if isinstance(sizes, list) else [sizes])]

    def zero_state(self, rows: Tensor) -> list[Tensor]:
        return list(self.layer.cell.get_initial_state(rows))

    def step(self, inputs: Tensor, state: State) -> tuple[Tensor, list[Tensor]]:
        """One step of a one-way layer."""
        output, state = self.layer.cell(inputs, list(state))
        return output, keras.tree.flatten(state)


def last_states(outputs: Tensor, lengths: Tensor) -> Tensor:
    """From a two-way layer's outputs, each direction's last. No row may be empty."""
    forward, backward = tf.split(outputs, 2, axis=2)
    ends = tf.stack([tf.range(tf.size(lengths)), lengths - 1], axis=1)
    return tf.concat([tf.gather_nd(forward, ends), backward[:, 0]], axis=1)


def _block_lstm(cell: layers.LSTMCell, inputs: Tensor) -> Tensor:
    """The whole scan as one core op, time first. It takes no mask, so padding must come last."""
    with tf.init_scope():
        kernel, recurrent_kernel, bias, *peepholes = cell.get_weights()
    wci, wcf, wco = peepholes or [np.zeros(cell.units, "float32")] * 3
    steps, rows, _ = tf.unstack(tf.shape(inputs))
    zeros = tf.zeros([rows, cell.units])
    return tf.raw_ops.BlockLSTMV2(
        seq_len_max=tf.cast(steps, tf.int64),
        x=inputs,
        cs_prev=zeros,
        h_prev=zeros,
        w=np.concatenate([kernel, recurrent_kernel]),
        wci=wci,
        wcf=wcf,
        wco=wco,
        b=bias,
        use_peephole=bool(peepholes),
    ).h
