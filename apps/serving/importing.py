"""Running an export needs TensorFlow, and not Keras."""

import contextlib
import sys
from collections.abc import Iterator

EAGER_IMPORT = "keras.src.optimizers"


@contextlib.contextmanager
def without_keras() -> Iterator[None]:
    """Around TensorFlow's import, which would bring in Keras, pandas and SciPy. They can be imported afterwards."""
    if EAGER_IMPORT in sys.modules:
        yield
        return
    sys.modules[EAGER_IMPORT] = None  # type: ignore[assignment]
    try:
        yield
    finally:
        del sys.modules[EAGER_IMPORT]
