"""What a Keras user expects of a recurrent layer."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from exports import assert_core_ops_only
from references import assert_close, janet, lstm, random_batch, random_state, randomised, scan

from recurra import layers

X, MASK = random_batch()
ZERO = [np.zeros((len(X), 4))]
ROUTES = {
    "eager": lambda call: call(False),
    "graph": lambda call: tf.function(lambda: call(False))(),
    "jit_compile": lambda call: tf.function(lambda: call(True), jit_compile=True)(),
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(
    ("backwards", "sequences", "zero"), [(False, True, True), (True, True, False), (True, False, False)]
)
def test_masks_and_directions(route, backwards, sequences, zero):
    flags = {"go_backwards": backwards, "return_sequences": sequences, "zero_output_for_mask": zero}
    layer = randomised(layers.JANET(4, **flags), X.shape)
    outputs, last, _ = scan(janet, layer.get_weights(), X, MASK, ZERO, backwards, zero)
    poisoned = np.where(MASK[..., None], X, np.nan)
    actual = ROUTES[route](lambda training: layer(poisoned, mask=MASK, training=training))
    assert_close(actual, outputs[:, :: -1 if backwards else 1] if sequences else last)


@pytest.mark.parametrize("training", [False, True])
def test_one_trace_serves_any_batch(training):
    layer = randomised(layers.JANET(4, return_sequences=True), X.shape)
    signature = [tf.TensorSpec((None, None, 3)), tf.TensorSpec((None, None), tf.bool)]
    run = tf.function(lambda x, mask: layer(x, mask=mask, training=training), input_signature=signature)
    for x, mask in [(X, MASK), (X[:1], MASK[:1]), (X[3:4], MASK[3:4]), random_batch(20, 150)]:
        assert_close(run(x, mask), scan(janet, layer.get_weights(), x, mask, [np.zeros((len(x), 4))])[0])
    assert run(X[:0], MASK[:0]).shape == (0, 7, 4)


@pytest.mark.parametrize("merge", ["concat", "sum", "mul", "ave", None])
def test_bidirectional_matches_keras(merge):
    flags = {"return_sequences": True, "return_state": True}
    ours = randomised(layers.Bidirectional(layers.LSTM(4, **flags), merge), X.shape)
    stock = randomised(keras.layers.Bidirectional(keras.layers.LSTM(4, **flags), merge), X.shape)
    state = [tf.constant(s) for seed in (1, 2) for s in random_state(ours.forward_layer.cell, len(X), seed)]
    assert_close(ours(X, state, mask=MASK, training=True), stock(X, state, mask=MASK))
    assert ours.compute_output_shape(X.shape) == stock.compute_output_shape(X.shape)


def test_stock_bidirectional_takes_our_layers():
    ours = randomised(layers.Bidirectional(layers.JANET(4, return_sequences=True)), X.shape)
    stock = randomised(keras.layers.Bidirectional(layers.JANET(4, return_sequences=True)), X.shape)
    assert_close(stock(X, mask=MASK), ours(X, mask=MASK))


@pytest.mark.parametrize("two_way", [False, True])
def test_an_implicit_mask_counts_beside_an_initial_state(two_way):
    layer = layers.GRU(4, return_sequences=True)
    layer = layers.Bidirectional(layer) if two_way else layer
    state = [np.ones((len(X), 4), "float32")]
    inputs = keras.Input(X.shape[1:])
    given = keras.Input((4,))
    outputs = layer(keras.layers.Masking()(inputs), initial_state=[given] * (1 + two_way))
    model = keras.Model([inputs, given], keras.layers.GlobalAveragePooling1D()(outputs))
    explicit = layer(X, initial_state=state * (1 + two_way), mask=MASK).numpy()
    assert_close(model([X * MASK[..., None], *state])[2], explicit[2, MASK[2]].mean(axis=0))


def test_stateful_continues_until_reset():
    layer = randomised(layers.LSTM(4, stateful=True), X.shape)
    expected = scan(lstm, layer.get_weights(), X, np.ones_like(MASK), ZERO * 2)[1]
    layer(X[:, :3])
    assert_close(layer(X[:, 3:], training=True), expected)
    layer.reset_state()
    assert_close(layer(X), expected)
    with pytest.raises(ValueError, match="Expected a state of shapes"):
        layer(X[:2])


def test_unroll():
    layer = randomised(layers.JANET(4, unroll=True), X.shape)
    assert_close(layer(X, mask=MASK), scan(janet, layer.get_weights(), X, MASK, ZERO)[1])


def test_dropout_keeps_one_mask_for_each_sequence():
    class Probe(layers.Cell):
        def step(self, weights, projected, state):
            return projected + 10 * self.drop(weights, keras.ops.ones_like(state[0])), state

    cell = Probe(8, dropout=0.5, recurrent_dropout=0.5, kernel_initializer="identity", seed=1)
    ones = np.ones((40, 5, 8), "float32")
    for layer in (
        layers.Recurrent(cell, return_sequences=True),
        keras.layers.RNN(cell, return_sequences=True),
    ):
        outputs = layer(ones, training=True).numpy()
        assert set(np.unique(outputs)) == {0, 2, 20, 22}
        assert (outputs == outputs[:, :1]).all() and len(np.unique(outputs[:, 0], axis=0)) > 30
        assert (layer(ones, training=True).numpy() != outputs).any()
        assert (layer(ones).numpy() == 11).all()


def test_regularizers_and_constraints():
    layer = layers.GRU(4, recurrent_regularizer=keras.regularizers.L2(0.5), kernel_constraint="non_neg")
    layer.build(X.shape)
    assert_close(layer.losses, [np.array(0.5 * np.square(layer.cell.recurrent_kernel.numpy()).sum())])
    assert isinstance(layer.cell.kernel.constraint, keras.constraints.NonNeg)


@pytest.mark.parametrize("policy", ["mixed_bfloat16", "mixed_float16"])
def test_mixed_precision(policy):
    def run(dtype):
        layer = randomised(layers.Bidirectional(layers.LSTM(4, dtype=dtype)), X.shape)
        with tf.GradientTape() as tape:
            outputs = layer(X, mask=MASK, training=True)
        assert outputs.dtype.name == dtype.removeprefix("mixed_")
        return tf.cast(outputs, tf.float32), tape.gradient(outputs, layer.trainable_weights)

    assert_close(run(policy), run("float32"), 0.1)


def stacked_model():
    keras.utils.set_random_seed(0)
    return keras.Sequential(
        [
            keras.Input((None,), dtype="int32"),
            keras.layers.Embedding(6, 8, mask_zero=True),
            layers.Bidirectional(layers.JANET(8, return_sequences=True, max_steps=6)),
            layers.GRU(8, return_sequences=True, go_backwards=True),
            keras.layers.GlobalAveragePooling1D(),
            keras.layers.Dense(1),
        ]
    )


IDS = np.random.default_rng(0).integers(0, 5, (64, 6), "int32") | np.eye(1, 6, dtype="int32")


@pytest.mark.parametrize("options", [{}, {"jit_compile": True}, {"run_eagerly": True}])
def test_fit(options):
    model = stacked_model()
    model.compile(keras.optimizers.Adam(0.02), "mse", **options)
    losses = model.fit(IDS, (IDS == 3).any(axis=1), batch_size=64, epochs=10, verbose=0).history["loss"]
    assert losses[-1] < 0.6 * losses[0]


def test_export_holds_core_ops_and_ignores_padding(tmp_path):
    model = stacked_model()
    model.compile("sgd", "mse")
    model.train_on_batch(IDS, np.ones(len(IDS)))
    model.export(tmp_path / "1", verbose=False)
    assert_core_ops_only(tmp_path / "1")
    served = tf.saved_model.load(tmp_path / "1")
    assert_close(served.serve(np.pad(IDS, [(0, 0), (2, 3)])), model(IDS))
    assert_close(served.serve(IDS[:1]), model(IDS[:1]))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: layers.LSTM(0), "positive integer"),
        (lambda: layers.LSTM(4, dropout=1.5), r"in \[0, 1\)"),
        (lambda: layers.LSTM(4)(X[0]), "batch, steps, features"),
        (lambda: layers.LSTM(4)(X, initial_state=ZERO), "state of shapes"),
        (lambda: layers.LSTM(4, stateful=True).build((None, 2, 3)), "fixed batch size"),
        (lambda: layers.Bidirectional(keras.layers.LSTM(4)), "keras.layers.Bidirectional"),
        (lambda: layers.Bidirectional(layers.LSTM(4), "max"), "merge_mode"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
