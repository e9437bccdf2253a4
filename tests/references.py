"""Each cell's equations in NumPy, written from the papers: step(weights, x, state) -> (output, state).

`weights` is the list that `get_weights` gives, so the order of the weights is checked too.
"""

from functools import partial

import numpy as np
from scipy.special import expit as sigmoid

from recurra import layers


def janet(weights, x, state):
    w, u, b = weights
    f, g = np.split(x @ w + state[0] @ u + b, 2, -1)
    h = sigmoid(f) * state[0] + (1 - sigmoid(f - 1)) * np.tanh(g)
    return h, [h]


def indrnn(weights, x, state):
    w, u, b = weights
    h = np.maximum(x @ w + u * state[0] + b, 0)
    return h, [h]


def lstm_gates(z, forget_gate):
    """i, f, g and o. An infinite f never forgets, and sigmoid(-f) is 1 - sigmoid(f)."""
    if forget_gate == "separate":
        return np.split(z, 4, -1)
    first, g, o = np.split(z, 3, -1)
    return (-first, first, g, o) if forget_gate == "coupled" else (first, np.inf, g, o)


def lstm(weights, x, state, forget_gate="separate"):
    w, u, b, *peepholes = weights
    if peepholes and forget_gate == "coupled":
        peepholes = [-peepholes[0], *peepholes]
    p_i, p_f, p_o = peepholes or (0, 0, 0)
    h, c = state
    i, f, g, o = lstm_gates(x @ w + h @ u + b, forget_gate)
    c = sigmoid(f + p_f * c) * c + sigmoid(i + p_i * c) * np.tanh(g)
    h = sigmoid(o + p_o * c) * np.tanh(c)
    return h, [h, c]


def layer_norm_lstm(weights, x, state, forget_gate="separate"):
    def norm(v, gamma, beta):
        return (v - v.mean(-1, keepdims=True)) / np.sqrt(v.var(-1, keepdims=True) + 1e-3) * gamma + beta

    w, u, b, *n = weights
    i, f, g, o = lstm_gates(norm(x @ w, *n[0:2]) + norm(state[0] @ u, *n[2:4]) + b, forget_gate)
    c = norm(sigmoid(f) * state[1] + sigmoid(i) * np.tanh(g), *n[4:6])
    h = sigmoid(o) * np.tanh(c)
    return h, [h, c]


def gru(weights, x, state):
    w, u, b = weights
    (h,) = state
    (x_z, x_r, x_g) = np.split(x @ w + b[0], 3, -1)
    (h_z, h_r, h_g) = np.split(h @ u + b[1], 3, -1)
    z = sigmoid(x_z + h_z)
    h = z * h + (1 - z) * np.tanh(x_g + sigmoid(x_r + h_r) * h_g)
    return h, [h]


def gru_reset_before(weights, x, state):
    w, u, b = weights
    (h,) = state
    (x_z, x_r, x_g) = np.split(x @ w + b, 3, -1)
    (u_z, u_r, u_g) = np.split(u, 3, -1)
    z = sigmoid(x_z + h @ u_z)
    h = z * h + (1 - z) * np.tanh(x_g + (sigmoid(x_r + h @ u_r) * h) @ u_g)
    return h, [h]


def mgu(weights, x, state):
    (w_z, w_g), (u_z, u_g), (b_z, b_g) = (np.split(w, 2, -1) for w in weights)
    (h,) = state
    z = sigmoid(x @ w_z + h @ u_z + b_z)
    h = (1 - z) * h + z * np.tanh(x @ w_g + (z * h) @ u_g + b_g)
    return h, [h]


def min_gru(weights, x, state):
    z, g = np.split(x @ weights[0] + weights[1], 2, -1)
    h = (1 - sigmoid(z)) * state[0] + sigmoid(z) * g
    return h, [h]


def elman(weights, x, state, update=lambda h, z: np.tanh(z)):
    w, u, b = weights
    h = update(state[0], x @ w + state[0] @ u + b)
    return h, [h]


def leaky(weights, x, state, rate=None):
    rate = rate or sigmoid(weights[3])
    return elman(weights[:3], x, state, lambda h, z: (1 - rate) * h + rate * np.tanh(z))


def clockwork(weights, x, state):
    """Four units, with periods 1, 1, 3 and 3."""
    w, u, b = weights
    h, wait = state
    u = np.array(u)
    u[:2, 2:] = 0
    h = np.where(wait < 0.5, np.tanh(x @ w + h @ u + b), h)
    return h, [h, np.where(wait < 0.5, [0, 0, 2, 2], wait - 1)]


def skip(weights, x, state, lags):
    w, u, b = weights
    past = np.split(state[0], max(lags), -1)
    h = np.tanh(
        x @ w + b + sum(past[k - 1] @ u_k for k, u_k in zip(lags, np.split(u, len(lags)), strict=True))
    )
    return h, [np.hstack([h, *past[:-1]])]


def three_taps(w, x, pending):
    (w_0, w_1, w_2) = np.split(w, 3, -1)
    (next_step, step_after) = np.split(pending, 2, -1)
    return x @ w_0 + next_step, np.hstack([x @ w_1 + step_after, x @ w_2])


def tdnn(weights, x, state):
    total, pending = three_taps(weights[0], x, state[0])
    return np.tanh(total + weights[1]), [pending]


def narx(weights, x, state):
    w, u, v, b, c = weights
    total, pending = three_taps(w, x, state[1])
    y = np.tanh(total + state[0] @ u + b) @ v + c
    return y, [np.hstack([y, state[0]])[:, : len(u)], pending]


def jordan(weights, x, state):
    w, u, v, b, c = weights
    y = np.tanh(x @ w + state[0] @ u + b) @ v + c
    return y, [y]


def forget_gate_case(layer_class, reference, forget_gate):
    return layer_class, {"forget_gate": forget_gate}, partial(reference, forget_gate=forget_gate)


# name: layer class, its options, its reference
CASES = {
    "janet": (layers.JANET, {}, janet),
    "indrnn": (layers.IndRNN, {}, indrnn),
    "lstm": (layers.LSTM, {}, lstm),
    "peephole_lstm": (layers.PeepholeLSTM, {}, lstm),
    "layer_norm_lstm": (layers.LayerNormLSTM, {}, layer_norm_lstm),
    "gru": (layers.GRU, {}, gru),
    "gru_reset_before": (layers.GRU, {"reset_after": False}, gru_reset_before),
    "lstm_no_forget_gate": forget_gate_case(layers.LSTM, lstm, "none"),
    "peephole_lstm_coupled": forget_gate_case(layers.PeepholeLSTM, lstm, "coupled"),
    "layer_norm_lstm_coupled": forget_gate_case(layers.LayerNormLSTM, layer_norm_lstm, "coupled"),
    "mgu": (layers.MGU, {}, mgu),
    "min_gru": (layers.MinGRU, {}, min_gru),
    "simple_rnn": (layers.SimpleRNN, {}, elman),
    "irnn": (layers.IRNN, {"ceiling": 2.0}, partial(elman, update=lambda h, z: np.clip(z, 0, 2))),
    "residual_rnn": (
        layers.ResidualRNN,
        {"ceiling": 1.0},
        partial(elman, update=lambda h, z: np.clip(h + 0.1 * np.tanh(z), -1, 1)),
    ),
    "leaky_rnn": (layers.LeakyRNN, {}, leaky),
    "esn": (layers.ESN, {"leak": 0.3}, partial(leaky, rate=0.3)),
    "clockwork": (layers.Clockwork, {"periods": (1, 3)}, clockwork),
    "skip_rnn": (layers.SkipRNN, {"delay": 3}, partial(skip, lags=(1, 3))),
    "dilated_rnn": (layers.DilatedRNN, {}, partial(skip, lags=(2,))),
    "tdnn": (layers.TDNN, {"taps": 3}, tdnn),
    "narx": (layers.NARX, {"feedback": 2, "hidden_units": 5}, narx),
    "jordan": (layers.Jordan, {"hidden_units": 5}, jordan),
}


def scan(step, weights, x, mask, state, reverse=False, zero_masked=False):
    """One row and one step at a time. Returns outputs in the inputs' order, last outputs, and last states."""
    width = step(weights, x[:1, 0], [s[:1] for s in state])[0].shape[-1]
    outputs = np.zeros((*mask.shape, width))
    last = np.zeros((len(x), width))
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
    mask[0] = True
    mask[1] = np.arange(steps) > 2
    mask[2] = np.arange(steps) < 3
    mask[3] = False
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
