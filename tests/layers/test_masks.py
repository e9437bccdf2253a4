"""A mask or state that does not fit its batch is an error in every layer, and never other rows' data."""

import numpy as np
import pytest
import tensorflow as tf

from recurra import layers

X = np.random.default_rng(0).normal(size=(2, 3, 4)).astype("float32")
PARENTS = np.array([[1, -1, -1]] * 2, "int32")
EDGES = np.array([[[0, 1]]] * 2, "int32")
ONE_ROW = np.array([[True, True, False]])
WRONG_SHAPES = [(2, 2), (2, 4), (2, 1), (3, 3), (3, 2)]
IN_GRAPH = "(?i)mask with the inputs|shape"  # the check and the op that it guards run side by side
# Each layer, and how it is given inputs and a mask.
CASES = {
    "gru": (lambda: layers.GRU(5), lambda layer, x, m: layer(x, mask=m)),
    "bidirectional": (lambda: layers.Bidirectional(layers.JANET(2)), lambda layer, x, m: layer(x, mask=m)),
    "stack": (lambda: layers.Stack(layers.IndRNN(4), depth=2), lambda layer, x, m: layer(x, mask=m)),
    "attention": (lambda: layers.AdditiveAttention(4), lambda layer, x, m: layer(x, x, memory_mask=m)),
    "crf": (lambda: layers.CRF(4), lambda layer, x, m: layer(x, mask=m)),
    "tree": (lambda: layers.TreeLSTM(3), lambda layer, x, m: layer([x, PARENTS], mask=m)),
    "graph": (lambda: layers.GraphNetwork(3, 1), lambda layer, x, m: layer([x, EDGES], mask=m)),
}


def traced(function, **options):
    """With no size known but the features'."""
    signature = [tf.TensorSpec((None, None, 4)), tf.TensorSpec((None, None), tf.bool)]
    return tf.function(function, input_signature=signature, **options)


@pytest.mark.parametrize("name", CASES)
def test_a_mask_fits_its_batch_or_is_one_row_for_all(name):
    make, call = CASES[name]
    layer = make()
    expected = call(layer, X, np.repeat(ONE_ROW, 2, axis=0))
    in_graph = traced(lambda x, m: call(layer, x, m))
    np.testing.assert_allclose(call(layer, X, ONE_ROW), expected, atol=1e-6)
    np.testing.assert_allclose(in_graph(X, ONE_ROW), expected, atol=1e-6)
    for shape in WRONG_SHAPES:
        with pytest.raises(ValueError, match=r"mask of shape \(2, 3\)"):
            call(layer, X, np.ones(shape, bool))
        with pytest.raises(tf.errors.InvalidArgumentError, match=IN_GRAPH):
            in_graph(X, np.ones(shape, bool))


@pytest.mark.parametrize(("training", "jit_compile"), [(True, False), (False, True)])
def test_the_other_routes_check_masks_too(training, jit_compile):
    layer = layers.GRU(5)
    expected = layer(X, mask=ONE_ROW)
    run = traced(lambda x, m: layer(x, mask=m, training=training), jit_compile=jit_compile)
    np.testing.assert_allclose(run(X, ONE_ROW), expected, atol=1e-5)
    with pytest.raises(tf.errors.InvalidArgumentError, match=IN_GRAPH):
        run(X, np.ones((2, 2), bool))


def test_a_state_with_other_rows_is_refused_in_a_graph():
    layer = layers.GRU(5)
    layer.build(X.shape)
    run = traced(lambda x, m: layer(x[:1], initial_state=[tf.zeros((tf.shape(x)[0], 5))], mask=m))
    with pytest.raises(tf.errors.InvalidArgumentError, match="state with the inputs"):
        run(X, ONE_ROW)


def test_a_mask_with_other_steps_is_refused_where_only_the_steps_are_unknown():
    layer = layers.GRU(5)
    signature = [tf.TensorSpec((2, None, 4)), tf.TensorSpec((2, None), tf.bool)]
    with pytest.raises(tf.errors.InvalidArgumentError, match=IN_GRAPH):
        tf.function(lambda x, m: layer(x, mask=m), input_signature=signature)(X, np.ones((2, 2), bool))
