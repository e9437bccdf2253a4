import json

import keras
import numpy as np
import pytest
from exports import assert_core_ops_only
from references import assert_close, elman, random_batch, randomised, scan

from recurra import layers
from recurra.layers.streaming import step_function

X, MASK = random_batch(features=4)


def reference(stack, sequences):
    """A stack of `SimpleRNN`s."""

    def dense(x, dense_layers):
        for w, b in (layer.get_weights() for layer in dense_layers):
            x = np.maximum(x @ w + b, 0)
        return x

    def level(weights, x, last_only):
        runs = [
            scan(elman, weights[i : i + 3], x, MASK, [np.zeros((len(x), 4))], reverse=i > 0)
            for i in range(0, len(weights), 3)
        ]
        return np.concatenate([run[last_only] for run in runs], -1)

    xs = [total := dense(X, stack.way_in)]
    for k in range(3):
        read = np.concatenate(xs, -1) if stack.connection == "dense" else xs[-1]
        x = level(stack.levels[k].get_weights(), read, k == 2 and not sequences)
        x = total = x + total if stack.connection == "residual" and x.shape == total.shape else x
        if stack.normalize:
            gamma, beta = stack.norms[k].get_weights()
            x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * gamma + beta
        xs.append(x)
    return dense(x, stack.way_out) * (MASK[..., None] if sequences else 1)


@pytest.mark.parametrize(
    ("sequences", "options"),
    [
        (True, {}),
        (False, {"input_depth": 2, "output_depth": 1, "dropout": 0.5}),
        (True, {"bidirectional": True, "output_depth": 1}),
        (False, {"bidirectional": True, "connection": "dense", "input_depth": 1}),
        (True, {"connection": "plain", "normalize": False}),
    ],
)
def test_matches_numpy_after_a_config_round_trip(sequences, options):
    first = layers.Stack(layers.SimpleRNN(4, return_sequences=sequences), depth=3, **options)
    config = json.loads(json.dumps(keras.saving.serialize_keras_object(first)))
    stack = randomised(keras.saving.deserialize_keras_object(config), X.shape)
    assert {name: getattr(stack, name) for name in options} == options
    outputs = stack(np.where(MASK[..., None], X, np.nan), mask=MASK)
    assert_close(outputs, reference(stack, sequences), 1e-3)
    assert stack.compute_output_shape(X.shape) == outputs.shape


@pytest.mark.parametrize("sequences", [True, False])
def test_one_way_stacks_stream_save_and_export(sequences, tmp_path):
    levels = [layers.TDNN(4), layers.Clockwork(4), layers.Jordan(4, return_sequences=sequences)]
    embedding = keras.layers.Embedding(5, 4, mask_zero=True)
    model = keras.Sequential([keras.Input((None,), dtype="int32"), embedding, layers.Stack(levels)])
    ids = np.array([[3, 1, 0, 4, 2], [0, 2, 2, 1, 3]], "int32")
    step = step_function(model)
    state = np.zeros((2, step.state_size))
    for t in range(5):
        output, state = step(ids[:, t], state)
    unpadded = model(ids[ids > 0].reshape(2, 4))
    assert_close(output, unpadded[:, -1] if sequences else unpadded)
    if sequences:
        model.save(tmp_path / "model.keras")
        assert_close(keras.saving.load_model(tmp_path / "model.keras")(ids), model(ids))
    else:
        model.export(tmp_path / "1", verbose=False)
        assert_core_ops_only(tmp_path / "1")


def test_twelve_levels_of_indrnn_train():
    keras.utils.set_random_seed(0)
    x = np.random.default_rng(0).normal(size=(32, 20, 1)).astype("float32")
    y = np.cumsum(x, axis=1)
    stack = layers.Stack(layers.IndRNN(16, return_sequences=True), depth=12, input_depth=1)
    model = keras.Sequential([keras.Input((20, 1)), stack, keras.layers.Dense(1)])
    model.compile(keras.optimizers.Adam(0.01), "mse")
    for _ in range(120):
        model.train_on_batch(x, y)
    assert np.mean((model(x) - y) ** 2) < 0.1 * y.var()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"layers": keras.layers.LSTM(4)}, "recurra.layers"),
        ({"layers": layers.LSTM(4), "depth": 0}, "one or more"),
        ({"layers": layers.LSTM(4, return_state=True)}, "return_state"),
        ({"layers": layers.LSTM(4), "connection": "highway"}, "connection"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        layers.Stack(**arguments)
