"""The adding problem and the copy task, for `learning.py`. Every batch is fresh, so nothing is memorised."""

import keras
import numpy as np
import tensorflow as tf
from keras.optimizers.schedules import CosineDecay

from recurra import layers

BATCH = 32
RATE = 0.01
SCORE_EVERY = 100
TARGET = 0.01
ADDING_STEPS = 1000
COPY_DELAY = 100
COPY_LENGTH = 5
COPY_SYMBOLS = 8


def adding_batch(random, rows):
    """The target is the sum of two marked numbers, one in each half. Always answering 1 scores 1/6."""
    x = np.zeros((rows, ADDING_STEPS, 2), "float32")
    x[..., 0] = random.random((rows, ADDING_STEPS))
    for start in (0, ADDING_STEPS // 2):
        x[np.arange(rows), start + random.integers(ADDING_STEPS // 2, size=rows), 1] = 1
    return x, x.prod(axis=-1).sum(axis=-1, keepdims=True)


def copy_batch(random, rows):
    """Symbols, blanks, a cue, and then the symbols are due again in order."""
    symbols = random.integers(COPY_SYMBOLS, size=(rows, COPY_LENGTH))
    ids = np.full((rows, COPY_DELAY + 2 * COPY_LENGTH), COPY_SYMBOLS)
    ids[:, :COPY_LENGTH] = symbols
    ids[:, -COPY_LENGTH - 1] = COPY_SYMBOLS + 1
    return np.eye(COPY_SYMBOLS + 2, dtype="float32")[ids], symbols


def adding_models():
    """Each model is a list of (layer, learning rate)."""
    # As in IndRNN's paper, a second layer starts with long memories only. A change in its recurrent weights
    # or biases compounds over every step, so it learns slowly.
    lasting = layers.IndRNN(
        32,
        recurrent_initializer=keras.initializers.RandomUniform(0.5 ** (1 / ADDING_STEPS), 1),
        kernel_initializer=keras.initializers.RandomNormal(stddev=0.001),
    )
    return {
        "IndRNN": [(layers.IndRNN(32, return_sequences=True), RATE), (lasting, RATE / 100)],
        "JANET": [(layers.JANET(32), RATE)],
        "SimpleRNN": [(layers.SimpleRNN(32), RATE / 10)],
    }


def copy_models():
    return {
        "JANET": [(layers.JANET(64, return_sequences=True), RATE)],
        "LSTM, chrono": [(layers.LSTM(64, return_sequences=True, chrono_steps=COPY_DELAY * 3 // 2), RATE)],
        "LSTM": [(layers.LSTM(64, return_sequences=True), RATE)],
        "SimpleRNN": [(layers.SimpleRNN(64, return_sequences=True), RATE / 10)],
    }


def train(parts, batch, loss, error, most_updates):
    """The error on 512 held-out sequences every `SCORE_EVERY` updates, until it meets `TARGET`."""
    random = np.random.default_rng(0)
    x, y = batch(np.random.default_rng(1), 512)
    model = keras.Sequential([keras.Input(x.shape[1:]), *(layer for layer, _ in parts)])
    groups = [
        (layer.trainable_weights, keras.optimizers.Adam(CosineDecay(rate, most_updates)))
        for layer, rate in parts
        if layer.trainable_weights
    ]

    @tf.function
    def update(x, y):
        with tf.GradientTape() as tape:
            value = loss(y, model(x, training=True))
        gradients = iter(tf.clip_by_global_norm(tape.gradient(value, model.trainable_weights), 1.0)[0])
        for weights, optimizer in groups:
            optimizer.apply([next(gradients) for _ in weights], weights)

    predict = tf.function(model)
    errors = []
    while len(errors) * SCORE_EVERY < most_updates and not (errors and errors[-1] < TARGET):
        for _ in range(SCORE_EVERY):
            update(*batch(random, BATCH))
        errors.append(float(error(y, predict(x).numpy())))
    return errors


def adding(name):
    keras.utils.set_random_seed(0)
    parts = [*adding_models()[name], (keras.layers.Dense(1), RATE)]
    loss = keras.losses.MeanSquaredError()
    return train(parts, adding_batch, loss, loss, 2000)


def copy(name):
    keras.utils.set_random_seed(0)
    recall = keras.layers.Cropping1D((COPY_DELAY + COPY_LENGTH, 0))
    parts = [*copy_models()[name], (recall, 0), (keras.layers.Dense(COPY_SYMBOLS), RATE)]
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    return train(parts, copy_batch, loss, lambda y, logits: np.mean(logits.argmax(axis=-1) != y), 6000)
