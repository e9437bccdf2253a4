"""Ours against Keras's own layers, built from the same random arguments and weights."""

import inspect
import random

import keras
import numpy as np
import pytest
import tensorflow as tf
from references import CASES, assert_close, random_batch, random_state, randomised

from recurra import layers

NAMES = ["LSTM", "GRU", "SimpleRNN"]
X, MASK = random_batch(rows=4, steps=5)
FLAG = [False, True]
CHOICES = {
    "activation": ["tanh", "relu", None],
    "recurrent_activation": ["sigmoid", "hard_sigmoid"],
    "initializer": ["ones", "he_normal"],
    "regularizer": [None, "l2"],
    "constraint": [None, "non_neg"],
    "dropout": [0.0, 0.25],
    "seed": [None, 3],
    "use_cudnn": ["auto", False],
}
ATTRIBUTES = ["units", "activation", "use_bias", "dropout", "recurrent_dropout", "state_size"]
ATTRIBUTES += [
    "recurrent_activation",
    "unit_forget_bias",
    "reset_after",
    "use_cudnn",
    "stateful",
    "go_backwards",
]
ATTRIBUTES += [
    f"{role}_{kind}"
    for role in ("kernel", "recurrent", "bias")
    for kind in ("initializer", "regularizer", "constraint")
]


def random_arguments(keras_class, rng):
    """Some by position and the rest by name."""
    names = list(inspect.signature(keras_class.__init__).parameters)[2:-1]
    # Keras's SimpleRNN forgets this one.
    choices = CHOICES | ({"activity_regularizer": [None]} if "SimpleRNN" in keras_class.__name__ else {})
    values = [rng.choice(choices.get(name) or choices.get(name.split("_")[-1], FLAG)) for name in names]
    cut = rng.randrange(len(names) + 1)
    kwargs = dict(zip(names[cut:], values[cut:], strict=True))
    if "SimpleRNN" not in keras_class.__name__:
        kwargs["implementation"] = rng.choice([1, 2])
    return [4, *values[:cut]], kwargs | {"name": "same"}


def outcome(layer, *args, **kwargs):
    """Outputs, states, penalties and gradients."""
    x = tf.constant(args[0])
    with tf.GradientTape() as tape:
        tape.watch(x)
        results = keras.tree.flatten(layer(x, *args[1:], **kwargs))
        loss = sum(tf.reduce_sum(tf.sin(result)) for result in results) + sum(layer.losses)
    gradients = tape.gradient(loss, [x, *layer.trainable_variables], unconnected_gradients="zero")
    return [*results, loss, *map(tf.convert_to_tensor, gradients)]


def assert_same_attributes(ours, theirs):
    for name in filter(lambda name: hasattr(theirs, name), ATTRIBUTES):
        values = (keras.saving.serialize_keras_object(getattr(layer, name)) for layer in (ours, theirs))
        assert next(values) == next(values), name


def assert_same_configs(ours, theirs):
    for source, target in ((ours, theirs), (theirs, ours)):
        expected = target.get_config()
        received = type(target).from_config(source.get_config()).get_config()
        for name in ("seed", "use_cudnn"):  # Keras does not always store these
            expected.pop(name, None), received.pop(name, None)
        assert received == expected


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("seed", range(6))
def test_layers(name, seed):
    rng = random.Random(f"{name} {seed}")
    args, kwargs = random_arguments(getattr(keras.layers, name), rng)
    ours, theirs = (getattr(package, name)(*args, **kwargs) for package in (layers, keras.layers))
    assert_same_attributes(ours, theirs)
    assert_same_configs(ours, theirs)
    assert_close(ours.get_initial_state(2), theirs.get_initial_state(2))

    state = random_state(ours.cell, len(X))
    if seed % 2 and not theirs.go_backwards:
        merge_mode = rng.choice(["concat", "sum", "mul", "ave", None])
        state = 2 * state
        ours = layers.Bidirectional(ours, merge_mode)
        theirs = keras.layers.Bidirectional(theirs, merge_mode)
    randomised(ours, X.shape), randomised(theirs, X.shape)
    masks = [None, MASK, MASK[..., None]] + [[MASK]] * (name != "SimpleRNN")  # where Keras fails on a list
    call = {
        "mask": rng.choice(masks),
        "initial_state": rng.choice([None, state]),
    }
    call = keras.tree.map_structure(lambda x: x if x is None else tf.constant(x), call)
    for _ in range(2):  # a stateful layer goes on
        assert_close(outcome(ours, X, **call), outcome(theirs, X, **call))
    assert (ours.states is None) == (theirs.states is None)
    assert_close(list(ours.states or ()), list(theirs.states or ()))
    assert ours.compute_output_shape(X.shape) == theirs.compute_output_shape(X.shape)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("seed", range(4))
def test_cells(name, seed):
    args, kwargs = random_arguments(getattr(keras.layers, name + "Cell"), random.Random(seed))
    ours, theirs = (
        randomised(getattr(package, name + "Cell")(*args, **kwargs), X[:, 0].shape)
        for package in (layers, keras.layers)
    )
    assert_same_attributes(ours, theirs)
    assert_same_configs(ours, theirs)
    state = list(map(tf.constant, random_state(ours, len(X))))
    state = state[0] if len(state) == 1 and seed % 2 else state
    assert_close(outcome(ours, X[:, 0], state), outcome(theirs, X[:, 0], state))
    assert keras.tree.is_nested(ours(X[:, 0], state)[1]) == keras.tree.is_nested(state)


@pytest.mark.parametrize(
    ("error", "mistake"),
    [
        (ValueError, lambda p: p.LSTM(0)),
        (ValueError, lambda p: p.LSTM(4, "no such")),
        (ValueError, lambda p: p.LSTM(4, reset_after=True)),
        (ValueError, lambda p: p.LSTM(4, use_cudnn="yes")),
        (ValueError, lambda p: p.LSTM(4, "relu", use_cudnn=True)(X)),
        (ValueError, lambda p: p.SimpleRNN(4, recurrent_activation="relu")),
        (ValueError, lambda p: p.GRU(4)(X[0])),
        (ValueError, lambda p: p.GRU(4, stateful=True)(keras.Input((5, 3)))),
        (ValueError, lambda p: [layer := p.GRU(4, stateful=True), layer(X), layer(X[:2])]),
        (ValueError, lambda p: p.Bidirectional(p.GRU(4), "max")),
        (ValueError, lambda p: p.Bidirectional(p.GRU(4), "sum", None, p.GRU(1, go_backwards=True))(X)),
        (ValueError, lambda p: p.Bidirectional(p.GRU(4), backward_layer=p.GRU(4))),
        (TypeError, lambda p: p.GRU(4, "relu", activation="relu")),
        (TypeError, lambda p: p.GRUCell(4, *[None] * 20)),
        (AttributeError, lambda p: setattr(p.LSTM(4), "dropout", 0.5)),
    ],
)
def test_errors(error, mistake):
    for package in (keras.layers, layers):
        with pytest.raises(error):
            mistake(package)


@pytest.mark.parametrize("wrap", [lambda layer: layer, layers.Bidirectional, layers.Stack])
@pytest.mark.parametrize("is_built", FLAG)
def test_setting_the_dtype_policy_takes_effect(wrap, is_built):
    layer = wrap(layers.GRU(4))
    if is_built:
        layer(X)
    layer.dtype_policy = "mixed_float16"
    assert layer(X).dtype == tf.float16
    assert {part.compute_dtype for part in layer._flatten_layers()} == {"float16"}
    assert type(layer).from_config(layer.get_config()).compute_dtype == "float16"


def test_dropout_can_be_set_on_the_cell():
    layer = layers.GRU(4)
    before = layer(X, training=True)
    layer.cell.dropout = 0.5
    assert layer.dropout == 0.5 and not np.allclose(layer(X, training=True), before)


def test_a_mask_with_a_last_axis_is_passed_on_without_it():
    for layer in (layers.GRU(4, return_sequences=True), layers.Stack(layers.GRU(4, return_sequences=True))):
        for mask in (tf.constant(MASK[..., None]), [tf.constant(MASK)]):
            assert np.array_equal(layer(X, mask=mask)._keras_mask, MASK)


def test_bidirectional_starts_from_the_weights_it_is_given():
    weights = randomised(layers.Bidirectional(layers.GRU(4)), X.shape).get_weights()
    layer = layers.Bidirectional(layers.GRU(4), "concat", weights)
    layer(X)
    assert_close(layer.get_weights(), weights)


OTHER_VALUES = {
    "activation": "softsign",
    "initializer": "ones",
    "regularizer": "l2",
    "constraint": "unit_norm",
}


@pytest.mark.parametrize("layer_class", dict.fromkeys(case[0] for case in CASES.values()))
def test_each_shared_option_takes_effect_or_is_refused(layer_class):
    def behaviour(**options):
        keras.utils.set_random_seed(0)
        cell = layer_class(4, **options).cell
        cell.build((1, 3))
        results = cell.get_weights()
        cell.set_weights([np.random.default_rng(0).normal(size=w.shape) for w in cell.weights])
        results += cell.losses + [w.constraint(w) for w in cell.trainable_weights if w.constraint]
        results += keras.tree.flatten(cell(X[:, 0], random_state(cell, len(X)), training=True))
        return np.concatenate([np.ravel(part) for part in results])

    usual = behaviour()
    for name in layers.Cell.options.keys() - {"seed"}:
        value = OTHER_VALUES.get(name.split("_")[-1], False if name == "use_bias" else 0.5)
        if name in layer_class.cell_class.lacks:
            with pytest.raises(ValueError, match=f"no use for `{name}`"):
                layer_class(4, **{name: value})
            # Stored configs may hold it.
            assert name not in layer_class.from_config({"units": 4, name: value}).get_config()
        else:
            assert not np.array_equal(behaviour(**{name: value}), usual), name
