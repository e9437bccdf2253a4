"""One contract for every cell."""

import json
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
from recurra import layers
from references import CASES, assert_close, random_batch, random_state, randomised, scan

X, MASK = random_batch()
UNITS = 4
every_cell = pytest.mark.parametrize("name", CASES)


def make(name, **flags):
    layer_class, options, _ = CASES[name]
    return randomised(layer_class(UNITS, **options, **flags), X.shape)


def test_every_exported_layer_has_a_reference():
    exported = {c for c in vars(layers).values() if isinstance(c, type) and hasattr(c, "cell_class")}
    assert exported == {layer_class for layer_class, _, _ in CASES.values()}


@every_cell
def test_engine_matches_numpy_and_autodiff_of_stock_keras(name):
    layer = make(name, return_sequences=True, return_state=True)
    stock = keras.layers.RNN(layer.cell, return_sequences=True, return_state=True)
    x, state = tf.constant(X), [tf.constant(s) for s in random_state(layer.cell, len(X))]

    def run(runner, training):
        with tf.GradientTape() as tape:
            tape.watch([x, state])
            results = list(runner(x, initial_state=state, mask=tf.constant(MASK), training=training))
            loss = sum(tf.reduce_sum(tf.sin(r)) for r in results)
        return results, tape.gradient(
            loss, [x, *state, *layer.trainable_weights], unconnected_gradients="zero"
        )

    outputs, _, last_state = scan(CASES[name][2], layer.get_weights(), X, MASK, [s.numpy() for s in state])
    results, gradients = run(stock, False)
    assert_close(results, [outputs, *last_state])
    for training in (True, False):
        assert_close(run(layer, training), (results, gradients), 2e-3)


@every_cell
def test_config_round_trip(name):
    layer = make(name, dropout=0.25, kernel_regularizer="l2", go_backwards=True)
    config = json.loads(json.dumps(keras.saving.serialize_keras_object(layer)))
    assert keras.saving.deserialize_keras_object(config).get_config() == layer.get_config()


def test_saved_models_load_in_a_new_process(tmp_path):
    inputs = keras.Input(X.shape[1:])
    both_ways = layers.Bidirectional(layers.Recurrent(layers.JANETCell(UNITS)))
    runners = [*map(make, CASES), both_ways, keras.layers.RNN(layers.IndRNNCell(UNITS))]
    model = keras.Model(inputs, keras.ops.concatenate([runner(inputs) for runner in runners], -1))
    model.save(tmp_path / "model.keras")
    np.save(tmp_path / "x.npy", X)
    script = "import keras, numpy as n, recurra.layers; n.save('y', keras.saving.load_model('model.keras')(n.load('x.npy')))"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, capture_output=True)
    assert_close(np.load(tmp_path / "y.npy"), model(X))


@pytest.mark.parametrize("name", ["LSTM", "GRU"])
def test_weights_and_config_are_interchangeable_with_keras(name):
    stock = randomised(getattr(keras.layers, name)(UNITS, return_sequences=True, go_backwards=True), X.shape)
    ours = getattr(layers, name).from_config(stock.get_config())
    ours.build(X.shape)
    ours.set_weights(stock.get_weights())
    assert [w.name for w in ours.weights] == [w.name for w in stock.weights]
    assert_close(ours(X, mask=MASK), stock(X, mask=MASK))


def test_forget_biases():
    janet, lstm = layers.JANET(200), layers.LSTM(3)
    janet.build((None, 1000, 1))
    lstm.build((None, 1000, 1))
    spans = np.exp(janet.cell.bias.numpy()[:200])
    assert 1 <= spans.min() < 100 and 900 < spans.max() <= 999
    assert lstm.cell.bias.numpy().tolist() == [0] * 3 + [1] * 3 + [0] * 6


@pytest.mark.parametrize(("steps", "bound"), [(10, 2**0.1), (None, 1)])
def test_indrnn_stays_within_its_bound(steps, bound):
    layer = layers.IndRNN(2)
    layer.build((None, steps, 1))
    keras.optimizers.SGD(1.0).apply([tf.constant([9.0, -9.0])], [layer.cell.recurrent_kernel])
    assert_close(layer.cell.recurrent_kernel, np.array([-bound, bound]))
