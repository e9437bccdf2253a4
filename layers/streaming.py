"""Runs a one-directional model one step at a time, with its state passed in and out."""

import contextlib
import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import keras
import numpy as np
from keras import ops

from recurra.layers.cells.base import Cell
from recurra.layers.engine.job import where_rows
from recurra.layers.recurrent import Recurrent
from recurra.layers.typing import Tensor

TRIAL_SHAPE = (3, 6)  # sequences, steps


class StepFunction:
    """`(inputs [batch, ...], state [batch, state_size]) -> (output, state)`. The first state is zeros.

    Attributes:
        state_size: The width of the state.
        example: One step's inputs for a small batch, in the model's input dtype.
    """

    def __init__(self, model: keras.Model) -> None:
        if len(getattr(model, "inputs", ())) != 1 or len(model.outputs) != 1:
            raise ValueError(
                "Expected a Sequential or Functional model with one `keras.Input` and one output. "
                f"Received: {model}"
            )
        self._model = model
        self._recurrent = _recurrent_layers(model)
        sequences = _trial_sequences(model)
        self.example = sequences[:, 0]
        try:
            whole, state = self._run(sequences, None)
            first, _ = self._run(sequences[:, :1], None)
        except Exception as error:  # each backend has its own errors for a wrong shape
            raise ValueError(
                f"`{model.name}` cannot stream: it failed on a short sequence. {error}"
            ) from error
        self.state_size = int(state.shape[1])
        self._returns_sequences = whole.shape != first.shape
        self._check_against(whole, sequences)

    def __call__(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        output, state = self._run(ops.expand_dims(inputs, 1), ops.convert_to_tensor(state, "float32"))
        return ops.squeeze(output, 1) if self._returns_sequences else output, state

    def _run(self, sequences: Tensor, state: Tensor | None) -> tuple[Tensor, Tensor]:
        carried = _CarriedState(state)
        with _calls_replaced(self._recurrent, carried):
            # `call`, because `__call__` would insist on the length that the model was declared with.
            outputs = self._model.call(ops.convert_to_tensor(sequences), training=False)
        return keras.tree.flatten(outputs)[0], ops.concatenate(carried.written, axis=1)

    def _check_against(self, whole: Tensor, sequences: np.ndarray) -> None:
        """No list of layers can say which ones mix steps, so this tries the model."""
        state = ops.zeros((len(sequences), self.state_size))
        outputs = []
        for t in range(sequences.shape[1]):
            output, state = self(sequences[:, t], state)
            outputs.append(output)
        stepped = ops.stack(outputs, axis=1) if self._returns_sequences else outputs[-1]
        received, expected = (ops.convert_to_numpy(ops.cast(x, "float32")) for x in (stepped, whole))
        coarse = any(layer.compute_dtype in ("float16", "bfloat16") for layer in self._recurrent)
        tolerance = (3e-2 if coarse else 1e-4) * np.abs(expected).max()
        if received.shape != expected.shape or not np.allclose(received, expected, rtol=0, atol=tolerance):
            raise ValueError(
                f"`{self._model.name}` cannot stream: step by step, it gives other outputs than on the whole "
                "sequence. Apart from the recurrent layers, no layer may look across steps or at their "
                "positions, as convolution, pooling and attention do."
            )


def step_function(model: keras.Model) -> StepFunction:
    """Turns a model of forward recurrent layers and per-step layers into a function of one step.

    It shares the model's weights. Each output is what the model gives at that step of the whole sequence or,
    for a model that returns only its last step, for the sequence so far. Any other model is refused. Calls
    borrow the model's layers, so use the model in no other thread meanwhile.

    >>> model = keras.Sequential([keras.Input((None, 3)), LSTM(4), keras.layers.Dense(2)])
    >>> step = step_function(model)
    >>> output, state = step(np.ones((1, 3), "float32"), np.zeros((1, step.state_size)))
    >>> tuple(output.shape), tuple(state.shape)
    ((1, 2), (1, 8))
    """
    return StepFunction(model)


class _CarriedState:
    """Stands in for the recurrent layers during one call. Each takes the next columns of the flat state."""

    def __init__(self, state: Tensor | None) -> None:
        self._state = state
        self._column = 0
        self.written: list[Tensor] = []

    def call(
        self, layer: Recurrent, sequences: Tensor, initial_state: Any = None, mask: Any = None, **_: Any
    ) -> Any:
        if initial_state is not None:
            raise ValueError(f"`{layer.name}` is given an `initial_state`, and a stream starts from its own.")
        cell = layer.cell
        batch = ops.shape(sequences)[0]
        state = [self._read(batch, shape[1:], cell) for shape in cell.state_shapes(None)]
        # What is carried is the distance from the cell's initial state, so that zeros always start a stream.
        has_origin = type(cell).get_initial_state is not Cell.get_initial_state
        origin = cell.get_initial_state(batch) if has_origin else []
        if origin:
            state = list(map(ops.add, state, origin, strict=False))
        repeats = mask is not None and not layer.zero_output_for_mask
        last: Tensor = self._read(batch, (cell.output_size,), cell) if repeats else None

        outputs = []
        for t, inputs in enumerate(ops.unstack(sequences, axis=1)):
            output, stepped = cell(inputs, state, training=False)
            if mask is not None:
                live = ops.cast(mask[:, t], "bool")
                output = where_rows(live, output, last if repeats else ops.zeros_like(output))
                stepped = [where_rows(live, new, old) for new, old in zip(stepped, state, strict=True)]
            state = stepped
            last = output
            outputs.append(output)

        kept = list(map(ops.subtract, state, origin, strict=False)) if origin else list(state)
        parts: list[Tensor] = [*kept, last] if repeats else kept
        for part in parts:
            self.written.append(ops.cast(ops.reshape(part, (-1, math.prod(part.shape[1:]))), "float32"))
        result = ops.stack(outputs, axis=1) if layer.return_sequences else outputs[-1]
        return (result, *state) if layer.return_state else result

    def _read(self, batch: Any, shape: tuple[Any, ...], cell: Cell) -> Tensor:
        if self._state is None:
            return ops.zeros((batch, *shape), cell.compute_dtype)
        start = self._column
        self._column = self._column + math.prod(shape)
        return ops.cast(ops.reshape(self._state[:, start : self._column], (-1, *shape)), cell.compute_dtype)


@contextlib.contextmanager
def _calls_replaced(layers: list[Recurrent], carried: _CarriedState) -> Iterator[None]:
    """Unlike a walk of the model's graph, this reaches recurrent layers inside layers of any kind."""
    for layer in layers:
        object.__setattr__(layer, "call", partial(carried.call, layer))
    try:
        yield
    finally:
        for layer in layers:
            object.__delattr__(layer, "call")


def _recurrent_layers(model: keras.Model) -> list[Recurrent]:
    layers = model._flatten_layers()
    for layer in layers:
        if getattr(layer, "go_backwards", False):
            raise ValueError(f"`{model.name}` cannot stream: `{layer.name}` reads the sequence backwards.")
        if isinstance(layer, keras.layers.RNN):
            raise ValueError(f"Expected recurrent layers from `recurra.layers`. Received: {layer}")
    recurrent = [layer for layer in layers if isinstance(layer, Recurrent)]
    if not recurrent:
        raise ValueError(f"Expected a model with a recurrent layer in it. Received: {model}")
    return recurrent


def _trial_sequences(model: keras.Model) -> np.ndarray:
    (spec,) = model.inputs
    if len(spec.shape) < 2 or None in spec.shape[2:] or spec.dtype == "string":
        raise ValueError(f"Expected numeric inputs of shape (batch, steps, fixed sizes...). Received: {spec}")
    shape = (*TRIAL_SHAPE, *spec.shape[2:])
    random = np.random.default_rng(0)
    tables = [
        layer.input_dim for layer in model._flatten_layers() if isinstance(layer, keras.layers.Embedding)
    ]
    if tables or not keras.backend.is_float_dtype(spec.dtype):
        return random.integers(min(tables, default=2), size=shape).astype(spec.dtype)
    return random.uniform(0.1, 1, shape).astype(spec.dtype)  # positive, in case the model takes a logarithm
