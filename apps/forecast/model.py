"""The whole forecaster, from a history in the user's units to a forecast and its interval."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from recurra.apps.forecast.layout import Layout
from recurra.apps.forecast.linear import LinearFit, recent_rows
from recurra.apps.forecast.network import Estimates, Network
from recurra.apps.formats.sentinels import marked_values
from recurra.apps.modelling.parts import ConfiguredModel
from recurra.layers.typing import Tensor

LEAST_SIDE = 0.1  # of the network's own interval, on each side of the forecast


@keras.saving.register_keras_serializable("recurra")
class ForecastModel(ConfiguredModel):
    """The forecast is a `blend` of linear autoregression and the network's median and mean.

    The interval is the network's, made wider or narrower for each target by `stretch`.
    """

    def __init__(self, config: dict[str, Any], **kwargs: Any) -> None:
        super().__init__(config, **kwargs)
        self.layout = layout = Layout.of(config)
        steps, targets = layout.steps, len(layout.targets)
        self.network = Network(config)

        def fitted(name: str, *shape: int) -> keras.Variable:
            return self.add_weight(shape, "zeros", trainable=False, name=name)

        self.own = fitted("own", layout.lookback, steps)
        self.joint = fitted("joint", recent_rows(layout) * len(layout.columns), steps * targets)
        self.bias = fitted("bias", steps, targets)
        self.blend, self.stretch = fitted("blend", 3), fitted("stretch", targets)
        self.floor = fitted("floor", targets)  # in the user's units

    def set_linear(self, fit: LinearFit) -> None:
        for variable, values in ((self.own, fit.own), (self.joint, fit.joint), (self.bias, fit.bias)):
            variable.assign(values)

    def call(self, history: Tensor, known: Tensor | None = None, unrolled: bool = False) -> dict[str, Tensor]:
        """`history` is [batch, lookback, columns]. A value is missing if it is not finite, marked so or not `known`."""
        history = self.prepared(history, known)
        forecast, below, above = self.blended(self.linear(history), self.network(history, unrolled=unrolled))
        return {
            name: tf.maximum(self.in_units(values), self.floor)
            for name, values in (
                ("forecast", forecast),
                ("lower", forecast - self.stretch * below),
                ("upper", forecast + self.stretch * above),
            )
        }

    def prepared(self, history: Tensor, known: Tensor | None = None) -> Tensor:
        """Standardised, and with gaps filled as `windows.filled` fills them."""
        layout = self.layout
        known = (is_finite(history) if known is None else known) & layout.visible
        for marker in marked_values(self.config["reading"].get("missing", ())):
            known &= history != np.float32(marker)
        values = tf.where(
            known, (history - np.array(layout.mean, "float32")) / np.array(layout.deviation, "float32"), 0.0
        )
        weight = tf.cast(known, tf.float32)
        # Only the first reading has no other before it.
        is_first = weight * tf.cast(tf.cumsum(weight, axis=1) < 1.5, tf.float32)
        first = tf.reduce_sum(values * is_first, axis=1, keepdims=True)
        for power in range((layout.lookback - 1).bit_length()):  # a value travels 1, 2, 4, ... rows on
            shift = [(0, 0), (2**power, 0), (0, 0)]
            missing = 1 - weight
            values += missing * tf.pad(values[:, : -(2**power)], shift)
            weight += missing * tf.pad(weight[:, : -(2**power)], shift)
        return values + (1 - weight) * first

    def linear(self, history: Tensor) -> Tensor:
        layout = self.layout
        own = tf.transpose(tf.gather(history, layout.target_places, axis=2), (0, 2, 1))
        own = tf.matmul(tf.reshape(own, [-1, layout.lookback]), self.own)
        own = tf.transpose(tf.reshape(own, [-1, len(layout.targets), layout.steps]), (0, 2, 1))
        recent = tf.reshape(history[:, -recent_rows(layout) :], [-1, self.joint.shape[0]])
        return own + tf.reshape(tf.matmul(recent, self.joint), [-1, *self.bias.shape]) + self.bias

    def blended(self, linear: Tensor, estimates: Estimates) -> tuple[Tensor, Tensor, Tensor]:
        """The standardised forecast, and the interval's reach below and above it before `stretch`."""
        forecast = self.blend[0] * linear + self.blend[1] * estimates.median + self.blend[2] * estimates.mean
        least = LEAST_SIDE * (estimates.high - estimates.low)
        below, above = forecast - estimates.low, estimates.high - forecast
        return forecast, tf.maximum(below, least), tf.maximum(above, least)

    def in_units(self, standardised: Tensor) -> Tensor:
        layout = self.layout
        mean, deviation = (
            np.array(v, "float32")[layout.target_places] for v in (layout.mean, layout.deviation)
        )
        return standardised * deviation + mean


def is_finite(values: Tensor) -> Tensor:
    """In ops that LiteRT has."""
    return tf.abs(values) <= np.finfo("float32").max
