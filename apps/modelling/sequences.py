"""Any `--cell`, over a batch of sequences, in one direction or two."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf

from recurra import layers
from recurra.apps.modelling.cells import STOCK_CELLS, plain
from recurra.apps.modelling.fused import one_sequence_scan
from recurra.layers.flat import flatten, mask_of, spread
from recurra.layers.typing import Shape, State, Tensor


def layer_class(cell: str) -> Any:
    module = keras.layers if cell in STOCK_CELLS else layers
    return next(c for name, c in vars(module).items() if plain(name) == plain(cell.removeprefix("keras-")))


def recurrent_layer(cell: str, units: int, **options: Any) -> Any:
    """Left to choose, Keras's own layers would put cuDNN's op even into an export for a CPU."""
    if cell in STOCK_CELLS:
        options["use_cudnn"] = "auto" if layers.is_on_gpu() else False
    return layer_class(cell)(units, **options)


def over_sequences(encode: Callable[[Tensor], Tensor], flat: Tensor, lengths: Tensor) -> Tensor:
    """`encode(flat)`. A GPU scans padded batches, so there the batch is padded once for all of its layers."""
    if not layers.is_on_gpu():
        return encode(flat)
    mask = mask_of(lengths)
    return flatten(encode(spread(flat, mask)), mask)


class SequenceLayer(keras.layers.Layer):
    """Inputs and outputs are flat, [tokens, width], or padded, [batch, steps, width] with zeros at the ends."""

    def __init__(self, cell: str, units: int, two_way: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.is_stock = cell in STOCK_CELLS
        self.width = units * (2 if two_way else 1)
        self.layer = recurrent_layer(cell, units, return_sequences=True, zero_output_for_mask=True)
        if two_way:
            self.layer = (keras.layers if self.is_stock else layers).Bidirectional(self.layer)
        if two_way and self.is_stock:  # the wrapper copies the layer by its config, which lacks this
            for way in (self.layer.forward_layer, self.layer.backward_layer):
                way.use_cudnn = "auto" if layers.is_on_gpu() else False
        self._alone: Callable[[Tensor], Tensor] | None = None

    def build(self, input_shape: Shape) -> None:
        self.layer.build(input_shape)

    def finalise(self) -> None:
        """Gives a flat batch of one sequence a quicker branch, which holds today's weights."""
        if not self.is_stock:
            self._alone = one_sequence_scan(self.layer)

    def call(
        self, inputs: Tensor, lengths: Tensor, initial_state: State | None = None, training: bool = False
    ) -> Tensor:
        """`initial_state` is for a one-way layer."""
        if inputs.shape.rank != 2:
            mask = tf.sequence_mask(lengths, tf.shape(inputs)[1])
            return self._padded(inputs, mask, initial_state, training)
        if self.is_stock:
            mask = mask_of(lengths)
            return flatten(self._padded(spread(inputs, mask), mask, initial_state, training), mask)

        def together() -> Tensor:
            return self.layer.call_flat(inputs, lengths, initial_state, training)

        alone = self._alone
        if alone is None or initial_state is not None:
            return together()
        return tf.cond((tf.size(lengths) == 1) & (tf.size(inputs) > 0), lambda: alone(inputs), together)

    def _padded(self, inputs: Tensor, mask: Tensor, initial_state: State | None, training: bool) -> Tensor:
        if self.is_stock and layers.is_on_gpu():  # cuDNN refuses an empty row
            mask |= tf.range(tf.shape(mask)[1]) == 0
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*does not support masking")  # Keras's, of its own cells
            return self.layer.call(inputs, initial_state=initial_state, mask=mask, training=training)

    @property
    def state_shapes(self) -> list[tuple[int, ...]]:
        """Of a one-way layer, without the batch axis."""
        sizes = keras.tree.map_structure(int, self.layer.cell.state_size)
        return [tuple(keras.tree.flatten(size)) for size in (sizes if isinstance(sizes, list) else [sizes])]

    def zero_state(self, rows: Tensor) -> list[Tensor]:
        return list(self.layer.cell.get_initial_state(rows))

    def state_from(self, vectors: Tensor) -> list[Tensor]:
        """A first state. Parts with a value for each unit are `vectors`. Others, such as delay lines, are empty."""
        state = self.zero_state(tf.shape(vectors)[0])
        for place, shape in enumerate(self.state_shapes):
            if shape == (self.width,):
                state[place] = vectors
        return state

    def step(self, inputs: Tensor, state: State) -> tuple[Tensor, list[Tensor]]:
        """One step of a one-way layer."""
        output, state = self.layer.cell(inputs, list(state))
        return output, keras.tree.flatten(state)


def build_stack(cell: str, units: int, depth: int, input_width: int, two_way: bool) -> list[SequenceLayer]:
    """Layers that each read the one before."""
    stack = [SequenceLayer(cell, units, two_way) for _ in range(depth)]
    for layer in stack:
        layer.build((None, None, input_width))
        input_width = layer.width
    return stack


def through_stack(
    stack: Sequence[SequenceLayer],
    states: Tensor,
    run: Callable[[SequenceLayer, Tensor], Tensor],
    residual: bool = False,
) -> Tensor:
    """`run` runs a layer, on sequences or for one step. If `residual`, those after the first add to their inputs."""
    for depth, layer in enumerate(stack):
        outputs = run(layer, states)
        states = outputs + states if residual and depth else outputs
    return states


def last_states(outputs: Tensor, lengths: Tensor) -> Tensor:
    """From a two-way layer's flat outputs, each direction's last. No row may be empty."""
    forward, backward = tf.split(outputs, 2, axis=1)
    ends = tf.cumsum(lengths)
    return tf.concat([tf.gather(forward, ends - 1), tf.gather(backward, ends - lengths)], axis=1)
