"""Runs traced ops again, on other inputs."""

import inspect
import itertools
from collections.abc import Sequence

import tensorflow as tf

from recurra.layers.typing import Tensor

SHAPE_OPS = {"Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike"}  # these never read a value


def run_op(op: tf.Operation, inputs: Sequence[Tensor]) -> list[Tensor]:
    if op.type == "Const":
        return [tf.constant(tf.make_ndarray(op.get_attr("value")), op.outputs[0].dtype)]
    function = getattr(tf.raw_ops, op.type)
    parameters = list(inspect.signature(function).parameters)
    remaining = iter(inputs)
    arguments = {}
    for name, declared in zip(parameters, op.op_def.input_arg, strict=False):
        if declared.number_attr:
            arguments[name] = list(itertools.islice(remaining, op.get_attr(declared.number_attr)))
        elif declared.type_list_attr:
            arguments[name] = list(itertools.islice(remaining, len(op.get_attr(declared.type_list_attr))))
        else:
            arguments[name] = next(remaining)
    attributes = {
        name: op.get_attr(name) for name in parameters[len(arguments) :] if name in op.node_def.attr
    }
    return tf.nest.flatten(function(**arguments, **attributes))


def replay(tensor: Tensor, values: dict[str, Tensor]) -> Tensor:
    """Computes `tensor` from `values`, which are keyed by the traced tensors' names, and adds to them."""
    if tensor.name not in values:
        op = tensor.op
        if op.type in SHAPE_OPS:
            inputs = [tf.zeros(source.shape, source.dtype) for source in op.inputs]
        else:
            inputs = [replay(source, values) for source in op.inputs]
        values.update(zip((output.name for output in op.outputs), run_op(op, inputs), strict=True))
    return values[tensor.name]
