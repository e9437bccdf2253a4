"""Copies of a model's weights: the moving average, and the best so far."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

# How many snapshots the moving average spans. Neighbouring steps differ too little to be worth reading.
SNAPSHOTS_IN_AVERAGE = 8
EARLY_FADING = 3  # until then, the n-th snapshot has about this many n-ths of the weight


def read(variables: Sequence[Any]) -> list[np.ndarray]:
    """The values, without a copy where possible. Do not keep them across a training step."""
    return [np.asarray(tf.convert_to_tensor(variable)) for variable in variables]


def snapshot(variables: Sequence[Any]) -> list[np.ndarray]:
    return [np.array(values) for values in read(variables)]


def assign(variables: Sequence[Any], arrays: Sequence[np.ndarray]) -> None:
    for variable, values in zip(variables, arrays, strict=True):
        # TensorFlow may adopt an array's memory, and the average is updated in place.
        variable.assign(np.array(values))


@contextlib.contextmanager
def swapped_in(variables: Sequence[Any], arrays: Sequence[np.ndarray]) -> Iterator[None]:
    """Gives the variables other values for a while."""
    originals = [tf.identity(variable) for variable in variables]
    assign(variables, arrays)
    try:
        yield
    finally:
        for variable, original in zip(variables, originals, strict=True):
            variable.assign(original)


def update_average(average: list[np.ndarray], variables: Sequence[Any], count: int) -> None:
    """Moves `average` towards the variables, in place. The first few snapshots fade faster."""
    if not average:
        average.extend(snapshot(variables))
        return
    kept = 1 - max(1 / SNAPSHOTS_IN_AVERAGE, EARLY_FADING / (count + EARLY_FADING - 1))
    for mean, values in zip(average, read(variables), strict=True):
        mean -= values
        mean *= kept
        mean += values
