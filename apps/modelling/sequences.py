"""Any `--cell`, over a batch of sequences, in one direction or two."""

import warnings
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from recurra import layers
from recurra.apps.modelling.cells import STOCK_CELLS, plain
from recurra.apps.modelling.exporting import is_exporting
from recurra.layers import engine
from recurra.layers.engine.devices import is_on_gpu
from recurra.layers.engine.flat import flatten, spread
from recurra.layers.typing import Shape, State, Tensor


def layer_class(cell: str) -> Any:
    module = keras.layers if cell in STOCK_CELLS else layers
    return next(c for name, c in vars(module).items() if plain(name) == plain(cell.removeprefix("keras-")))


def mask_of(lengths: Tensor) -> Tensor:
    """[batch, longest], with a step even if every row is empty."""
    return tf.range(tf.maximum(tf.reduce_max(lengths), 1)) < tf.expand_dims(lengths, 1)


def rows_of(lengths: Tensor) -> Tensor:
    """The row of each token of a flat batch."""
    return tf.unstack(tf.where(mask_of(lengths)), axis=1)[0]


def over_sequences(encode: Callable[[Tensor], Tensor], flat: Tensor, lengths: Tensor) -> Tensor:
    """`encode(flat)`. A GPU scans padded batches, so there the batch is padded once for all of its layers."""
    if not is_on_gpu():
        return encode(flat)
    mask = mask_of(lengths)
    return flatten(encode(spread(flat, mask)), mask)


def call_recurrent(layer: Any, inputs: Tensor, **options: Any) -> Tensor:
    """Left alone, Keras's own recurrent layers would put cuDNN's op into an export, and warn of masks."""
    for way in layer._flatten_layers():
        if isinstance(way, keras.layers.RNN):
            way.use_cudnn = "auto" if is_on_gpu() else False
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*does not support masking")
        return layer.call(inputs, **options)


class SequenceLayer(keras.layers.Layer):
    """Inputs and outputs are flat, [tokens, width], or padded, [batch, steps, width] with zeros at the ends."""

    def __init__(self, cell: str, units: int, two_way: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.is_stock, self.two_way, self.width = cell in STOCK_CELLS, two_way, units * (2 if two_way else 1)
        self.layer = layer_class(cell)(units, return_sequences=True, zero_output_for_mask=True)
        if two_way:
            self.layer = (keras.layers if self.is_stock else layers).Bidirectional(self.layer)

    def build(self, input_shape: Shape) -> None:
        self.layer.build(input_shape)

    def call(
        self, inputs: Tensor, lengths: Tensor, initial_state: State | None = None, training: bool = False
    ) -> Tensor:
        """`initial_state` is for a one-way layer."""
        is_flat = inputs.shape.rank == 2

        def scanned() -> Tensor:
            mask = mask_of(lengths) if is_flat else tf.sequence_mask(lengths, tf.shape(inputs)[1])
            if self.is_stock:
                return self._stock(inputs, mask, initial_state, training)
            jobs = [way.job(inputs, initial_state, mask, training) for way in self._ways]
            return tf.concat([engine.scan(job, training=training, siblings=len(jobs))[0] for job in jobs], -1)

        def alone() -> Tensor:
            return tf.concat([_one_sequence(way, inputs) for way in self._ways], axis=1)

        if is_exporting() and is_flat and initial_state is None and not self.is_stock:
            return tf.cond((tf.size(lengths) == 1) & (tf.size(inputs) > 0), alone, scanned)
        return scanned()

    @property
    def _ways(self) -> list[layers.Recurrent]:
        return [self.layer.forward_layer, self.layer.backward_layer] if self.two_way else [self.layer]

    def _stock(self, inputs: Tensor, mask: Tensor, initial_state: State | None, training: bool) -> Tensor:
        if inputs.shape.rank == 2:
            return flatten(self._stock(spread(inputs, mask), mask, initial_state, training), mask)
        if is_on_gpu():  # cuDNN refuses an empty row
            mask |= tf.range(tf.shape(mask)[1]) == 0
        return call_recurrent(self.layer, inputs, initial_state=initial_state, mask=mask, training=training)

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
    """From a two-way layer's flat outputs, each direction's last. No row may be empty."""
    forward, backward = tf.split(outputs, 2, axis=1)
    ends = tf.cumsum(lengths)
    return tf.concat([tf.gather(forward, ends - 1), tf.gather(backward, ends - lengths)], axis=1)


def _one_sequence(layer: layers.Recurrent, inputs: Tensor) -> Tensor:
    """[steps, features] needs no mask and no sorting. An LSTM's whole scan is then one core op."""
    if type(layer.cell) not in (layers.LSTMCell, layers.PeepholeLSTMCell):
        return engine.scan(layer.job(inputs[None], None, None, False), training=False)[0][0]
    with tf.init_scope():
        kernel, recurrent_kernel, bias, *peepholes = layer.cell.get_weights()
    zeros = np.zeros((1, layer.cell.units), "float32")
    wci, wcf, wco = peepholes or [zeros[0]] * 3
    in_order = (lambda x: tf.reverse(x, [0])) if layer.go_backwards else (lambda x: x)
    outputs = tf.raw_ops.BlockLSTMV2(
        seq_len_max=tf.shape(inputs, tf.int64)[0],
        x=tf.expand_dims(in_order(inputs), 1),
        cs_prev=zeros,
        h_prev=zeros,
        w=np.concatenate([kernel, recurrent_kernel]),
        wci=wci,
        wcf=wcf,
        wco=wco,
        b=bias,
        use_peephole=bool(peepholes),
    ).h
    return in_order(tf.squeeze(outputs, 1))
