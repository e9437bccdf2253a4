"""From a standardised forecast to one in the user's units."""

import numpy as np
import tensorflow as tf

from recurra.apps.forecast.layout import Layout
from recurra.apps.forecast.network import Forecast
from recurra.apps.modelling.bounded import Outputs
from recurra.layers.typing import Tensor


def answers(layout: Layout, forecast: Forecast, floor: Tensor) -> Outputs:
    return {name: tf.maximum(in_units(layout, values), floor) for name, values in forecast._asdict().items()}


def in_units(layout: Layout, standardised: Tensor) -> Tensor:
    mean = np.array(layout.mean, "float32")[layout.target_places]
    deviation = np.array(layout.deviation, "float32")[layout.target_places]
    return standardised * deviation + mean
