"""The cuDNN route, on whichever backend KERAS_BACKEND names. With no GPU, a dense loop stands in for the kernel."""

import itertools

import keras
import numpy as np
import pytest
from keras import ops
from keras.src import backend
from references import CASES, assert_close, random_batch, random_state, randomised, scan

from recurra import layers
from recurra.layers.engine.devices import is_on_gpu

X, MASK = random_batch()
TOLERANCE = 5e-3 if is_on_gpu() else 1e-4  # a GPU multiplies in TensorFloat-32
needs_gpu = pytest.mark.skipif(not is_on_gpu(), reason="needs a GPU")


def lstm_step(x, recurrent, bias, h, c):
    i, f, g, o = ops.split(x + recurrent + bias, 4, axis=1)
    c = ops.sigmoid(f) * c + ops.sigmoid(i) * ops.tanh(g)
    return [ops.sigmoid(o) * ops.tanh(c), c]


def gru_step(x, recurrent, bias, h):
    (x_z, x_r, x_g) = ops.split(x + bias[0], 3, 1)
    (h_z, h_r, h_g) = ops.split(recurrent + bias[1], 3, 1)
    z = ops.sigmoid(x_z + h_z)
    return [z * h + (1 - z) * ops.tanh(x_g + ops.sigmoid(x_r + h_r) * h_g)]


def dense_kernel(step):
    def run(inputs, *state, mask, kernel, recurrent_kernel, bias, **_):
        assert mask is None
        outputs = []
        for x in ops.unstack(inputs, axis=1):
            state = step(x @ kernel, state[0] @ recurrent_kernel, bias, *state)
            outputs.append(state[0])
        return state[0], ops.stack(outputs, axis=1), state

    return run


@pytest.fixture
def kernels(monkeypatch):
    if not is_on_gpu():
        monkeypatch.setattr(backend.rnn, "lstm", dense_kernel(lstm_step))
        monkeypatch.setattr(backend.rnn, "gru", dense_kernel(gru_step))


@pytest.mark.parametrize("name", ["lstm", "gru"])
@pytest.mark.parametrize("mask", [None, MASK], ids=["dense", "masked"])
def test_any_padding_gives_numpys_values(kernels, name, mask):
    layer_class, _, reference = CASES[name]
    x = X if mask is None else np.where(mask[..., None], X, np.nan)
    for reverse, sequences, state_too in itertools.product([False, True], repeat=3):
        options = {"go_backwards": reverse, "return_sequences": sequences, "return_state": state_too}
        layer = randomised(layer_class(4, use_cudnn=True, **options), X.shape)
        state = random_state(layer.cell, len(X))
        live = np.ones_like(MASK) if mask is None else mask
        outputs, last, last_state = scan(reference, layer.get_weights(), X, live, state, reverse=reverse)
        expected = [outputs[:, :: -1 if reverse else 1] if sequences else last, *last_state * state_too]
        assert_close(layer(x, initial_state=state, mask=mask), expected, TOLERANCE)


def changed_weights(layer, x):
    """One step of plain gradient descent shows the gradient on any backend."""
    inputs = keras.Input(X.shape[1:])
    keras.utils.set_random_seed(0)
    projected = keras.layers.Dense(3, use_bias=False)(inputs)
    outputs = keras.tree.flatten(randomised(layer, X.shape)(keras.layers.Masking()(projected)))
    model = keras.Model(
        inputs, ops.concatenate([ops.reshape(y, (-1, np.prod(y.shape[1:]))) for y in outputs], 1)
    )
    model.compile(keras.optimizers.SGD(1.0), "mse")
    before = model.get_weights()
    model.train_on_batch(x, np.ones((len(x), model.output.shape[1])))
    return [new - old for old, new in zip(before, model.get_weights(), strict=True)]


@pytest.mark.parametrize("layer_class", [layers.LSTM, layers.GRU])
def test_gradients_are_the_plain_scans(kernels, layer_class):
    def both_ways(use_cudnn):
        return layers.Bidirectional(
            layer_class(4, return_sequences=True, return_state=True, use_cudnn=use_cudnn)
        )

    x = np.where(MASK[..., None], X, 0)
    assert_close(*(changed_weights(both_ways(use), x) for use in (True, False)), TOLERANCE)


@pytest.mark.parametrize(
    "layer",
    [
        lambda: layers.JANET(4, use_cudnn=True),
        lambda: layers.PeepholeLSTM(4, use_cudnn=True),
        lambda: layers.LSTM(4, "relu", use_cudnn=True),
        lambda: layers.LSTM(4, forget_gate="coupled", use_cudnn=True),
        lambda: layers.LSTM(4, recurrent_dropout=0.1, use_cudnn=True),
        lambda: layers.LSTM(4, unroll=True, use_cudnn=True),
        lambda: layers.GRU(4, use_bias=False, use_cudnn=True),
        lambda: layers.GRU(4, reset_after=False, use_cudnn=True),
    ],
)
def test_insisting_on_cudnn_fails_where_it_would_compute_something_else(kernels, layer):
    with pytest.raises(ValueError, match="use_cudnn=True"):
        layer()(X)


@needs_gpu
@pytest.mark.parametrize("name", CASES)
def test_every_cell_gives_numpys_values_on_a_gpu(name):
    layer_class, options, reference = CASES[name]
    layer = randomised(layer_class(4, return_sequences=True, return_state=True, **options), X.shape)
    state = layer.get_initial_state(len(X))
    first = [ops.convert_to_numpy(part) for part in state]
    outputs, _, last_state = scan(reference, layer.get_weights(), X, MASK, first)
    assert_close(layer(X, mask=MASK), [outputs, *last_state], 10 * TOLERANCE)


@needs_gpu
@pytest.mark.parametrize("layer_class", [layers.LSTM, layers.GRU])
@pytest.mark.parametrize("dtype", ["mixed_float16", "mixed_bfloat16", "float64"])
def test_other_dtypes_on_a_gpu(layer_class, dtype):
    if dtype == "float64" and keras.backend.backend() == "jax":
        pytest.skip("JAX has no float64 by default")
    x = np.where(MASK[..., None], X, 0)
    options = {"return_sequences": True, "return_state": True}
    exact = changed_weights(layer_class(4, use_cudnn=False, **options), x)
    assert_close(changed_weights(layer_class(4, dtype=dtype, **options), x), exact, 0.03)


@needs_gpu
def test_a_stateful_layer_trains_and_goes_on_from_its_last_batch_on_a_gpu():
    whole, in_parts = (randomised(layers.LSTM(4, stateful=stateful), X.shape) for stateful in (False, True))
    in_parts(X[:, :3], mask=MASK[:, :3])
    has_later_steps = MASK[:, 3:].any(axis=1)
    outputs = in_parts(X[:, 3:], mask=MASK[:, 3:]), whole(X, mask=MASK)
    assert_close(*(ops.convert_to_numpy(y)[has_later_steps] for y in outputs), TOLERANCE)

    model = keras.Sequential([keras.Input(batch_shape=X.shape), in_parts])
    model.compile(keras.optimizers.Adam(0.05), "mse")
    losses = model.fit(X, np.zeros((len(X), 4)), batch_size=len(X), epochs=10, verbose=0).history["loss"]
    assert losses[-1] < losses[0] / 2
