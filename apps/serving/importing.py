"""Running an export needs TensorFlow, and not Keras."""

import contextlib
import sys
from collections.abc import Iterator

EAGER_IMPORT = "keras.src.optimizers"


@contextlib.contextmanager
def without_keras() -> Iterator[None]:
    """Around TensorFlow's import, which would bring in Keras, pandas and SciPy. They can be imported afterwards."""
    held_back = sys.modules.setdefault(EAGER_IMPORT, None) is None  # type: ignore[arg-type]
    try:
        yield
    finally:
        if held_back:
            del sys.modules[EAGER_IMPORT]
