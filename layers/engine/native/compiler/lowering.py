"""Turns a traced step's ops into expressions and statements."""

import functools
import inspect
import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from recurra.layers.engine.native.compiler.elementwise import FORMULAS
from recurra.layers.engine.native.compiler.expressions import (
    Area,
    Buffer,
    Expression,
    Matrix,
    Outer,
    Product,
    Reduce,
    Unsupported,
    apply,
    constant,
    fill,
)
from recurra.layers.engine.native.compiler.replay import SHAPE_OPS, replay, run_op
from recurra.layers.engine.native.compiler.values import MOST_PIECES, Value, broadcast, combined, rearranged
from recurra.layers.typing import Tensor

UNCHANGED = {"Identity", "IdentityN", "StopGradient", "EnsureShape", "Snapshot"}
MOVES = {
    *("Split", "SplitV", "Slice", "StridedSlice", "StridedSliceGrad", "Unpack", "GatherV2"),
    *("ConcatV2", "Pack", "Pad", "PadV2", "Tile", "BroadcastTo", "Fill"),
    *("Reshape", "ExpandDims", "Squeeze", "Transpose", "ReverseV2", "Roll"),
}
REDUCTIONS = {"Sum": "add", "Mean": "add", "Max": "maximum", "Min": "minimum"}


class Lowering:
    """What comes from the weights alone is left to TensorFlow, outside the loop, whatever its ops.

    In the derivative, a sum over the batch is left undone: all that follows it is linear, so the sum is taken
    when each row's share is added to the weight's gradient.

    Attributes:
        weights: For each tensor that the step takes from outside the loop, its matrix or its buffer.
    """

    def __init__(self, dtype: tf.DType) -> None:
        self.dtype = dtype
        self.is_backward = False
        self.weights: list[tuple[Tensor, Matrix | Buffer]] = []
        self._values: dict[str, Value] = {}
        self._matrices: dict[str, Matrix] = {}
        self._constants: dict[str, Tensor] = {}
        self._sources: dict[tf.Operation, frozenset[str]] = {}
        self._filled: dict[tuple[bool, tuple[Expression, ...]], Buffer] = {}

    def read_from(self, tensor: Tensor, area: Area) -> Buffer:
        """Declares a placeholder that has a row for each of the batch."""
        shape = tuple(tensor.shape[1:])
        buffer = Buffer(math.prod(shape), area, self.is_backward)
        self._values[tensor.name] = Value((buffer.whole(),), shape, has_rows=True)
        return buffer

    def written_to(self, tensor: Tensor, area: Area) -> Buffer:
        value = self.value(tensor)
        if area is not Area.TOTALS:
            value = broadcast(value, tuple(tensor.shape), has_rows=True)
        return fill(Buffer(value.width, area, self.is_backward), value.pieces)

    def outer_products(self, gradient: Tensor, matrix: Matrix) -> list[Outer]:
        """A matrix's gradient, as the factors of one large matmul for many steps."""
        op = gradient.op
        if op.type in ("AddN", "Identity"):
            return [outer for term in op.inputs for outer in self.outer_products(term, matrix)]
        if op.type != "MatMul" or not op.get_attr("transpose_a") or op.get_attr("transpose_b"):
            raise Unsupported("uses a matrix in more than matmuls")
        return [Outer([self._in_memory(factor) for factor in op.inputs], matrix)]

    def value(self, tensor: Tensor) -> Value:
        if tensor.name not in self._values:
            if not tensor.shape.is_fully_defined():
                tensor.set_shape(self._shape_by_running(tensor))
            if not self._depends_on(tensor):
                self._values[tensor.name] = self._constant_value(tensor)
            elif "rows" not in self._depends_on(tensor) and not self.is_backward:
                self._values[tensor.name] = self._weight_value(tensor)
            else:
                self._lower(tensor.op)
        return self._values[tensor.name]

    def _shape_by_running(self, tensor: Tensor) -> tf.TensorShape:
        """Shape inference gives up on some computed sizes."""
        op = tensor.op
        if op.type not in MOVES | REDUCTIONS.keys() | FORMULAS.keys() | UNCHANGED | {"MatMul", "Cast"}:
            raise Unsupported(f"uses the op {op.type}")
        inputs = [
            tf.zeros(self.value(source).full_shape, source.dtype)
            if _is_data(source)
            else self._constant(source)
            for source in op.inputs
        ]
        return run_op(op, inputs)[tensor.value_index].shape

    def _depends_on(self, tensor: Tensor) -> frozenset[str]:
        """Any of "rows" and "weights"."""
        op = tensor.op
        if op not in self._sources:
            if op.type == "Placeholder":
                self._sources[op] = frozenset(["rows" if tensor.name in self._values else "weights"])
            elif op.type in SHAPE_OPS and all(source.shape.is_fully_defined() for source in op.inputs):
                self._sources[op] = frozenset()
            else:
                self._sources[op] = frozenset().union(*map(self._depends_on, op.inputs))
            if "_gradient_op_type" in op.node_def.attr and "rows" not in self._sources[op]:
                raise Unsupported("has a custom gradient of its weights alone")
        return self._sources[op]

    def _constant(self, tensor: Tensor) -> np.ndarray:
        if self._depends_on(tensor):
            raise Unsupported(f"computes integers, with the op {tensor.op.type}")
        return np.asarray(replay(tensor, self._constants).numpy())

    def _constant_value(self, tensor: Tensor) -> Value:
        numbers = self._constant(tensor).astype(np.float64)
        distinct = np.unique(numbers)
        if len(distinct) > 1:
            return self._weight_value(tensor)
        return Value(
            tuple(constant(number, numbers.size) for number in distinct), numbers.shape, has_rows=False
        )

    def _weight_value(self, tensor: Tensor) -> Value:
        if self.is_backward:
            raise Unsupported("has a table of constants in its derivative")
        buffer = Buffer(tensor.shape.num_elements(), Area.WEIGHTS)
        self.weights.append((tensor, buffer))
        return Value((buffer.whole(),), tuple(tensor.shape), has_rows=False)

    def _lower(self, op: tf.Operation) -> None:
        if op.type in FORMULAS:
            formula = FORMULAS[op.type]
            names = inspect.getfullargspec(formula).kwonlyargs
            formula = functools.partial(formula, **{name: op.get_attr(name) for name in names})
            results = [combined(formula, list(map(self.value, op.inputs)))]
        elif op.type in UNCHANGED:
            results = list(map(self.value, op.inputs))
        elif op.type in MOVES:
            results = self._move(op)
        elif op.type in REDUCTIONS:
            results = [self._reduction(op)]
        elif op.type in ("MatMul", "Cast", "Select", "Softmax", "BiasAddGrad"):
            results = [getattr(self, f"_{op.type.lower()}")(op)]
        else:
            raise Unsupported(f"uses the op {op.type}")
        self._values.update(zip((output.name for output in op.outputs), results, strict=True))

    def _move(self, op: tf.Operation) -> list[Value]:
        def move(labels: list[np.ndarray]) -> list[np.ndarray]:
            remaining = iter(labels)
            inputs = [next(remaining) if _is_data(source) else self._constant(source) for source in op.inputs]
            return [result.numpy() for result in run_op(op, list(map(tf.constant, inputs)))]

        values = [self.value(source) for source in op.inputs if _is_data(source)]
        if not values:
            raise Unsupported(f"computes integers, with the op {op.type}")
        return rearranged(values, move, any(value.has_rows for value in values))

    def _cast(self, op: tf.Operation) -> Value:
        value = self.value(op.inputs[0])
        dtype = op.outputs[0].dtype
        if dtype == tf.bool:
            return combined(lambda x: apply("not_equal", x, 0), [value])
        if dtype not in (tf.float32, self.dtype):
            raise Unsupported(f"uses the op Cast, to {dtype.name}")
        return value

    def _select(self, op: tf.Operation) -> Value:
        values = list(map(self.value, op.inputs))
        if len(values[0].full_shape) not in (0, len(values[1].full_shape)):
            raise Unsupported("uses the op Select, with a condition for each row")
        return combined(FORMULAS["SelectV2"], values)

    def _matmul(self, op: tf.Operation) -> Value:
        left, right = op.inputs
        if op.get_attr("transpose_a") or "rows" in self._depends_on(right):
            raise Unsupported("uses the op MatMul, with a second factor that is no weight")
        if right.name not in self._matrices:
            if self.is_backward:
                raise Unsupported("has a matrix that only its derivative uses")
            self._matrices[right.name] = Matrix(*right.shape)
            self.weights.append((right, self._matrices[right.name]))
        transposed = op.get_attr("transpose_b")
        result = Buffer(right.shape[0 if transposed else 1], is_backward=self.is_backward)
        Product([self._in_memory(left)], result, self._matrices[right.name], transposed)
        return Value((result.whole(),), (result.width,), has_rows=True)

    def _in_memory(self, tensor: Tensor) -> Expression:
        value = self.value(tensor)
        value = broadcast(value, value.full_shape, has_rows=True)
        key = (self.is_backward, value.pieces)
        if key not in self._filled:
            self._filled[key] = fill(Buffer(value.width, is_backward=self.is_backward), value.pieces)
        return self._filled[key].whole()

    def _reduction(self, op: tf.Operation) -> Value:
        value = self.value(op.inputs[0])
        axes = [int(axis) % len(value.full_shape) for axis in np.ravel(self._constant(op.inputs[1]))]
        result = self._reduced(value, axes, REDUCTIONS[op.type], op.get_attr("keep_dims"))
        if op.type == "Mean":
            count = math.prod(value.full_shape[axis] for axis in axes)
            return combined(lambda total: total / count, [result])
        return result

    def _biasaddgrad(self, op: tf.Operation) -> Value:
        value = self.value(op.inputs[0])
        return self._reduced(value, range(len(value.full_shape) - 1), "add", keep_axes=False)

    def _softmax(self, op: tf.Operation) -> Value:
        logits = self.value(op.inputs[0])
        last = [len(logits.full_shape) - 1]
        top = self._reduced(logits, last, "maximum", keep_axes=True)
        powers = combined(lambda x, most: apply("exp", x - most), [logits, top])
        return combined(FORMULAS["RealDiv"], [powers, self._reduced(powers, last, "add", keep_axes=True)])

    def _reduced(self, value: Value, axes: Sequence[int], op: str, keep_axes: bool) -> Value:
        over_rows = value.has_rows and 0 in axes
        if over_rows and not (self.is_backward and op == "add"):
            raise Unsupported("mixes the rows of the batch")
        has_rows = value.has_rows and not over_rows
        sizes = [1 if axis in axes else size for axis, size in enumerate(value.full_shape)]
        shape = tuple(size for axis, size in enumerate(sizes) if keep_axes or axis not in axes)[has_rows:]

        own_axes = [axis - value.has_rows for axis in axes if axis >= value.has_rows]
        columns = np.arange(value.width).reshape(value.shape)
        groups = np.moveaxis(columns, own_axes, range(-len(own_axes), 0)).reshape(math.prod(shape), -1)
        if min(groups.shape) > MOST_PIECES:
            raise Unsupported(f"reduces more than {MOST_PIECES} groups of columns")
        combine = functools.partial(apply, op)
        if len(groups) < groups.shape[1]:
            totals = ([self._total(piece, op) for piece in value.columns(group).pieces] for group in groups)
            pieces = tuple(functools.reduce(combine, parts) for parts in totals)
        else:
            terms = [value.columns(column) for column in groups.T]
            pieces = combined(lambda *parts: functools.reduce(combine, parts), terms).pieces
        return Value(pieces, shape, has_rows)

    def _total(self, piece: Expression, op: str) -> Expression:
        return Reduce([piece], Buffer(1, is_backward=self.is_backward), op).buffer.whole()


def _is_data(tensor: Tensor) -> bool:
    """Or else a size, an axis or an index."""
    return not tensor.dtype.is_integer
