"""What may become of the TensorFlow ops that are made now, and how many threads they may use."""

import functools
import inspect
import os

import joblib
import tensorflow as tf
from tensorflow.python.eager import forwardprop_util, record

from recurra.layers.typing import Tensor

KERAS_STEP = "one_step_on_data"  # begins the name of the graphs that `fit`, `evaluate` and `predict` keep to themselves
EXPORTERS = ("keras.src.export.", "tensorflow.python.saved_model.", "tensorflow.lite.")
VECTORISER = "tensorflow.python.ops.parallel_for."
UNSAVEABLE = (
    "This graph was traced for training, and holds a native Recurra op that only this process can run. "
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
    return is_private and not _is_traced_by((*EXPORTERS, VECTORISER))


def is_vectorised() -> bool:
    return not tf.executing_eagerly() and _is_traced_by(VECTORISER)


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


def _is_traced_by(modules: str | tuple[str, ...]) -> bool:
    frame = inspect.currentframe()
    while frame and not frame.f_globals.get("__name__", "").startswith(modules):
        frame = frame.f_back
    return frame is not None
