"""Linear autoregression, in closed form: a baseline, and a part of the forecast."""

import itertools
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from recurra.apps.forecast.layout import Layout
from recurra.apps.forecast.windows import Windows, filled
from recurra.layers.ridge import Moments

PENALTIES = np.logspace(-5, 1, 13)
MOST_TRAIN_SEQUENCES = 60_000
MOST_DEV_SEQUENCES = 8000
MOST_JOINT_FEATURES = 512
MOST_JOINT_WEIGHTS = 2**23
CLEAR_GAIN = 0.98  # reading other columns has to cut the dev error to this share

Rows = tuple[np.ndarray, np.ndarray]  # features, and what they should give


class LinearFit(NamedTuple):
    """forecast = a target's own history @ `own` + every column's recent rows @ `joint` + `bias`"""

    own: np.ndarray  # [lookback, steps]
    joint: np.ndarray  # [recent rows * columns, steps * targets]
    bias: np.ndarray  # [steps, targets]
    error: float  # on the dev set
    is_joint: bool  # whether other columns helped


def recent_rows(layout: Layout) -> int:
    """How many rows the joint form reads."""
    columns = len(layout.columns)
    features = min(MOST_JOINT_FEATURES, MOST_JOINT_WEIGHTS // (layout.steps * len(layout.targets)))
    return int(np.clip(features // columns, 1, layout.lookback))


def fit_linear(train: Windows, dev: Windows) -> LinearFit:
    """The form that does best on `dev`."""
    layout = train.layout
    if layout.horizon == 0:
        return _fit(train, dev, is_joint=True, uses_levels=True)
    forms = itertools.product(
        [False, True][: len(layout.columns)], [False] if layout.drifts else [False, True]
    )
    fits = [_fit(train, dev, *form) for form in forms]
    return min(fits, key=lambda fit: fit.error / CLEAR_GAIN**fit.is_joint)


def _fit(train: Windows, dev: Windows, is_joint: bool, uses_levels: bool) -> LinearFit:
    """Without `uses_levels`, each window is centred on its mean."""
    layout = train.layout
    targets = layout.target_places
    steps = layout.steps
    columns = len(layout.columns)
    length = recent_rows(layout) if is_joint else layout.lookback

    def rows(history: np.ndarray, future: np.ndarray) -> Rows:
        history = history[:, -length:]
        if not uses_levels:
            centre = history.mean(axis=1, keepdims=True)
            history = history - centre
            future = future - centre[..., targets]
        if is_joint:
            return history.reshape(len(history), -1), future.reshape(len(future), -1)
        own = history.swapaxes(1, 2)[:, targets]
        return own.reshape(-1, length), future.swapaxes(1, 2).reshape(-1, steps)

    sequences = 1 if is_joint else len(targets)
    weights, error = ridge(
        training_rows(train, train.sample(MOST_TRAIN_SEQUENCES // sequences, fullest=True), rows),
        dev_rows(dev, dev.sample(MOST_DEV_SEQUENCES // len(targets)), rows),
    )
    kernel = weights[:-1]
    bias = weights[-1]
    own = np.zeros((layout.lookback, steps))
    joint = np.zeros((recent_rows(layout), columns, steps, len(targets)))
    # Centring is linear, so it folds into the weights.
    if is_joint:
        joint = kernel.reshape(joint.shape)
        if not uses_levels:
            joint = joint - joint.mean(axis=0) + np.eye(columns)[:, None, targets] / length
    else:
        own = kernel if uses_levels else kernel - kernel.mean(axis=0) + 1 / length
    bias = np.broadcast_to(bias.reshape(steps, -1), (steps, len(targets)))
    return LinearFit(own, joint.reshape(-1, bias.size), bias, error, is_joint)


def training_rows(windows: Windows, origins: np.ndarray, rows: Callable[..., Rows]) -> Iterable[Rows]:
    """Least squares needs every output, so a gap in a future is filled as one in a history is."""
    for chunk in windows.chunks(origins):
        history = filled(windows.history(chunk))
        future = windows.future(chunk)
        last = history[:, -1:, windows.layout.target_places]
        yield rows(history, filled(np.concatenate([last, future], axis=1))[:, 1:])


def dev_rows(windows: Windows, origins: np.ndarray, rows: Callable[..., Rows]) -> Rows:
    parts = (rows(filled(windows.history(chunk)), windows.future(chunk)) for chunk in windows.chunks(origins))
    x, y = map(np.concatenate, zip(*parts, strict=True))
    return x, y


def ridge(train: Iterable[Rows], dev: Rows) -> tuple[np.ndarray, float]:
    """Weights [features + 1, outputs] under the penalty that suits `dev`, and their MSE there."""
    dev_x, dev_y = dev
    moments = Moments(dev_x.shape[1], dev_y.shape[1])
    for x, y in train:
        moments.add([x], y)

    def error(weights: np.ndarray) -> float:
        weights = weights.astype("float32")
        return float(np.nanmean(np.square(dev_x @ weights[:-1] + weights[-1] - dev_y, dtype=float)))

    best = moments.search(PENALTIES, error)
    return best.weights.astype("float32"), best.error
