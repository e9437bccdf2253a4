"""The engine with cells that it has never seen, and its packing."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from keras import ops
from references import assert_close, random_batch, randomised

from recurra import layers
from recurra.layers import engine
from recurra.layers.engine.lanes import FRESH, LANE_COUNTS, LAST, LIVE, Packing

X, MASK = random_batch()


class Counter(layers.Cell):
    """Counts its steps from 100."""

    def get_initial_state(self, batch_size=None):
        return [ops.full((batch_size, self.units), 100.0)]

    def step(self, weights, projected, state):
        return state[0] + 1, [state[0] + 1]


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


def test_gradients_of_an_unusual_cell_over_many_chunks():
    x, mask = random_batch(rows=11, steps=90)
    layer = randomised(layers.Recurrent(FastWeights(3), return_sequences=True), x.shape)
    assert_close(gradients(layer, x, mask, True), gradients(layer, x, mask, False), 5e-3)


@pytest.mark.parametrize("in_graph", [False, True])
def test_gradients_of_gradients(in_graph):
    layer = randomised(layers.JANET(4, return_sequences=True), X.shape)

    def penalty_gradients(training):
        with tf.GradientTape() as tape:
            penalty = tf.reduce_sum(gradients(layer, X, MASK, training)[1][0] ** 2)
        return tape.gradient(penalty, layer.trainable_weights)

    fast = tf.function(penalty_gradients) if in_graph else penalty_gradients
    assert_close(fast(True), penalty_gradients(False), 1e-3)


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize("route", ["compiled", "core ops", "portable"])
def test_a_flat_batch_gives_what_a_padded_one_does(route, backwards):
    x, mask = random_batch(rows=11, steps=9)
    layer = layers.GRU(96, return_sequences=True, return_state=True, go_backwards=backwards)
    layer.build(x.shape)

    def results(inputs, select, unroll):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            job = layer.job(inputs, None, tf.constant(mask), route == "compiled")
            outputs, (state,) = engine.scan(job, training=route == "compiled", unroll=unroll)
            loss = tf.reduce_sum(tf.sin(select(outputs))) + tf.reduce_sum(tf.cos(state))
        d_inputs, *d_weights = map(tf.convert_to_tensor, tape.gradient(loss, [inputs, *layer.weights]))
        return select(outputs), state, select(d_inputs), d_weights

    flat = tf.function(results)(tf.constant(x[mask]), tf.identity, route == "portable")
    assert_close(flat, results(tf.constant(x), lambda padded: padded[mask], True), 1e-3)


def test_a_step_that_reads_a_variable_is_refused():
    class Leaky(layers.Cell):
        def step(self, weights, projected, state):
            return projected + state[0] @ self.recurrent_kernel, state

    with pytest.raises(ValueError, match="only their arguments"):
        layers.Recurrent(Leaky(2))(X, training=True)


def test_layers_that_differ_only_in_a_constant_do_not_share_code():
    for beta in (1.0, 3.0):
        layer = randomised(layers.JANET(4, beta=beta, return_sequences=True), X.shape)
        assert_close(layer(X, training=True), keras.layers.RNN(layer.cell, return_sequences=True)(X))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=40)), st.integers(1, 4), st.booleans())
def test_each_row_runs_whole_and_in_order_down_one_lane(mask, shards, reverse):
    layout = Packing(300_000, shards).lay_out(mask, reverse)
    lanes = layout.positions.shape[-1]
    assert lanes in LANE_COUNTS
    assert np.count_nonzero(layout.flags != FRESH) == mask.sum()
    assert layout.positions.flat[layout.input_slots[mask]].tolist() == np.flatnonzero(mask).tolist()
    for row in np.flatnonzero(mask.any(axis=1)):
        slots = layout.input_slots[row, mask[row]][:: -1 if reverse else 1]
        assert (np.diff(slots) == lanes).all()
        flags = np.full(len(slots), LIVE)
        flags[0] |= FRESH
        flags[-1] |= LAST
        assert layout.flags.flat[slots].tolist() == flags.tolist()
        assert len({np.searchsorted(layout.bounds, s // layout.flags[0].size, "right") for s in slots}) == 1
        assert (layout.first_slots[row], layout.last_slots[row]) == (slots[0], slots[-1])
