"""Traces a step, has TensorFlow differentiate it, and lowers both."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import tensorflow as tf

from recurra.layers.engine.native.compiler.expressions import Area, Buffer, Matrix, Outer, Unsupported
from recurra.layers.engine.native.compiler.lowering import Lowering
from recurra.layers.engine.native.compiler.replay import replay
from recurra.layers.engine.native.compiler.values import ROWS
from recurra.layers.typing import Shape, State, Step, Tensor, Weights


@dataclass(frozen=True)
class StepSpec:
    """A function from weights, inputs and state to an output and more state. Shapes have no batch axis."""

    function: Step
    input_width: int
    state_shapes: Sequence[Shape]


class LoweredStep:
    """Raises `Unsupported` if the step cannot be compiled.

    Attributes:
        buffers: Those of each area that the step reads from outside, or writes for it.
        weights: The matrices and vectors, in the order of `arguments`.
        totals: The gradient of each vector that has one.
        outer_products: The gradients of the matrices.
    """

    def __init__(self, spec: StepSpec, weights: Weights, dtype: tf.DType, with_derivative: bool) -> None:
        self._trace(spec, weights, dtype)
        self.state_shapes = [tuple(tensor.shape[1:]) for tensor in self._state]
        self.result_shapes = [tuple(tensor.shape[1:]) for tensor in (self._output, *self._next_state)]
        self._lowering = Lowering(dtype)
        self.buffers: dict[Area, list[Buffer]] = {}
        self.totals: dict[Buffer, Buffer] = {}
        self.outer_products: list[Outer] = []
        with tf.init_scope():  # constants and labels are computed at once
            self._bind(self._lowering.read_from, {Area.INPUT: [self._inputs], Area.STATE: self._state})
            self._bind(self._lowering.written_to, {Area.OUTPUT: [self._output], Area.NEXT: self._next_state})
            self._arguments = [tensor for tensor, _ in self._lowering.weights]
            self.weights = [weight for _, weight in self._lowering.weights]
            self.argument_shapes = [tuple(tensor.shape) for tensor in self._arguments]
            if with_derivative:
                self._differentiate()
        if not all(buffer.width for buffers in self.buffers.values() for buffer in buffers):
            raise Unsupported("has an input, output or state with no columns")

    def arguments(self, weights: Weights) -> list[Tensor]:
        """The weights as the compiled step takes them, after any ops that need no input or state."""
        values = {placeholder.name: weights[name] for name, placeholder in self._weights.items()}
        tensors = [replay(tensor, values) for tensor in self._arguments]
        dtype = self._lowering.dtype
        return [tensor if tensor.dtype == dtype else tf.cast(tensor, dtype) for tensor in tensors]

    def _trace(self, spec: StepSpec, weights: Weights, dtype: tf.DType) -> None:
        def trace(weights: Weights, inputs: Tensor, state: State) -> None:
            self._weights = dict(weights)
            self._inputs = inputs
            self._state = list(state)
            self._output, next_state = spec.function(weights, inputs, state)
            self._next_state = list(next_state)

        signature = (
            {name: tf.TensorSpec(weight.shape, weight.dtype) for name, weight in weights.items()},
            tf.TensorSpec((ROWS, spec.input_width), dtype),
            [tf.TensorSpec((ROWS, *shape), dtype) for shape in spec.state_shapes],
        )
        try:
            self._graph = tf.function(trace, autograph=False).get_concrete_function(*signature).graph
        except Exception as error:  # the plain scan runs it, or fails with the user's own shapes
            raise Unsupported(f"cannot be traced ({type(error).__name__})") from error
        if self._graph.captures:
            raise Unsupported("reads a variable or a tensor that is not among its arguments")
        for op in self._graph.get_operations():
            if op.op_def.is_stateful:  # even one that no result needs, such as a check or a print
                raise Unsupported(f"uses the op {op.type}")

    def _bind(self, bind: Callable[[Tensor, Area], Buffer], tensors: dict[Area, list[Tensor]]) -> None:
        self.buffers |= {area: [bind(tensor, area) for tensor in own] for area, own in tensors.items()}

    def _differentiate(self) -> None:
        results = [self._output, *self._next_state]
        sources = [self._inputs, *self._state]
        with self._graph.as_default():
            seeds = [tf.compat.v1.placeholder(result.dtype, result.shape) for result in results]
            try:
                gradients = tf.gradients(
                    results, sources + self._arguments, seeds, stop_gradients=self._arguments
                )
            except LookupError as error:
                raise Unsupported("uses an op with no gradient") from error
            gradients = [
                None if gradient is None else tf.convert_to_tensor(gradient) for gradient in gradients
            ]
            d_sources = [
                tf.zeros_like(x) if d is None else d for x, d in zip(sources, gradients, strict=False)
            ]

        lowering = self._lowering
        lowering.is_backward = True
        self._bind(lowering.read_from, {Area.D_OUTPUT: seeds[:1], Area.D_NEXT: seeds[1:]})
        self._bind(lowering.written_to, {Area.D_INPUT: d_sources[:1], Area.D_STATE: d_sources[1:]})
        for weight, gradient in zip(self.weights, gradients[len(sources) :], strict=True):
            if gradient is None:
                continue
            if isinstance(weight, Matrix):
                self.outer_products += lowering.outer_products(gradient, weight)
            else:
                self.totals[weight] = lowering.written_to(gradient, Area.TOTALS)
