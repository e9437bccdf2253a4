"""A signature's inputs and outputs as arrays, and as plain Python. It does not import TensorFlow."""

from collections.abc import Callable
from typing import Any

import numpy as np

Arrays = dict[str, np.ndarray]


def to_python(array: np.ndarray) -> Any:
    """Nested lists, with text in place of bytes."""
    if array.dtype != object:
        return array.tolist()
    return map_values(lambda value: value.decode(errors="replace"), array).tolist()


def map_values(function: Callable[[Any], Any], array: np.ndarray) -> np.ndarray:
    return np.array([function(value) for value in array.ravel().tolist()], object).reshape(array.shape)
