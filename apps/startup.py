"""Imports TensorFlow quickly and without its log noise."""

import gc
import os
import sys
import tempfile

EAGER_IMPORT = "keras.src.optimizers"


def import_tensorflow() -> None:
    """Errors still arrive, as exceptions. Set TF_CPP_MIN_LOG_LEVEL=0 to see TensorFlow's own log."""
    if "tensorflow" in sys.modules or os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") == "0":
        return
    os.environ["KERAS_BACKEND"] = "tensorflow"
    # Some lines are written before that setting is read, and not through Python.
    with tempfile.TemporaryFile() as noise:
        stderr = os.dup(2)
        os.dup2(noise.fileno(), 2)
        gc.disable()  # the import makes a million objects and frees none
        # TensorFlow would import Keras here, with pandas and SciPy. Running an export needs none of them.
        held_back = sys.modules.setdefault(EAGER_IMPORT, None) is None  # type: ignore[arg-type]
        try:
            import tensorflow as tf
        except BaseException:
            noise.seek(0)
            os.write(stderr, noise.read())
            raise
        finally:
            if held_back:
                del sys.modules[EAGER_IMPORT]
            os.dup2(stderr, 2)
            os.close(stderr)
            gc.freeze()
            gc.enable()
    tf.get_logger().setLevel("ERROR")
