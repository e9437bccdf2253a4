"""The native route gives the values and gradients of the plain scan."""

import dataclasses
import functools

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from keras import ops
from references import assert_close, random_batch, random_state, randomised

from recurra import layers
from recurra.layers.engine import portable
from recurra.layers.engine.native.sequences import scan as sequence_scan
from recurra.layers.engine.native.trees import scan as tree_scan
from recurra.layers.engine.trees import loop as tree_loop


def results(scan, layer, x, mask=None, state=None):
    """The outputs, the last state and every gradient. A job is made once, so dropout is the same for any scan."""
    x = tf.constant(x, layer.compute_dtype)
    state = state and [tf.constant(s) for s in state]
    generator = getattr(layer.cell, "seed_generator", None)
    if generator:
        generator.state.assign([0, 0])
    with tf.GradientTape() as tape:
        tape.watch([x, *(state or [])])
        found = tf.nest.flatten(scan(layer.job(x, state, None if mask is None else tf.constant(mask), True)))
        loss = sum(tf.reduce_sum(tf.sin(tf.cast(part, tf.float32))) for part in found)
    gradients = tape.gradient(
        loss, [x, *(state or []), *(w.value for w in layer.trainable_weights)], unconnected_gradients="zero"
    )
    return [tf.cast(tf.convert_to_tensor(tensor), tf.float32).numpy() for tensor in (*found, *gradients)]


def native(job, threads=1):
    result = sequence_scan.scan(job, threads, with_derivative=True)
    assert result is not None
    return result


def assert_alike(actual, expected, tolerance=2e-5):
    """Relative to each tensor's largest number."""
    for a, b in zip(actual, expected, strict=True):
        scale = np.abs(b[np.isfinite(b)]).max(initial=1)
        np.testing.assert_allclose(a, b, rtol=0, atol=tolerance * scale, strict=True)


@tf.custom_gradient
def spike(x):
    return tf.cast(x > 0, x.dtype), lambda d: d / (1 + x * x)


def half(x):
    return x.shape[1] // 2


# Each takes the weights and two values [batch, units], and gives a third.
MOVES = {
    "product": lambda w, a, b: a * b - 0.3 * a,
    "ratio": lambda w, a, b: a / (2 + ops.square(b)),
    "recur": lambda w, a, b: ops.matmul(a, w["recurrent_kernel"]) + b,
    "transposed": lambda w, a, b: tf.matmul(a, w["recurrent_kernel"], transpose_b=True),
    "changed matrix": lambda w, a, b: ops.matmul(a * b, ops.tanh(w["recurrent_kernel"][::-1])),
    "vector": lambda w, a, b: a * ops.sigmoid(w["bias"]) + b * w["bias"][0],
    "constants": lambda w, a, b: a * np.linspace(0, 1, a.shape[1], dtype="float32"),
    "rotate": lambda w, a, b: ops.concatenate([a[:, half(a) :], b[:, : half(a)]], axis=1),
    "shift": lambda w, a, b: ops.pad(a, [(0, 0), (1, 0)])[:, :-1] + b[:, -1:],
    "centre": lambda w, a, b: a - ops.mean(b, axis=-1, keepdims=True),
    "largest": lambda w, a, b: a * ops.max(b, axis=-1)[:, None],
    "softmax": lambda w, a, b: ops.softmax(a) * b,
    "stack": lambda w, a, b: ops.sum(ops.stack([a, b, a * b], axis=1), axis=1),
    "choose": lambda w, a, b: ops.where(ops.logical_and(a > 0.1, b < 0.4), a, -b),
    "clip": lambda w, a, b: ops.maximum(ops.clip(a, -0.4, 0.6), 0.9 * b - 0.01),
    "logs": lambda w, a, b: ops.log(1.5 + ops.sin(a)) * ops.sqrt(1 + b**2),
    "stopped": lambda w, a, b: a * ops.stop_gradient(b),
    "surrogate": lambda w, a, b: spike(a - 0.05) * b,
    "activations": lambda w, a, b: ops.silu(a) + ops.gelu(b) * ops.elu(a),
}


class Composed(layers.Cell):
    """Each move reads the newest value and an earlier one."""

    options = {"moves": ()}

    @property
    def state_size(self):
        return [self.units, self.units]

    def step(self, weights, projected, state):
        values = [*state, projected + 0.5 * state[0]]
        for name, earlier in self.moves:
            values.append(MOVES[name](weights, values[-1], values[earlier % len(values)]))
        return values[-1], [ops.tanh(values[-1]), ops.sigmoid(values[-2])]


def check_composed(moves, units, features):
    x, mask = random_batch(rows=5, steps=4, features=features)
    layer = layers.Recurrent(Composed(units, moves=moves), return_sequences=True, return_state=True)
    randomised(layer, x.shape).set_weights([w / units**0.5 for w in layer.get_weights()])
    state = random_state(layer.cell, len(x))
    plain = functools.partial(portable.scan, unroll=True)
    assert_alike(results(native, layer, x, mask, state), results(plain, layer, x, mask, state), 1e-4)


@pytest.mark.parametrize("first", range(3))
def test_every_kind_of_op(first):
    check_composed([(name, index) for index, name in enumerate(MOVES)][first::3], units=19, features=3)


@settings(max_examples=12, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.tuples(st.sampled_from(list(MOVES)), st.integers(0, 9)), min_size=1, max_size=6),
    st.sampled_from([1, 2, 3, 16, 37]),
    st.sampled_from([1, 3, 70]),
)
def test_random_cells(moves, units, features):
    check_composed(moves, units, features)


@functools.cache
def cell_for(kind):
    cell = [layers.LSTMCell(5), layers.GRUCell(17, recurrent_dropout=0.3, seed=1), layers.TDNNCell(1)][kind]
    return randomised(layers.Recurrent(cell), (None, None, 3)).cell


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    kind=st.integers(0, 2),
    rows=st.integers(0, 7),
    steps=st.integers(1, 6),
    density=st.sampled_from([None, 0.0, 0.5, 0.9]),
    has_state=st.booleans(),
    flags=st.fixed_dictionaries(
        dict.fromkeys(
            ["return_sequences", "return_state", "go_backwards", "zero_output_for_mask"], st.booleans()
        )
    ),
)
def test_random_batches(kind, rows, steps, density, has_state, flags):
    rng = np.random.default_rng([rows, steps])
    x = rng.normal(size=(rows, steps, 3)).astype("float32")
    mask = None if density is None else rng.random((rows, steps)) < density
    layer = layers.Recurrent(cell_for(kind), **flags)
    state = random_state(layer.cell, rows) if has_state else None
    plain = functools.partial(portable.scan, unroll=True)
    assert_alike(results(native, layer, x, mask, state), results(plain, layer, x, mask, state))


def test_a_batch_of_no_steps_keeps_its_state():
    layer = layers.Recurrent(cell_for(0), return_state=True)
    state = random_state(layer.cell, 2)
    output, h, c, d_x, d_h, _, *d_weights = results(native, layer, np.ones((2, 0, 3)), None, state)
    assert_close([output, h, c, d_h], [np.zeros((2, 5)), *state, np.cos(state[0])])
    assert d_x.shape == (2, 0, 3) and not any(gradient.any() for gradient in d_weights)


@pytest.mark.parametrize(("rows", "steps", "threads"), [(300, 9, 3), (1, 150, 4), (5, 60, 2)])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-5), ("mixed_bfloat16", 0.04)])
def test_many_groups_blocks_and_threads(rows, steps, threads, dtype, tolerance):
    x, mask = random_batch(max(rows, 4), steps, features=131)
    reference, layer = (layers.LSTM(75, return_sequences=True, dtype=own) for own in ("float32", dtype))
    for own in (reference, layer):
        own.build(x.shape)
    layer.set_weights(reference.get_weights())
    shared = functools.partial(native, threads=threads)
    first, again = (results(shared, layer, x[:rows], mask[:rows]) for _ in range(2))
    assert_alike(first, results(portable.scan, reference, x[:rows], mask[:rows]), tolerance)
    assert all(map(np.array_equal, first, again, strict=False))


@pytest.mark.parametrize("poison", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("kind", [layers.LSTM, layers.IRNN])
def test_nan_and_infinity_spread_as_in_the_plain_scan(kind, poison):
    x, mask = random_batch()
    x[0, 3, 1] = x[1, 0, 0] = poison  # the second is masked
    layer = randomised(kind(4, return_sequences=True), x.shape)
    ours, plain = (results(scan, layer, x, mask) for scan in (native, portable.scan))
    assert_alike(ours[:1], plain[:1])
    assert_alike([ours[1][1:]], [plain[1][1:]])
    if kind is layers.LSTM:  # TensorFlow's own kernels disagree on the gradient of a ReLU at NaN
        assert_alike(ours, plain)


def logistic(x):
    return np.exp(-np.logaddexp(0, -x))


@pytest.mark.parametrize(
    ("name", "exact"),
    [
        ("tanh", np.tanh),
        ("sigmoid", logistic),
        ("exponential", np.exp),
        ("softplus", lambda x: np.logaddexp(0, x)),
    ],
)
def test_activations_are_good_to_a_millionth_of_their_value(name, exact):
    class Activated(layers.Cell):
        def project(self, weights, inputs):
            return inputs

        def step(self, weights, projected, state):
            return self.activation(projected), state

    sizes = np.concatenate([np.geomspace(1e-30, 1, 1000), np.linspace(1, 80, 7998), [1e30, np.inf]])
    x = np.concatenate([sizes, -sizes, [0, np.nan] * 10]).astype("float32").reshape(1, -1, 20)
    with np.errstate(all="ignore"):
        expected = exact(x.astype(float))
    found = layers.Recurrent(Activated(20, activation=name), return_sequences=True)(x)
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-37)


@pytest.mark.parametrize("name", ["relu6", "leaky_relu", "selu", "softsign", "hard_sigmoid", "mish"])
def test_keras_activations_compile(name):
    x, mask = random_batch()
    layer = randomised(layers.SimpleRNN(4, activation=name), x.shape)
    assert_alike(results(native, layer, x, mask), results(portable.scan, layer, x, mask))


@functools.cache
def tree_layer(kind):
    options = [{}, {"arity": 2, "inner_inputs": False, "recurrent_dropout": 0.3, "seed": 1}][kind]
    return randomised(layers.TreeLSTM(18, **options), [(None, None, 3), (None, None)])


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(
    kind=st.integers(0, 1),
    shape=st.sampled_from([(1, 1), (3, 6), (2, 5, 3), (4, 9, 1), (30, 40)]),
    wild=st.sampled_from([0.0, 0.2]),
    all_outputs=st.booleans(),
    seed=st.integers(0, 99),
)
def test_random_trees_with_cycles_and_stray_links(kind, shape, wild, all_outputs, seed):
    rng = np.random.default_rng(seed)
    size = shape[1]
    earlier = (rng.random(shape).T * (np.arange(size)[:, None] + 1)).T.astype("int32") - 1
    links = tf.constant(
        np.where(rng.random(shape) < wild, rng.integers(-2, size + 2, shape), earlier), "int32"
    )
    x = tf.constant(rng.normal(size=(*shape[:2], 3)), "float32")
    mask = rng.random(shape[:2]) < 0.8
    layer = tree_layer(kind)

    def run(scan):
        if kind:
            layer.seed_generator.state.assign([0, 0])
        with tf.GradientTape() as tape:
            tape.watch(x)
            job = layer.job(x, links, tf.constant(mask), training=True)
            outputs = scan(dataclasses.replace(job, all_outputs=all_outputs))
            loss = tf.reduce_sum(tf.sin(tf.where(tf.math.is_nan(outputs), 0.0, outputs)))
        gradients = tape.gradient(
            loss, [x, *(w.value for w in layer.trainable_weights)], unconnected_gradients="zero"
        )
        return [keras.ops.convert_to_numpy(tf.convert_to_tensor(tensor)) for tensor in (outputs, *gradients)]

    plain = run(functools.partial(tree_loop.scan, own_gradient=True))
    assert_alike(run(functools.partial(tree_scan.scan, threads=3, with_derivative=True)), plain)
