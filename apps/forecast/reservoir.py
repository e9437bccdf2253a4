"""`--cell esn`: the network keeps its random weights, and its head is fitted in closed form."""

import numpy as np
import tensorflow as tf
from recurra.apps.forecast.linear import MOST_DEV_SEQUENCES, Rows, dev_rows, ridge, training_rows
from recurra.apps.forecast.network import Network
from recurra.apps.forecast.windows import Windows

MOST_SEQUENCES = 20_000


def fit_readout(network: Network, train: Windows, dev: Windows) -> None:
    """One ridge regression for the forecast, and a second for the size of its errors."""
    spec = tf.TensorSpec([None, train.layout.lookback, len(train.layout.columns)])
    encode = tf.function(network.encode, input_signature=[spec], autograph=False)

    def rows(history: np.ndarray, future: np.ndarray) -> Rows:
        features, anchor, scale = (tensor.numpy() for tensor in encode(history))
        return features, ((future - anchor) / scale).swapaxes(1, 2).reshape(len(features), -1)

    fitted = list(training_rows(train, train.sample(MOST_SEQUENCES // network.groups, fullest=True), rows))
    held_out = dev_rows(dev, dev.sample(MOST_DEV_SEQUENCES // network.groups), rows)
    centre, error = ridge(fitted, held_out)

    def sizes(x: np.ndarray, y: np.ndarray) -> Rows:
        size = np.abs(x @ centre[:-1] + centre[-1] - y) + 0.1 * error**0.5 + 1e-6
        return x, size + np.log(-np.expm1(-size))  # what softplus turns into `size`

    spread, _ = ridge((sizes(*part) for part in fitted), sizes(*held_out))
    weights = np.concatenate([centre, np.zeros_like(centre), spread, spread], axis=1)
    network.head.kernel.assign(weights[:-1])
    network.head.bias.assign(weights[-1])
