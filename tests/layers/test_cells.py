"""One contract for every cell."""

import json
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from references import CASES, assert_close, jordan, random_batch, random_state, randomised, scan

from recurra import layers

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
def test_engine_matches_numpy_and_autodiff_of_stock_keras(name, caplog):
    layer = make(name, return_sequences=True, return_state=True)
    stock = keras.layers.RNN(layer.cell, return_sequences=True, return_state=True)
    x = tf.constant(X)
    state = [tf.constant(s) for s in random_state(layer.cell, len(X))]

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
    assert_close(run(layer, True), (results, gradients), 2e-3)
    assert not caplog.messages  # a slower route is logged

    def inference():
        return list(layer(x, initial_state=state, mask=tf.constant(MASK)))

    for route in (inference, tf.function(inference, autograph=False)):
        assert_close(route(), results)


@every_cell
def test_config_round_trip(name):
    layer = make(name, dropout=0.25, kernel_regularizer=None if name == "esn" else "l2", go_backwards=True)
    config = json.loads(json.dumps(keras.saving.serialize_keras_object(layer)))
    assert keras.saving.deserialize_keras_object(config).get_config() == layer.get_config()


def test_saved_models_load_in_a_new_process(tmp_path):
    inputs = keras.Input(X.shape[1:])
    both_ways = layers.Bidirectional(layers.Recurrent(layers.JANETCell(UNITS)))
    runners = [*map(make, CASES), both_ways, keras.layers.RNN(layers.IndRNNCell(UNITS))]
    model = keras.Model(inputs, keras.ops.concatenate([runner(inputs) for runner in runners], -1))
    model.save(tmp_path / "model.keras")
    np.save(tmp_path / "x.npy", X)
    script = "import keras, numpy as n, recurra.layers\n"
    script += "n.save('y', keras.saving.load_model('model.keras')(n.load('x.npy')))"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, capture_output=True)
    assert_close(np.load(tmp_path / "y.npy"), model(X))


@pytest.mark.parametrize("name", ["LSTM", "GRU", "SimpleRNN"])
def test_weights_and_config_are_interchangeable_with_keras(name):
    stock = randomised(getattr(keras.layers, name)(UNITS, return_sequences=True, go_backwards=True), X.shape)
    ours = getattr(layers, name).from_config(stock.get_config())
    ours.build(X.shape)
    ours.set_weights(stock.get_weights())
    assert [w.name for w in ours.weights] == [w.name for w in stock.weights]
    assert_close(ours(X, mask=MASK), stock(X, mask=MASK))


def test_forget_biases():
    janet = layers.JANET(200)
    lstm = layers.LSTM(3)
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


def test_forget_biases_of_the_variants():
    def bias(layer):
        layer.build((None, None, 1))
        return layer.cell.bias.numpy()

    assert bias(layers.LSTM(1, forget_gate="coupled")).tolist() == [1, 0, 0]
    assert bias(layers.LSTM(1, forget_gate="none")).tolist() == [0, 0, 0]
    for layer_class in (layers.MGU, layers.MinGRU):
        assert bias(layer_class(1)).tolist() == [-1, 0]
        assert 900 < np.exp(-bias(layer_class(200, chrono_steps=1000))).max() <= 999


@pytest.mark.parametrize("layer_class", dict.fromkeys(c for c, _, _ in CASES.values()))
def test_defaults_suit_the_apps(layer_class):
    """Named after its file, `units` wide both ways, blind to padding, and tame on a long sequence."""
    assert (
        Path(sys.modules[layer_class.__module__].__file__).stem.replace("_", "")
        == layer_class.__name__.lower()
    )
    keras.utils.set_random_seed(0)
    layer = layers.Bidirectional(layer_class(5, return_sequences=True))
    outputs = layer(X, mask=MASK).numpy()
    assert outputs.shape == (*MASK.shape, 10)
    assert_close(outputs[4, MASK[4]], layer(X[4:5, MASK[4]])[0])

    @tf.function
    def run(x):
        outputs = layer.forward_layer(x)
        return outputs, tf.gradients(outputs[:, -1], x)[0]

    outputs, gradient = run(random_batch(4, 1000)[0])
    assert np.abs(outputs).max() < 100 and np.abs(gradient).max() < 1000


def test_tdnn_is_a_causal_convolution():
    tdnn = make("tdnn", return_sequences=True)
    convolution = keras.layers.Conv1D(UNITS, 3, padding="causal")
    kernel, bias = tdnn.get_weights()
    convolution.build(X.shape)
    convolution.set_weights([np.stack(np.split(kernel, 3, -1)[::-1]), bias])
    assert_close(tdnn(X), np.tanh(convolution(X)))


@pytest.mark.parametrize(
    ("layer", "reached"),
    [
        (layers.DilatedRNN(2, delay=3), [0, 3, 6]),
        (layers.TDNN(2, taps=3), [4, 5, 6]),
        (layers.Clockwork(2, periods=[4]), [0, 4]),
    ],
)
def test_which_steps_reach_the_last_output(layer, reached):
    x = tf.constant(X)
    with tf.GradientTape() as tape:
        tape.watch(x)
        output = layer(x)
    assert np.flatnonzero(np.any(tape.gradient(output, x), axis=(0, 2))).tolist() == reached


def test_teacher_forcing_feeds_back_the_truth_where_there_is_one():
    truth = np.random.default_rng(3).normal(size=(*MASK.shape, UNITS)).astype("float32")
    truth[:, 3:] = np.nan
    inputs = np.concatenate([X, truth], -1)
    layer = randomised(layers.Jordan(UNITS, teacher_forcing=True, return_sequences=True), inputs.shape)
    y = np.zeros((len(X), UNITS))
    expected = []
    for t in range(X.shape[1]):
        expected.append(jordan(layer.get_weights(), X[:, t], [y])[0])
        y = truth[:, t] if t < 3 else expected[-1]
    gradients = []
    for training in (False, True):
        with tf.GradientTape() as tape:
            outputs = layer(inputs, training=training)
        assert_close(outputs, np.stack(expected, axis=1))
        gradients.append(tape.gradient(outputs, layer.trainable_weights))
    assert all(np.isfinite(g).all() for g in gradients[0])
    assert_close(*gradients, 1e-3)


def test_a_fixed_leak_is_kept():
    layer = layers.LeakyRNN(UNITS, leak=0.2, learn_leak=False)
    layer.build(X.shape)
    assert [w.name for w in layer.non_trainable_weights] == ["leak_logit"]
    assert_close(layer.cell.step_weights()["leak"], np.full(UNITS, 0.2))


@pytest.mark.parametrize(
    ("layer_class", "option", "value"),
    [
        (layers.LSTM, "forget_gate", False),
        (layers.SkipRNN, "delay", 0),
        (layers.TDNN, "taps", 1),
        (layers.NARX, "feedback", 0),
        (layers.Clockwork, "periods", ()),
        (layers.LeakyRNN, "leak", 1),
        (layers.ESN, "leak", 0),
        (layers.ESN, "sparsity", 1),
    ],
)
def test_bad_options_are_named(layer_class, option, value):
    with pytest.raises(ValueError, match=f"Expected `{option}`"):
        layer_class(UNITS, **{option: value})(X)
