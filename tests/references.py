"""Each cell's equations in NumPy, written from the papers: step(weights, x, state) -> (output, state).

`weights` is the list that `get_weights` gives, so the order of the weights is checked too.
"""

import numpy as np
from recurra import layers
from scipy.special import expit as sigmoid


def janet(weights, x, state):
    w, u, b = weights
    f, g = np.split(x @ w + state[0] @ u + b, 2, -1)
    h = sigmoid(f) * state[0] + (1 - sigmoid(f - 1)) * np.tanh(g)
    return h, [h]


def indrnn(weights, x, state):
    w, u, b = weights
    h = np.maximum(x @ w + u * state[0] + b, 0)
    return h, [h]


def lstm(weights, x, state):
    w, u, b, *peepholes = weights
    p_i, p_f, p_o = peepholes or (0, 0, 0)
    h, c = state
    i, f, g, o = np.split(x @ w + h @ u + b, 4, -1)
    c = sigmoid(f + p_f * c) * c + sigmoid(i + p_i * c) * np.tanh(g)
    h = sigmoid(o + p_o * c) * np.tanh(c)
    return h, [h, c]


def layer_norm_lstm(weights, x, state):
    def norm(v, gamma, beta):
        return (v - v.mean(-1, keepdims=True)) / np.sqrt(v.var(-1, keepdims=True) + 1e-3) * gamma + beta

    w, u, b, *n = weights
    i, f, g, o = np.split(norm(x @ w, *n[0:2]) + norm(state[0] @ u, *n[2:4]) + b, 4, -1)
    c = norm(sigmoid(f) * state[1] + sigmoid(i) * np.tanh(g), *n[4:6])
    h = sigmoid(o) * np.tanh(c)
    return h, [h, c]


def gru(weights, x, state):
    w, u, b = weights
    (h,) = state
    (x_z, x_r, x_g), (h_z, h_r, h_g) = np.split(x @ w + b[0], 3, -1), np.split(h @ u + b[1], 3, -1)
    z = sigmoid(x_z + h_z)
    h = z * h + (1 - z) * np.tanh(x_g + sigmoid(x_r + h_r) * h_g)
    return h, [h]


def gru_reset_before(weights, x, state):
    w, u, b = weights
    (h,) = state
    (x_z, x_r, x_g), (u_z, u_r, u_g) = np.split(x @ w + b, 3, -1), np.split(u, 3, -1)
    z = sigmoid(x_z + h @ u_z)
    h = z * h + (1 - z) * np.tanh(x_g + (sigmoid(x_r + h @ u_r) * h) @ u_g)
    return h, [h]


# name: layer class, its options, its reference
CASES = {
    "janet": (layers.JANET, {}, janet),
    "indrnn": (layers.IndRNN, {}, indrnn),
    "lstm": (layers.LSTM, {}, lstm),
    "peephole_lstm": (layers.PeepholeLSTM, {}, lstm),
    "layer_norm_lstm": (layers.LayerNormLSTM, {}, layer_norm_lstm),
    "gru": (layers.GRU, {}, gru),
    "gru_reset_before": (layers.GRU, {"reset_after": False}, gru_reset_before),
}


def scan(step, weights, x, mask, state, reverse=False, zero_masked=False):
    """One row and one step at a time. Returns outputs in the inputs' order, last outputs, and last states."""
    width = step(weights, x[:1, 0], [s[:1] for s in state])[0].shape[-1]
    outputs, last = np.zeros((*mask.shape, width)), np.zeros((len(x), width))
    final = [np.array(s, float) for s in state]
    for row in range(len(x)):
        carried = [s[row : row + 1] for s in state]
        for t in range(x.shape[1])[:: -1 if reverse else 1]:
            if mask[row, t]:
                output, carried = step(weights, x[row : row + 1, t], carried)
                last[row] = output[0]
            outputs[row, t] = last[row] if mask[row, t] or not zero_masked else 0
        for whole, part in zip(final, carried, strict=True):
            whole[row] = part[0]
    return outputs, last, final


def random_batch(rows=9, steps=7, features=3, seed=0):
    """Inputs, and a mask with a full row, left and right padding, holes and an empty row."""
    rng = np.random.default_rng(seed)
    mask = rng.random((rows, steps)) < 0.7
    mask[0], mask[1], mask[2], mask[3] = True, np.arange(steps) > 2, np.arange(steps) < 3, False
    return rng.normal(size=(rows, steps, features)).astype("float32"), mask


def randomised(layer, shape, seed=1):
    """Builds the layer and gives it random weights."""
    rng = np.random.default_rng(seed)
    layer.build(shape)
    layer.set_weights([rng.normal(0, 0.5, w.shape) for w in layer.get_weights()])
    return layer


def random_state(cell, rows, seed=2):
    rng = np.random.default_rng(seed)
    return [rng.normal(size=shape).astype("float32") for shape in cell.state_shapes(rows)]


def assert_close(actual, expected, tolerance=1e-4):
    import keras

    for a, b in zip(keras.tree.flatten(actual), keras.tree.flatten(expected), strict=True):
        a, b = (keras.ops.convert_to_numpy(v) for v in (a, b))
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance)
