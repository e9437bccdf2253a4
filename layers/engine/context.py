"""What may become of the TensorFlow ops that are made now, and how many threads they may use."""

import functools
import os

import joblib
import tensorflow as tf
from tensorflow.python.eager import forwardprop_util, record

from recurra.layers.engine.callers import EXPORTERS, VECTORISERS, is_called_by
from recurra.layers.engine.primitives import has_dynamic_shapes
from recurra.layers.typing import Tensor

KERAS_STEP = "one_step_on_data"  # begins the name of the graphs that `fit`, `evaluate` and `predict` keep to themselves
UNSAVEABLE = (
    "This graph was traced for training or for a GPU, and holds an op that a server may not be able to run. "
    "Save the `tf.function` itself, with an `input_signature`, and not a concrete function of it: "
    "it is then traced again, with core ops alone."
)


def is_recording() -> bool:
    """Whether a tape may ask for gradients."""
    return record.could_possibly_record()


def is_forward_mode(tensor: Tensor) -> bool:
    """Whether there is a `ForwardAccumulator`. It would take zeros from any gradient that uses a tape."""
    by_accumulator, _ = forwardprop_util.pack_tangents([tensor])
    return bool(by_accumulator)


def allows_native(training: bool) -> bool:
    """Not in a graph that may be saved, nor while the user steps through the code."""
    if tf.config.functions_run_eagerly() or not tf.compat.v1.executing_eagerly_outside_functions():
        return False
    if tf.executing_eagerly():
        return True
    is_private = _function_graph().name.startswith(KERAS_STEP) or (training and is_recording())
    return is_private and not is_called_by(EXPORTERS + VECTORISERS)


def allows_cudnn(inputs: Tensor) -> bool:
    """Its op has no form under XLA or `vectorized_map`, and no forward derivative."""
    return has_dynamic_shapes() and not is_forward_mode(inputs) and not is_called_by(VECTORISERS)


def forbid_saving() -> None:
    if not tf.executing_eagerly():
        _function_graph().mark_as_unsaveable(UNSAVEABLE)


def threads(siblings: int) -> int:
    """Each scan's share, where `siblings` of them may run side by side."""
    settings = tf.config.threading
    most = settings.get_intra_op_parallelism_threads() or _number("TF_NUM_INTRAOP_THREADS") or _cores()
    in_turn = (
        tf.executing_eagerly()
        or (settings.get_inter_op_parallelism_threads() or _number("TF_NUM_INTEROP_THREADS")) == 1
    )
    return max(min(most, _cores()) // (1 if in_turn else siblings), 1)


@functools.cache
def _cores() -> int:
    """Within the process's affinity and its container's quota."""
    return joblib.cpu_count()


def _number(variable: str) -> int:
    value = os.environ.get(variable, "")
    return int(value) if value.isdecimal() else 0


def _function_graph() -> tf.Graph:
    """That of the innermost `tf.function`, around any loops and branches."""
    graph = tf.compat.v1.get_default_graph()
    while getattr(graph, "is_control_flow_graph", False):
        graph = graph.outer_graph
    return graph
