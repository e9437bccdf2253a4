"""A cell's step and its derivative, traced once and cut in two.

The forward half hands over the values that the backward half reads, so nothing is computed twice. A
matrix's gradient is left as its two factors, for one large matmul after the loop.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla

from recurra.layers.engine.job import Job
from recurra.layers.typing import State, Tensor, Weights

SHAPE_OPS = {"Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike"}  # these never read a value


class StepGraph:
    """`key` is equal for jobs that compute the same thing, which can then share compiled code."""

    def __init__(self, job: Job) -> None:
        weights = {name: tf.TensorSpec(w.shape, w.dtype) for name, w in job.weights.items()}
        inputs = tf.TensorSpec((None, job.inputs.shape[-1]), job.inputs.dtype)
        state = [tf.TensorSpec((None, *s.shape[1:]), s.dtype) for s in job.state]

        def trace(weights: Weights, inputs: Tensor, state: State) -> None:
            self.weights, self.inputs, self.state = dict(weights), inputs, list(state)
            self.projection = job.project(weights, inputs)
            # Stand-ins keep the step's ops apart from the projection's.
            self.projected = tf.compat.v1.placeholder(self.projection.dtype, self.projection.shape)
            self.output, next_state = job.step(weights, self.projected, state)
            self.next_state = list(next_state)

        self.graph = tf.function(trace, autograph=False).get_concrete_function(weights, inputs, state).graph
        if self.graph.captures:
            raise ValueError(
                "A cell's `step` and `project` may use only their arguments, but one of them reads a variable "
                "or an outside tensor. Take it from `weights`, which `step_weights` fills."
            )
        for before, after in zip(self.state, self.next_state, strict=True):
            if before.dtype != after.dtype or not before.shape.is_compatible_with(after.shape):
                raise ValueError(f"Expected `step` to return state like {before}. Received: {after}")
        results = [t.name for t in (self.projection, self.output, *self.next_state)]
        self.key = (self.graph.as_graph_def().SerializeToString(deterministic=True), *results)

    def differentiate(self) -> None:
        """Adds the derivative's ops, and finds what they need from the forward half."""
        results = [self.output, *self.next_state]
        forward = _ancestors(results)
        self.products: list[tuple[str, tf.Operation]] = []
        self.summed: list[str] = []
        for name, weight in self.weights.items():
            uses = [op for op in weight.consumers() if op in forward]
            if all(_is_product(op, weight) for op in uses):
                self.products += [(name, op) for op in uses]
            else:
                self.summed.append(name)

        groups = (
            [self.projected, *(op.outputs[0] for _, op in self.products)],
            self.state,
            [self.weights[name] for name in self.summed],
        )
        with self.graph.as_default():
            self.d_results = [tf.compat.v1.placeholder(t.dtype, t.shape) for t in results]
            sources = tf.nest.flatten(groups)
            gradients = tf.gradients(results, sources, self.d_results, unconnected_gradients="zero")
            gradients = [_before_broadcast(tf.convert_to_tensor(g)) for g in gradients]
            self.d_projection = tf.compat.v1.placeholder(self.projection.dtype, self.projection.shape)
            self.d_inputs, *d_weights = tf.gradients(
                self.projection, [self.inputs, *self.weights.values()], self.d_projection
            )
        self.d_weights = {name: d for name, d in zip(self.weights, d_weights, strict=True) if d is not None}
        d_stacked, self.d_state, self.d_summed = tf.nest.pack_sequence_as(groups, gradients)
        self.d_projected, *self.d_products = d_stacked
        self.d_stacked = distinct(d_stacked)

        used = forward | _ancestors([self.projection])
        self.matrices = [
            n for n, w in self.weights.items() if any(_is_product(op, w) for op in used & set(w.consumers()))
        ]

        varying = {t.name for t in (self.projected, *self.state)}
        for op in self.graph.get_operations():
            if op in forward and op.type not in SHAPE_OPS and any(t.name in varying for t in op.inputs):
                varying.update(t.name for t in op.outputs)
        backward = {op for op in _ancestors(gradients) - forward if op.type not in SHAPE_OPS}
        read = [t for op in self.graph.get_operations() if op in backward for t in op.inputs]
        self.read = distinct(t for t in read if t.name in varying)
        self.saved = distinct([*self.read, *(op.inputs[0] for _, op in self.products)])

    def feed_weights(self, weights: Weights) -> dict[str, Tensor]:
        return {stand_in.name: weights[name] for name, stand_in in self.weights.items()}


def replay(
    targets: Sequence[Tensor], values: dict[str, Tensor], transposed: Mapping[str, Tensor]
) -> list[Tensor]:
    """Builds the ops between `values` and `targets` again in the current graph, adding them to `values`.

    `transposed` holds the transposes of matrices: XLA multiplies by those up to twice as fast as it
    multiplies with a transposition.
    """
    needed = _ancestors(targets, stop=lambda t: t.name in values)
    graph = tf.compat.v1.get_default_graph()
    for op in targets[0].graph.get_operations():
        if op not in needed:
            continue
        inputs = [values[t.name] for t in op.inputs]
        attributes: dict[str, Any] = dict(op.node_def.attr)
        if op.type == "MatMul" and op.get_attr("transpose_b") and op.inputs[1].name in transposed:
            inputs[1] = transposed[op.inputs[1].name]
            del attributes["transpose_b"]
        if op.type == "MatMul" and op.get_attr("transpose_a"):
            inputs[0] = transpose(inputs[0])
            del attributes["transpose_a"]
        for function in (a.func.name for a in attributes.values() if a.HasField("func")):
            graph._add_function_recursive(op.graph._get_function(function))
        copy = graph.create_op(op.type, inputs, [t.dtype for t in op.outputs], attrs=attributes)
        for old, new in zip(op.outputs, copy.outputs, strict=True):
            values.setdefault(old.name, new)
    return [values[t.name] for t in targets]


def transpose(matrix: Tensor) -> Tensor:
    """A transpose that XLA cannot fold into a matmul, which would then miss its fast kernel."""
    return xla.optimization_barrier(tf.transpose(matrix))[0]


def distinct(tensors: Iterable[Tensor]) -> list[Tensor]:
    return list({t.name: t for t in tensors}.values())


def named(stand_ins: Sequence[Tensor], values: Sequence[Tensor]) -> dict[str, Tensor]:
    return {stand_in.name: value for stand_in, value in zip(stand_ins, values, strict=True)}


def _ancestors(
    tensors: Iterable[Tensor], stop: Callable[[Tensor], bool] = lambda t: False
) -> set[tf.Operation]:
    found: set[tf.Operation] = set()
    pending = list(tensors)
    while pending:
        tensor = pending.pop()
        if tensor.op not in found and not stop(tensor):
            found.add(tensor.op)
            pending.extend(tensor.op.inputs)
    return found


def _is_product(op: tf.Operation, matrix: Tensor) -> bool:
    plain = op.type == "MatMul" and not (op.get_attr("transpose_a") or op.get_attr("transpose_b"))
    return plain and op.inputs[1] is matrix and op.inputs[0].shape[0] is None


def _before_broadcast(gradient: Tensor) -> Tensor:
    """Skips sums over no axes, which autodiff adds when the batch size is unknown.

    A sum's two terms then have one and the same gradient, and it is stored once.
    """
    while gradient.op.type == "Reshape" and gradient.op.inputs[0].op.type == "Sum":
        term, axes = gradient.op.inputs[0].op.inputs
        same_shape = term.shape.rank and term.shape.as_list() == gradient.shape.as_list()
        if axes.op.type != "BroadcastGradientArgs" or not same_shape or not term.shape[1:].is_fully_defined():
            break
        gradient = term
    return gradient
