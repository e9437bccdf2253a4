"""An export's signatures: a whole history, one row at a time, and the linear baseline."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from recurra.apps.forecast.model import ForecastModel, is_finite
from recurra.apps.modelling.bounded import in_groups
from recurra.apps.serving.export import Endpoint
from recurra.layers.typing import Tensor

STATES_A_BYTE = 512  # this many take about the memory that a byte of text does


def endpoints(model: ForecastModel) -> dict[str, Endpoint]:
    layout = model.layout
    lookback, columns, units = layout.lookback, len(layout.columns), model.config["units"]

    def forecast(history: Tensor) -> dict[str, Tensor]:
        network = model.network
        sizes = tf.fill(tf.shape(history)[:1], network.groups * network.segments * units // STATES_A_BYTE)
        return in_groups(lambda group: (model.call(group, unrolled=True), {}), history, sizes)[0]

    def linear(history: Tensor) -> dict[str, Tensor]:
        return {"forecast": model.in_units(model.linear(model.prepared(history)))}

    def step(row: Tensor, state: Tensor) -> dict[str, Tensor]:
        """The state is the last rows, each followed by a 1 for every value that it has. Zeros are a gap."""
        known = is_finite(row)
        newest = tf.concat([tf.where(known, row, 0.0), tf.cast(known, tf.float32)], axis=1)
        state = tf.concat([state[:, 2 * columns :], newest], axis=1)
        history, flags = tf.split(tf.reshape(state, [-1, lookback, 2 * columns]), 2, axis=2)
        return model.call(history, flags > 0.5, unrolled=True) | {"state": state}

    # Warm-up requests are saved with the export, so they hold none of the user's rows.
    wave = np.sin(np.arange(lookback))[None, :, None] * layout.deviation + layout.mean
    state = np.concatenate([wave, np.ones_like(wave)], axis=2).reshape(1, -1)
    return {
        "serving_default": _endpoint(forecast, history=wave),
        "linear": _endpoint(linear, history=wave),
        "step": _endpoint(step, row=wave[:, 0], state=state),
    }


def _endpoint(function: Callable[..., dict[str, Tensor]], **example: np.ndarray) -> Endpoint:
    specs = {name: tf.TensorSpec((None, *values.shape[1:])) for name, values in example.items()}
    return Endpoint(function, specs, {name: values.astype("float32") for name, values in example.items()})
