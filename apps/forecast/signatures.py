"""Joins a forecaster's featuriser, network and decoder: for a whole history, a row at a time, and the baseline."""

import numpy as np
import tensorflow as tf

from recurra.apps.forecast.decoder import answers, in_units
from recurra.apps.forecast.featuriser import is_finite, prepared
from recurra.apps.forecast.network import ForecastNetwork
from recurra.apps.modelling.bounded import Outputs, in_groups
from recurra.apps.serving.endpoints import endpoint_like
from recurra.apps.serving.export import Endpoint
from recurra.layers.typing import Tensor

STATES_A_BYTE = 512  # this many take about the memory that a byte of text does


class Signatures:
    def __init__(self, network: ForecastNetwork) -> None:
        self.network = network
        self.config = network.config

    def forecast(self, history: Tensor) -> Outputs:
        recurrent = self.network.recurrent
        states = recurrent.groups * recurrent.segments * self.config.units
        sizes = tf.fill(tf.shape(history)[:1], states // STATES_A_BYTE)
        by_history, _ = in_groups(lambda group: (self._answer(group), {}), history, sizes)
        return by_history

    def linear(self, history: Tensor) -> Outputs:
        return {"forecast": in_units(self.config, self.network.linear(prepared(self.config, history)))}

    def step(self, row: Tensor, state: Tensor) -> Outputs:
        """The state is the last rows, each followed by a 1 for every value that it has. Zeros are a gap."""
        width = 2 * len(self.config.columns)
        known = is_finite(row)
        newest = tf.concat([tf.where(known, row, 0.0), tf.cast(known, tf.float32)], axis=1)
        state = tf.concat([state[:, width:], newest], axis=1)
        history, flags = tf.split(tf.reshape(state, [-1, self.config.lookback, width]), 2, axis=2)
        return self._answer(history, flags > 0.5) | {"state": state}

    def _answer(self, history: Tensor, known: Tensor | None = None) -> Outputs:
        forecast = self.network.call(prepared(self.config, history, known), unrolled=True)
        return answers(self.config, forecast, self.network.floor)

    def endpoints(self) -> dict[str, Endpoint]:
        # Warm-up requests are saved with the export, so they hold none of the user's rows.
        wave = (
            np.sin(np.arange(self.config.lookback))[None, :, None] * self.config.deviation + self.config.mean
        )
        wave = wave.astype("float32")
        state = np.concatenate([wave, np.ones_like(wave)], axis=2).reshape(1, -1)
        return {
            "serving_default": endpoint_like(self.forecast, history=wave),
            "linear": endpoint_like(self.linear, history=wave),
            "step": endpoint_like(self.step, row=wave[:, 0], state=state),
        }
