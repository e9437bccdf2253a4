import keras
import numpy as np
import pytest
import tensorflow as tf
from exports import assert_core_ops_only
from tree_reference import assert_gradients_match, random_dags, random_trees, randomised, reference

from recurra.layers import Recursive, TreeLSTM

TREES = random_trees([9, 1, 0, 14, 5])
DAGS = random_dags(2, 8)
KINDS = [
    (TreeLSTM, {}),
    (TreeLSTM, {"inner_inputs": False}),
    (TreeLSTM, {"arity": 2, "inner_inputs": False}),
    (Recursive, {"arity": 3}),
]


def outputs_and_gradients(layer, features, links, mask, upstream, training=True):
    with tf.GradientTape() as tape:
        tape.watch(features)
        outputs = layer([features, links], mask=mask, training=training)
    gradients = tape.gradient(outputs, [features, *layer.trainable_weights], upstream)
    return outputs, [tf.convert_to_tensor(gradient) for gradient in gradients]


def check(layer, data, run=outputs_and_gradients):
    upstream = np.random.default_rng(0).normal(size=(*data[2].shape, 4)).astype("float32")
    outputs, gradients = run(layer, *map(tf.constant, (*data, upstream)))
    np.testing.assert_allclose(outputs, reference(layer, *data), atol=2e-5)
    assert_gradients_match(layer, *data, upstream, gradients)


@pytest.mark.parametrize("data", [TREES, DAGS], ids=["trees", "dags"])
@pytest.mark.parametrize(("kind", "options"), KINDS)
def test_outputs_and_gradients_match_numpy(kind, options, data):
    check(randomised(kind(4, return_sequences=True, **options)), data)


@pytest.mark.parametrize(("arity", "jit_compile"), [(2, False), (None, True)])
def test_graphs_take_any_shape(arity, jit_compile):
    layer = randomised(TreeLSTM(4, arity, return_sequences=True))
    shapes = [
        ((None, None, 3), "float32"),
        ((None, None), "int64"),
        ((None, None), "bool"),
        ((None, None, 4), "float32"),
    ]
    traced = tf.function(
        lambda *inputs: outputs_and_gradients(layer, *inputs),
        input_signature=[tf.TensorSpec(*shape) for shape in shapes],
        jit_compile=jit_compile,
        autograph=False,
    )
    wide = random_trees([12] * 9 + [3])  # more edges at one height than a window under XLA holds
    wide[1][0] = [-1] + [0] * 11
    for data in [wide] if jit_compile else [wide, random_trees([1, 1])]:
        check(layer, data, lambda _, *inputs: traced(*inputs))


@pytest.mark.parametrize("arity", [None, 2])
def test_first_and_second_gradients_match_plain_autodiff(arity):
    layer = randomised(TreeLSTM(4, arity))
    features = tf.constant(DAGS[0])

    def gradients():
        with tf.GradientTape() as tape:
            _, first = outputs_and_gradients(layer, features, *DAGS[1:], tf.ones((2, 4)), training=False)
            norm = tf.reduce_sum(first[0] ** 2)
        return *first, *tape.gradient(norm, layer.trainable_weights)

    for own, plain in zip(gradients(), tf.function(gradients)(), strict=True):
        np.testing.assert_allclose(own, plain, atol=1e-5)


def test_dropout_is_the_same_in_both_directions():
    def run(shift):
        layer = randomised(TreeLSTM(4, recurrent_dropout=0.5, seed=3, dtype="float64"))
        features = tf.constant(DAGS[0].astype(float) + shift)
        outputs, gradients = outputs_and_gradients(layer, features, *DAGS[1:], tf.ones((2, 4), "float64"))
        assert not np.allclose(outputs, layer([features, DAGS[1]]), atol=0.01)
        return np.sum(outputs), np.sum(gradients[0])

    (value, slope) = run(0)
    (moved, _) = run(1e-6)
    assert slope == pytest.approx((moved - value) / 1e-6, rel=1e-3)


def test_a_chain_5000_deep_is_an_lstm():
    features = tf.constant(np.random.default_rng(0).normal(size=(1, 5000, 3)), "float32")
    layer = randomised(TreeLSTM(4))
    lstm = keras.layers.LSTM(4)
    lstm.build(features.shape)
    lstm.set_weights(layer.get_weights())
    parents = tf.constant([[*range(1, 5000), -1]])
    root, gradients = tf.function(outputs_and_gradients)(layer, features, parents, None, tf.ones((1, 4)))
    with tf.GradientTape() as tape:
        expected = lstm(features[:, -60:])  # it forgets all that came before
    np.testing.assert_allclose(root, expected, atol=1e-4)
    np.testing.assert_allclose(gradients[2], tape.gradient(expected, lstm.weights[1].value), atol=1e-4)


@pytest.mark.parametrize("links", [[[1, 2, 1], [2, 2, -1]], [[[-1], [2], [1]], [[-1], [0], [1]]]])
def test_a_cycle_gives_nan_in_its_own_row_only(links):
    roots = Recursive(4)([np.ones((2, 3, 3)), np.array(links)])
    assert np.isnan(roots[0]).all() and np.isfinite(roots[1]).all()


def test_mixed_precision():
    layer = randomised(TreeLSTM(4, 2, dtype="mixed_bfloat16"))
    (features, parents, mask) = TREES
    roots, gradients = outputs_and_gradients(
        layer, tf.constant(features), parents, mask, tf.ones((5, 4), "bfloat16")
    )
    expected = np.sum(reference(layer, *TREES) * (parents < 0)[..., None], axis=1)
    np.testing.assert_allclose(tf.cast(roots, "float32"), expected, atol=0.03)
    assert all(g.dtype == "float32" and np.isfinite(g).all() for g in gradients)


def test_fit_save_and_export(tmp_path):
    # Inner nodes have no word, so the embedding masks them as it does padding.
    words = np.array([[1, 2, 0, 0, 0], [2, 1, 0, 0, 0], [1, 2, 0, 1, 0]], "int32")
    parents = np.array([[2, 2, -1, -1, -1], [2, 2, -1, 0, 0], [2, 2, 4, 4, -1]], "int32")
    labels = np.array([[0, 0, 1, 0, 0], [0, 0, 2, 0, 0], [0, 0, 1, 0, 2]])
    keras.utils.set_random_seed(0)
    inputs = [keras.Input((None,), dtype="int32"), keras.Input((None,), dtype="int32")]
    embedded = keras.layers.Embedding(3, 4, mask_zero=True)(inputs[0])
    states = TreeLSTM(8, 2, return_sequences=True, inner_inputs=False)([embedded, inputs[1]])
    model = keras.Model(inputs, keras.layers.Dense(3, "softmax")(states))
    model.compile(keras.optimizers.Adam(0.02), "sparse_categorical_crossentropy")
    x, y = keras.tree.map_structure(lambda rows: np.tile(rows, (80, 1)), ([words, parents], labels))
    model.fit(x, y, batch_size=3, epochs=3, verbose=0)
    expected = model([words, parents])
    real = np.arange(5) < np.array([[3], [3], [5]])
    np.testing.assert_array_equal(expected._keras_mask, real)
    np.testing.assert_array_equal(np.argmax(expected, axis=2)[real], labels[real])

    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras", compile=False)
    loaded.export(tmp_path / "export", verbose=False)
    assert_core_ops_only(tmp_path / "export")
    export = tf.saved_model.load(tmp_path / "export")
    np.testing.assert_allclose(export.serve([words, parents]), expected, atol=1e-6)
