"""Logistic regression on an encoder's vector for a whole text. With few labels, it is the strongest part."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf
from scipy.optimize import minimize

from recurra.apps.classify.calibration import likelihood
from recurra.apps.classify.svm import Machines
from recurra.layers.typing import Tensor

PENALTY = 0.05  # on half the squared weights, beside the summed loss
MOST_ITERATIONS = 200


class SummaryModel(keras.layers.Layer):
    """From each text's vector to logits [texts, classes]."""

    def __init__(self, classes: int, width: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.centre = self.add_weight((width,), "zeros", trainable=False, name="centre")
        self.kernel = self.add_weight((width, classes), "zeros", trainable=False, name="kernel")
        self.bias = self.add_weight((classes,), "zeros", trainable=False, name="bias")
        self.built = True

    def features(self, summaries: Tensor) -> Tensor:
        """Centred and of length one, so that one penalty suits any encoder."""
        return tf.math.l2_normalize(summaries - self.centre, axis=1)

    def call(self, summaries: Tensor) -> Tensor:
        return tf.matmul(self.features(summaries), self.kernel) + self.bias

    def assign(self, kernel: np.ndarray, bias: np.ndarray) -> None:
        self.kernel.assign(kernel)
        self.bias.assign(bias)


def fit_logistic(features: np.ndarray, targets: np.ndarray, multi_label: bool) -> Machines:
    """For boolean `targets` [texts, classes]. The biases are penalised too, as a fold may lack a class."""
    inputs = np.pad(features, [(0, 0), (0, 1)], constant_values=1)
    shape = (inputs.shape[1], targets.shape[1])
    if not multi_label:
        known = targets.any(axis=1)
        inputs = inputs[known]
        targets = targets[known]
    wanted = targets.astype("float32")

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        total, probabilities = likelihood(inputs @ flat.reshape(shape).astype("float32"), wanted, multi_label)
        gradient = inputs.T @ (probabilities - wanted)
        return PENALTY * flat @ flat / 2 - total, gradient.ravel() + PENALTY * flat

    start = np.zeros(shape).ravel()
    weights = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": MOST_ITERATIONS}).x
    return weights.reshape(shape)[:-1], weights.reshape(shape)[-1]
