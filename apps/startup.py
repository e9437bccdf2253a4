"""Readies the process: TensorFlow imported quickly and without its log noise, and the allocator."""

import ctypes
import gc
import os
import platform
import sys
import tempfile

EAGER_IMPORT = "keras.src.optimizers"
# glibc's options, by their numbers: the free memory that it keeps, how much more it asks for, and the size from
# which a block gets pages of its own.
MALLOC_OPTIONS = {-1: 2**28, -2: 2**24, -3: 2**25}


def keep_freed_memory() -> None:
    """Each training step frees large tensors that the next needs again, and fresh pages cost 5% of its time."""
    if platform.libc_ver()[0] == "glibc":
        for option, value in MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, value)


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
