"""A forecaster's weights, from a standardised history to a standardised forecast."""

from typing import NamedTuple

import keras
import tensorflow as tf

from recurra.apps.forecast.config import ForecastConfig
from recurra.apps.forecast.linear import LinearFit, recent_rows
from recurra.apps.forecast.recurrent import Estimates, Network
from recurra.apps.modelling.network import StoredNetwork
from recurra.layers.typing import Tensor

LEAST_SIDE = 0.1  # of the recurrent part's own interval, on each side of the forecast
MEMBERS = ("linear", "median", "mean")  # of the blend


class Forecast(NamedTuple):
    """Each is [batch, steps, targets]."""

    forecast: Tensor
    lower: Tensor
    upper: Tensor


@keras.saving.register_keras_serializable("recurra", "ForecastModel")
class ForecastNetwork(StoredNetwork):
    """The forecast is a `blend` of linear autoregression and the recurrent part's median and mean.

    The interval is the recurrent part's, made wider or narrower for each target by `stretch`.
    """

    config_class = ForecastConfig
    config: ForecastConfig

    def __init__(self, config: ForecastConfig) -> None:
        super().__init__(config)
        steps = config.steps
        targets = len(config.targets)
        self.recurrent = Network(config)

        def fitted(name: str, *shape: int) -> keras.Variable:
            return self.add_weight(shape, "zeros", trainable=False, name=name)

        self.own = fitted("own", config.lookback, steps)
        self.joint = fitted("joint", recent_rows(config) * len(config.columns), steps * targets)
        self.bias = fitted("bias", steps, targets)
        self.blend = fitted("blend", len(MEMBERS))
        self.stretch = fitted("stretch", targets)
        self.floor = fitted("floor", targets)  # in the user's units, for the decoder

    def set_linear(self, fit: LinearFit) -> None:
        self.own.assign(fit.own)
        self.joint.assign(fit.joint)
        self.bias.assign(fit.bias)

    def call(self, history: Tensor, unrolled: bool = False) -> Forecast:
        """`history` is [batch, lookback, columns], with no gaps."""
        forecast, below, above = self.blended(
            self.linear(history), self.recurrent(history, unrolled=unrolled)
        )
        return Forecast(forecast, forecast - self.stretch * below, forecast + self.stretch * above)

    def linear(self, history: Tensor) -> Tensor:
        config = self.config
        own = tf.transpose(tf.gather(history, config.target_places, axis=2), (0, 2, 1))
        own = tf.matmul(tf.reshape(own, [-1, config.lookback]), self.own)
        own = tf.transpose(tf.reshape(own, [-1, len(config.targets), config.steps]), (0, 2, 1))
        recent = tf.reshape(history[:, -recent_rows(config) :], [-1, self.joint.shape[0]])
        return own + tf.reshape(tf.matmul(recent, self.joint), [-1, *self.bias.shape]) + self.bias

    def blended(self, linear: Tensor, estimates: Estimates) -> tuple[Tensor, Tensor, Tensor]:
        """The forecast, and the interval's reach below and above it before `stretch`."""
        forecast = self.blend[0] * linear + self.blend[1] * estimates.median + self.blend[2] * estimates.mean
        least = LEAST_SIDE * (estimates.high - estimates.low)
        below = tf.maximum(forecast - estimates.low, least)
        above = tf.maximum(estimates.high - forecast, least)
        return forecast, below, above
