"""From a history in the user's units, with gaps, to what a forecaster's network takes."""

import numpy as np
import tensorflow as tf

from recurra.apps.forecast.config import ForecastConfig
from recurra.apps.formats.series.sentinels import marked_values
from recurra.layers.typing import Tensor


def prepared(config: ForecastConfig, history: Tensor, known: Tensor | None = None) -> Tensor:
    """[batch, lookback, columns], standardised. A value is missing if it is not finite, marked so or not `known`."""
    known = (is_finite(history) if known is None else known) & config.visible
    for marker in marked_values(config.reading.get("missing", ())):
        known &= history != np.float32(marker)
    standardised = (history - np.array(config.mean, "float32")) / np.array(config.deviation, "float32")
    return _filled(tf.where(known, standardised, 0.0), tf.cast(known, tf.float32))


def _filled(values: Tensor, weight: Tensor) -> Tensor:
    """Fills the gaps, where `weight` is 0, as `windows.filled` does."""
    # Only the first reading has no other before it.
    is_first = weight * tf.cast(tf.cumsum(weight, axis=1) <= 1, tf.float32)
    first = tf.reduce_sum(values * is_first, axis=1, keepdims=True)
    for power in range((values.shape[1] - 1).bit_length()):  # a value travels 1, 2, 4, ... rows on
        shift = [(0, 0), (2**power, 0), (0, 0)]
        missing = 1 - weight
        values += missing * tf.pad(values[:, : -(2**power)], shift)
        weight += missing * tf.pad(weight[:, : -(2**power)], shift)
    return values + (1 - weight) * first


def is_finite(values: Tensor) -> Tensor:
    """In ops that LiteRT has."""
    return tf.abs(values) <= np.finfo("float32").max
