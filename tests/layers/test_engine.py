"""The engine with cells that it has never seen, and its choice of route."""

import copy
import gc
import weakref

import keras
import pytest
import tensorflow as tf
from keras import ops
from references import assert_close, random_batch, randomised

from recurra import layers
from recurra.layers import engine
from recurra.layers.engine import core_ops, portable
from recurra.layers.engine.native import compiled

X, MASK = random_batch()
ROUTES = {
    "native": lambda job: engine.scan(job, training=True),
    "core ops": lambda job: core_ops.scan(job, threads=2),
    "portable": portable.scan,
}


class Counter(layers.Cell):
    """Counts its steps from 100."""

    def get_initial_state(self, batch_size=None):
        return [ops.full((batch_size, self.units), 100.0)]

    def step(self, weights, projected, state):
        return state[0] + 1, [state[0] + 1]


class Scaled(layers.Cell):
    options = {"factor": 1.0}

    def step(self, weights, projected, state):
        return state[0] + self.factor, [state[0] + self.factor]


class FastWeights(layers.Cell):
    """Has a matrix for a state, uses one weight matrix twice, and another in no plain product."""

    @property
    def state_size(self):
        return [self.units, (self.units, self.units)]

    def build(self, input_shape):
        super().build(input_shape)
        self.decay = self.add_weight(name="decay", shape=(self.units, self.units))

    def step(self, weights, projected, state):
        h, memory = state
        h = ops.tanh(projected + self.recur(weights, ops.tanh(self.recur(weights, h))))
        memory = ops.sigmoid(weights["decay"]) * memory + h[:, :, None] * h[:, None, :]
        return ops.einsum("bi,bij->bj", h, memory), [h, memory]


def gradients(layer, x, mask, training):
    x = tf.constant(x)
    with tf.GradientTape() as tape:
        tape.watch(x)
        loss = tf.reduce_sum(tf.sin(layer(x, mask=mask, training=training)))
    return loss, tape.gradient(loss, [x, *layer.trainable_weights])


@pytest.mark.parametrize("training", [False, True])
def test_a_cell_sees_exactly_the_unmasked_steps(training):
    layer = layers.Bidirectional(layers.Recurrent(Counter(1), return_state=True))
    _, forward, backward = layer(X, mask=MASK, training=training)
    assert forward.numpy()[:, 0].tolist() == backward.numpy()[:, 0].tolist() == (100 + MASK.sum(1)).tolist()


def unrolled(layer):
    """The same weights on the plain scan, with no loop."""
    return layers.Recurrent(layer.cell, return_sequences=layer.return_sequences, unroll=True)


def test_a_step_with_an_op_that_the_generator_lacks_runs_and_says_which(caplog):
    layer = randomised(layers.Recurrent(FastWeights(3), return_sequences=True), X.shape)
    for _ in range(2):
        assert_close(gradients(layer, X, MASK, True), gradients(unrolled(layer), X, MASK, True), 1e-3)
    (message,) = caplog.messages
    assert message.startswith("FastWeights takes a slower route") and "op Einsum" in message


@pytest.mark.parametrize("in_graph", [False, True])
def test_gradients_of_gradients(in_graph):
    layer = randomised(layers.JANET(4, return_sequences=True), X.shape)

    def penalty_gradients(layer):
        with tf.GradientTape() as tape:
            penalty = tf.reduce_sum(gradients(layer, X, MASK, True)[1][0] ** 2)
        return tape.gradient(penalty, layer.trainable_weights)

    fast = tf.function(penalty_gradients) if in_graph else penalty_gradients
    assert_close(fast(layer), penalty_gradients(unrolled(layer)), 1e-3)


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize("route", ROUTES)
def test_a_flat_batch_gives_what_a_padded_one_does(route, backwards):
    x, mask = random_batch(rows=11, steps=9)
    layer = layers.GRU(96, return_sequences=True, return_state=True, go_backwards=backwards)
    layer.build(x.shape)

    def results(inputs, select, scan):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            outputs, (state,) = scan(layer.job(inputs, None, tf.constant(mask), training=True))
            loss = tf.reduce_sum(tf.sin(select(outputs))) + tf.reduce_sum(tf.cos(state))
        d_inputs, *d_weights = map(tf.convert_to_tensor, tape.gradient(loss, [inputs, *layer.weights]))
        return select(outputs), state, select(d_inputs), d_weights

    flat = tf.function(results)(tf.constant(x[mask]), tf.identity, ROUTES[route])
    assert_close(flat, results(tf.constant(x), lambda padded: padded[mask], portable.scan), 1e-3)


def test_a_step_that_reads_a_variable_still_trains_it(caplog):
    class Leaky(layers.Cell):
        def step(self, weights, projected, state):
            return projected + state[0] @ self.recurrent_kernel, [projected]

    layer = randomised(layers.Recurrent(Leaky(2)), X.shape)
    assert_close(gradients(layer, X, MASK, True), gradients(unrolled(layer), X, MASK, True))
    assert "reads a variable" in caplog.text


def test_setting_a_cells_attribute_takes_effect():
    layer = randomised(layers.JANET(4, return_sequences=True), X.shape)
    for beta in (1.0, 3.0):
        layer.cell.beta = beta
        assert_close(layer(X, training=True), keras.layers.RNN(layer.cell, return_sequences=True)(X))


def test_an_attribute_that_changes_at_every_call_stops_being_compiled(monkeypatch, caplog):
    monkeypatch.setattr(compiled, "MOST_CHANGES", 1)
    layer = layers.Recurrent(Scaled(1))
    for factor in (1.0, 2.0, 3.0, 4.0):
        layer.cell.factor = factor
        assert layer(X).numpy()[0, 0] == factor * X.shape[1]
    assert len(caplog.messages) == 1 and "keep changing" in caplog.text


def test_a_check_inside_a_step_still_runs():
    class Checked(Scaled):
        def step(self, weights, projected, state):
            tf.debugging.assert_less(state[0], 3.0, "too far")
            return super().step(weights, projected, state)

    with pytest.raises(tf.errors.InvalidArgumentError, match="too far"):
        layers.Recurrent(Checked(1))(X)


def test_a_layer_that_has_run_is_freed_and_can_be_copied():
    layer = layers.GRU(2)
    outputs = layer(X)
    assert_close(copy.deepcopy(layer)(X), outputs)
    cell = weakref.ref(layer.cell)
    del layer
    gc.collect()
    assert cell() is None
