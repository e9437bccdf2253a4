"""The learning rules against backpropagation through stock Keras."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from references import CASES, assert_close, randomised

from recurra import layers

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(2, 6, 3)).astype("float32")
Y = RANDOM.normal(size=(2, 6, 2)).astype("float32")
Y[1, 2, 0] = np.nan


def network(name, **extra):
    layer_class, options, _ = CASES[name]
    cell = randomised(layer_class(4, **options, **extra), X.shape).cell
    return cell, randomised(keras.layers.Dense(2), (None, 4))


def backpropagate(cell, readout, steps, state=None):
    """Returns predictions, the last state, and the weights after a gradient step of size 1."""
    stock = keras.layers.RNN(cell, return_sequences=True, return_state=True)
    weights = [*cell.trainable_weights, *readout.trainable_weights]
    y = Y[:, steps]
    with tf.GradientTape() as tape:
        outputs, *state = stock(X[:, steps], initial_state=state)
        predictions = readout(outputs)
        errors = (predictions - np.nan_to_num(y)) * ~np.isnan(y).any(-1, keepdims=True)
        loss = tf.reduce_mean(errors**2) + sum(cell.losses)
    return predictions, state, [w - g for w, g in zip(weights, tape.gradient(loss, weights), strict=True)]


@pytest.mark.parametrize("name", ["peephole_lstm", "clockwork", "narx", "esn"])
def test_rtrl_gradient_equals_backpropagation(name):
    cell, readout = network(name, kernel_regularizer=None if name == "esn" else "l2")
    predictions, _, expected = backpropagate(cell, readout, slice(None))
    # This optimizer holds the weights still, and then applies the six steps' mean gradient.
    learner = layers.RTRL(cell, readout, keras.optimizers.SGD(1.0, gradient_accumulation_steps=6))
    first = learner.learn(X[:, :2], Y[:, :2])
    assert_close(learner.predict(X[:, 2:]), predictions[:, 2:])
    assert_close(np.hstack([first, learner.learn(X[:, 2:], Y[:, 2:])]), predictions)
    assert_close([*cell.trainable_weights, *readout.trainable_weights], expected)

    learner.reset_state()
    _, _, expected = backpropagate(cell, readout, slice(None))
    learner.learn(X, Y)
    assert_close([*cell.trainable_weights, *readout.trainable_weights], expected)


@pytest.mark.parametrize("cuts", [[], [1, 2, 4]])
def test_truncation_carries_the_state_and_not_the_gradient(cuts):
    cell, readout = network("lstm")
    state = None
    expected = []
    for window in (slice(0, 3), slice(3, 6)):
        predictions, state, weights = backpropagate(cell, readout, window, state)
        expected.append(predictions)
        for variable, value in zip([*cell.weights, *readout.weights], weights, strict=True):
            variable.assign(value)
    expected = np.hstack(expected)

    cell, readout = network("lstm")
    learner = layers.TruncatedBPTT(
        cell, readout, keras.optimizers.SGD(1.0), keras.losses.MeanSquaredError(), 3
    )
    for steps in np.split(np.arange(6), cuts):
        assert_close(learner.predict(X[:, steps[:1]]), expected[:, steps[:1]])
        assert_close(learner.learn(X[:, steps], Y[:, steps]), expected[:, steps])
    assert_close([*cell.weights, *readout.weights], weights)


def test_bad_steps_are_refused_before_they_reach_the_weights():
    learner = layers.TruncatedBPTT(*network("simple_rnn"))
    learner.predict(X)
    for x, y, message in [
        (X[0], Y[0], r"shape \(2, steps, 3\)"),
        (X[:1], Y[:1], r"shape \(2, steps, 3\)"),
        (X, Y[:, :2], "targets of shape"),
        (X * np.nan, Y, "finite"),
    ]:
        with pytest.raises(ValueError, match=message):
            learner.learn(x, y)
