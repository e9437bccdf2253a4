"""`--cell esn`: the network keeps its random weights, and its head is fitted in closed form."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from recurra.apps.forecast.linear import MOST_DEV_SEQUENCES, Rows, dev_rows, ridge, training_rows
from recurra.apps.forecast.recurrent import Network
from recurra.apps.forecast.windows import Windows

MOST_SEQUENCES = 20_000
# Added to each error, so that its logarithm is finite: a share of the usual one, and a constant.
LEAST_ERROR_SHARE = 0.1
LEAST_ERROR = 1e-6


def fit_readout(network: Network, train: Windows, dev: Windows) -> None:
    """One ridge regression for the forecast, and a second for the size of its errors."""
    spec = tf.TensorSpec([None, train.layout.lookback, len(train.layout.columns)])
    encode = tf.function(network.encode, input_signature=[spec], autograph=False)
    fitted = train.sample(MOST_SEQUENCES // network.groups, fullest=True)
    held_out = dev.sample(MOST_DEV_SEQUENCES // network.groups)

    def fit(rows: Callable[..., Rows]) -> tuple[np.ndarray, float]:
        return ridge(training_rows(train, fitted, rows), dev_rows(dev, held_out, rows))

    def encoded(history: np.ndarray, future: np.ndarray) -> list[np.ndarray]:
        """Features, the moves to forecast and their spreads, with a row for each sequence."""
        features, anchor, spread = (tensor.numpy() for tensor in encode(history))
        outputs = np.broadcast_arrays((future - anchor) / network.move, spread / network.move)
        return [features, *(part.swapaxes(1, 2).reshape(len(features), -1) for part in outputs)]

    centre, error = fit(lambda *window: tuple(encoded(*window)[:2]))

    def sizes(history: np.ndarray, future: np.ndarray) -> Rows:
        features, moves, spread = encoded(history, future)
        size = (
            np.abs(features @ centre[:-1] + centre[-1] - moves) + LEAST_ERROR_SHARE * error**0.5 + LEAST_ERROR
        ) / spread
        return features, size + np.log(-np.expm1(-size))  # what softplus turns into `size`

    side, _ = fit(sizes)
    weights = np.concatenate([centre, np.zeros_like(centre), side, side], axis=1)
    network.head.kernel.assign(weights[:-1])
    network.head.bias.assign(weights[-1])
