"""Runs on whichever backend KERAS_BACKEND names."""

import keras
import numpy as np
import pytest
from references import CASES, assert_close, random_batch, random_state, randomised, scan

from recurra import layers

X, MASK = random_batch()


@pytest.mark.parametrize("name", ["janet", "indrnn", "peephole_lstm"])
def test_matches_numpy_and_learns(name):
    layer_class, options, reference = CASES[name]
    layer = randomised(
        layer_class(4, return_sequences=True, return_state=True, go_backwards=True, **options), X.shape
    )
    state = random_state(layer.cell, len(X))
    outputs, _, last_state = scan(reference, layer.get_weights(), X, MASK, state, reverse=True)
    assert_close(layer(X, initial_state=state, mask=MASK), [outputs[:, ::-1], *last_state])

    keras.utils.set_random_seed(0)
    recurrent = layers.Bidirectional(layer_class(8, recurrent_dropout=0.1, **options))
    model = keras.Sequential([keras.layers.Masking(), recurrent, keras.layers.Dense(1)])
    model.compile(keras.optimizers.Adam(0.03), "mse")
    x = np.where(MASK[..., None], X, 0)
    losses = model.fit(x, x[:, :, 0].sum(axis=1), epochs=25, verbose=0).history["loss"]
    assert losses[-1] < losses[0] / 2
