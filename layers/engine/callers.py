"""Who is calling. Exporters and `compile` tell a layer nothing, so the call stack is the only witness."""

import inspect
from collections.abc import Iterator
from types import FrameType

ONNX_EXPORTERS = ("keras.src.export.onnx", "tf2onnx.")
EXPORTERS = ("keras.src.export.", "tensorflow.python.saved_model.", "tensorflow.lite.", *ONNX_EXPORTERS)
VECTORISERS = ("tensorflow.python.ops.parallel_for.",)


def is_called_by(modules: tuple[str, ...]) -> bool:
    return any(frame.f_globals.get("__name__", "").startswith(modules) for frame in frames())


def is_asked_for_xla() -> bool:
    """Whether Keras is checking a `jit_compile=True` of the user's, and not choosing for itself."""
    functions = {frame.f_code.co_name for frame in frames()}
    return "model_supports_jit" in functions and "_resolve_auto_jit_compile" not in functions


def frames() -> Iterator[FrameType]:
    """The call stack, innermost first."""
    frame = inspect.currentframe()
    frame = frame and frame.f_back
    while frame:
        yield frame
        frame = frame.f_back
