"""Whatever TensorFlow can do with a stock layer, it can do with ours, and an export holds core ops alone."""

import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf
from exports import assert_core_ops_only
from references import assert_close, random_batch, randomised

from recurra import layers

X, MASK = map(tf.constant, random_batch(rows=4, steps=4))
CHAIN = tf.constant([[1, 2, 3, -1]])


def forward_mode(call):
    with tf.autodiff.ForwardAccumulator(X, tf.cos(X)) as accumulator:
        outputs = call(X, MASK)
    return accumulator.jvp(outputs)


def forward_over_backward(call):
    return forward_mode(lambda x, mask: gradient(call, x, mask))


def gradient(call, x=X, mask=MASK):
    with tf.GradientTape() as tape:
        tape.watch(x)
        loss = tf.reduce_sum(tf.sin(call(x, mask)))
    return tf.convert_to_tensor(tape.gradient(loss, x))


def jacobian(call, method="jacobian"):
    with tf.GradientTape() as tape:
        tape.watch(X)
        outputs = call(X, MASK)
    return getattr(tape, method)(outputs, X)


def batch_jacobian(call):
    return jacobian(call, "batch_jacobian")


def vectorised(call):
    return tf.vectorized_map(lambda x: call(x, MASK), tf.stack([X, 2 * X]))


def forward_over_a_function(call):
    return forward_mode(tf.function(call, autograph=False))


def in_a_loop(call):
    return gradient(lambda x, mask: tf.map_fn(lambda own: call(own, mask), tf.stack([x, 2 * x])))


def through_a_function(call):
    return gradient(tf.function(call, autograph=False))


def twice_through_a_function(call):
    traced = tf.function(call, autograph=False)
    return gradient(lambda x, mask: gradient(traced, x, mask))


def around_a_training_step(call):
    return gradient(tf.function(lambda x, mask: gradient(call, x, mask), autograph=False))


def recomputed(call):
    return gradient(lambda x, mask: tf.recompute_grad(lambda own: call(own, mask))(x))


USES = [jacobian, batch_jacobian, vectorised, in_a_loop, through_a_function, recomputed]
USES += [twice_through_a_function, around_a_training_step]
EAGER_USES = [forward_mode, forward_over_backward, forward_over_a_function]  # TensorFlow's limit, in any loop


@pytest.fixture(scope="module")
def trio():
    """With the same weights. A child-sum Tree-LSTM on a chain is an LSTM."""
    stock = randomised(keras.layers.LSTM(3, unroll=True), X.shape)
    tree = randomised(layers.TreeLSTM(3), [X.shape, CHAIN.shape])
    return stock, randomised(layers.LSTM(3), X.shape), tree


@pytest.mark.parametrize(
    ("use", "in_graph", "training"),
    [*((use, False, True) for use in USES + EAGER_USES), *itertools.product(USES, [True], [True, False])],
)
def test_a_layer_works_where_stock_keras_does(trio, use, in_graph, training):
    stock, ours, _ = trio
    run = tf.function(use, autograph=False) if in_graph else use
    expected = use(lambda x, mask: stock(x, mask=mask))
    assert_close(run(lambda x, mask: ours(x, mask=mask, training=training)), expected)


@pytest.mark.parametrize(("use", "in_graph"), [(forward_mode, False), (jacobian, False), (jacobian, True)])
def test_a_tree_layer_does_too(trio, use, in_graph):
    stock, _, tree = trio
    run = tf.function(use, autograph=False) if in_graph else use
    links = tf.tile(CHAIN, [len(X), 1])
    assert_close(run(lambda x, _: tree([x, links], training=True)), use(lambda x, _: stock(x)))


def native_ops(function):
    graph = function.graph.as_graph_def()
    nodes = [*graph.node, *(node for inner in graph.library.function for node in inner.node_def)]
    return [node.op for node in nodes if node.op.startswith("Recurra")]


def test_fit_evaluate_and_predict_are_native_and_a_users_own_inference_function_is_not():
    model = keras.Sequential([keras.Input(X.shape[1:]), layers.GRU(2)])
    model.compile("sgd", "mse")
    model.train_on_batch(X, np.ones((4, 2)))
    model.test_on_batch(X, np.ones((4, 2)))
    answers = model.predict(X, verbose=0)
    assert len(native_ops(model.predict_function.get_concrete_function([(X,)]))) == 1
    own = tf.function(model).get_concrete_function(X)
    assert not native_ops(own)
    assert_close(answers, own(X))


def test_monte_carlo_dropout_exports(tmp_path):
    inputs = keras.Input(X.shape[1:])
    model = keras.Model(inputs, layers.GRU(4, dropout=0.4, recurrent_dropout=0.4)(inputs, training=True))
    model.compile("sgd", "mse")
    model.train_on_batch(X, np.ones((4, 4)))
    model.predict(X, verbose=0)
    model.export(tmp_path, verbose=False)
    assert_core_ops_only(tmp_path)
    served = tf.saved_model.load(tmp_path)
    assert not np.allclose(served.serve(X), served.serve(X))


def test_a_training_step_is_saved_with_core_ops_or_refused(trio, tmp_path):
    layer = trio[1]
    module = tf.Module()
    module.own_variables = [weight.value for weight in layer.weights]
    module.step = tf.function(
        lambda x: gradient(lambda x, mask: layer(x, mask=mask, training=True), x),
        input_signature=[tf.TensorSpec(X.shape)],
    )
    expected = module.step(X)
    assert len(native_ops(module.step.get_concrete_function())) == 2
    tf.saved_model.save(module, tmp_path / "traced again", signatures=module.step)
    assert_core_ops_only(tmp_path / "traced again")
    loaded = tf.saved_model.load(tmp_path / "traced again")
    assert_close(loaded.step(X), expected)
    with pytest.raises(ValueError, match="Save the `tf.function` itself"):
        tf.saved_model.save(module, tmp_path / "as it was", signatures=module.step.get_concrete_function())
