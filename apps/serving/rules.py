"""What a SavedModel must keep to, so that a stock TensorFlow Serving binary can run it on a CPU."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

from recurra.apps.serving.folders import GRAPH_FILE

# These are in the Python package, but need XLA, a GPU or an interpreter.
UNSERVABLE_PREFIXES = ("Xla", "Cudnn", "PyFunc", "EagerPyFunc")
MUST_COMPILE = "_XlaMustCompile"


class ExportError(RuntimeError):
    """An export breaks a rule. The fault is in the exporting code, not in the user's data."""


def check_core_ops(version: Path) -> None:
    """Searches the graph and its function library for anything but core ops."""
    model = saved_model_pb2.SavedModel.FromString((version / GRAPH_FILE).read_bytes())
    graph = model.meta_graphs[0].graph_def
    functions = graph.library.function
    nodes = [*graph.node, *(node for function in functions for node in function.node_def)]
    ops = {node.op for node in nodes} - {function.signature.name for function in functions}
    found = {op for op in ops if op.startswith(UNSERVABLE_PREFIXES) or not hasattr(tf.raw_ops, op)}
    if any(MUST_COMPILE in part.attr and part.attr[MUST_COMPILE].b for part in (*nodes, *functions)):
        found.add(MUST_COMPILE)
    if found:
        raise ExportError(f"Expected core TensorFlow ops only. Received: {', '.join(sorted(found))}")


def check_batch_first(signature: str, tensors: Mapping[str, Any]) -> None:
    """Checks that tensors, or their specs, are dense and start with a batch axis of any size."""
    for name, tensor in tensors.items():
        dense = isinstance(tensor, tf.Tensor | tf.TensorSpec)
        if not dense or (tensor.shape.rank is not None and tensor.shape.as_list()[:1] != [None]):
            raise ExportError(
                f"Expected `{name}` of `{signature}` to be dense, with a batch axis of any size first. "
                f"Received: {tensor}"
            )


def check_rows(signature: str, inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> None:
    """Checks that an answer has one row for each row of the request."""
    rows = len(next(iter(inputs.values())))
    for name, array in outputs.items():
        if array.shape[:1] != (rows,):
            raise ExportError(f"Expected {rows} rows in `{name}` of `{signature}`. Received: {array.shape}")
