"""Run with KERAS_BACKEND=jax or KERAS_BACKEND=torch."""

import itertools

import keras
import numpy as np
import pytest
from keras import ops
from scipy.special import log_softmax

from recurra.layers import CRF, GRU, GraphNetwork, MultiplicativeAttention, decode, span_constraints


def test_beam_search_finds_the_likeliest_sequences():
    table = np.random.default_rng(0).normal(size=(800, 800)).astype("float32")
    table[:, 1:4] += 20  # only three tokens are in the running

    def step(tokens, state, context):
        return ops.take(table, tokens, axis=0), [state[0] + 1]

    options = {"end_token": 0, "max_length": 2, "limits": np.array([2, 1]), "length_penalty": 0}
    start = np.array([5, 6])
    state = [np.zeros(2, "float32")]
    log_probs = log_softmax(table, axis=1)
    result = decode(step, start, state, beam_size=3, banned=[2], no_repeat_ngram=1, **options)
    pairs = sorted([(1, 3), (3, 1)], key=lambda pair: -log_probs[5, pair[0]] - log_probs[pair])
    tokens = ops.convert_to_numpy(result.tokens)
    assert tokens[0, :2].tolist() == [list(pair) for pair in pairs]
    assert tokens[1, 0].tolist() == [max((1, 3), key=lambda token: table[6, token]), 0]
    sampled = decode(step, start, state, temperature=1.0, top_k=1, seed=0, **options)
    assert ops.all(ops.equal(sampled.tokens, decode(step, start, state, **options).tokens))


def test_crf_matches_brute_force():
    rng = np.random.default_rng(0)
    crf = CRF(3, **span_constraints("OBI"))
    crf.set_weights([rng.normal(size=w.shape) for w in crf.weights])
    (moves, start, end) = crf.get_weights()
    emissions = rng.normal(size=(1, 3, 3)).astype("float32")
    paths = [(a, b) for a, b in itertools.product(range(2), range(3)) if (a, b) != (0, 2)]
    scores = [start[a] + emissions[0, 0, a] + moves[a, b] + emissions[0, 2, b] + end[b] for a, b in paths]
    mask = np.array([[True, False, True]])
    (a, b) = paths[np.argmax(scores)]
    tags = crf(emissions, mask=mask)
    assert ops.convert_to_numpy(tags).tolist() == [[a, 0, b]]
    likelihood = ops.convert_to_numpy(crf.log_likelihood(emissions, tags, mask))
    np.testing.assert_allclose(likelihood, log_softmax(scores).max(), atol=1e-5)


def test_a_model_of_graph_network_attention_and_crf_learns():
    keras.utils.set_random_seed(0)
    shapes = [((None, 2), "float32"), ((None, 2), "int32"), ((None,), "int32")]
    nodes, edges, tags = inputs = [keras.Input(shape, dtype=dtype) for shape, dtype in shapes]
    states = GraphNetwork(4, 2, return_sequences=True)([nodes, edges])
    emissions = keras.layers.Dense(2)(states + MultiplicativeAttention(4, 2)(states, states))
    model = keras.Model(inputs, CRF(2)(emissions, tags))
    model.compile(keras.optimizers.Adam(0.1))
    batch = [np.ones((1, 3, 2), "float32"), np.array([[[0, 1]]]), np.array([[0, 1, 0]])]
    losses = model.fit(batch, epochs=15, verbose=0).history["loss"]
    assert losses[-1] < losses[0] / 10


def crf_model():
    emissions = keras.Input((None, 3))
    tags = keras.Input((None,), dtype="int32")
    model = keras.Model([emissions, tags], CRF(3)(emissions, tags))
    model.compile(keras.optimizers.SGD(1.0))
    return model


def test_the_crf_weighs_each_sequence_as_fit_is_told_to():
    model = crf_model()
    tags = np.eye(2, 4, dtype="int32")
    weights = np.array([0.0, 3.0])
    batch = [np.random.default_rng(0).normal(size=(2, 4, 3)).astype("float32"), tags]
    losses = -ops.convert_to_numpy(model.layers[-1].log_likelihood(*batch))
    assert model.fit(batch, tags, sample_weight=0 * weights, verbose=0).history["loss"] == [0]
    assert not any(weight.any() for weight in model.get_weights())
    assert model.evaluate(batch, tags, sample_weight=weights, verbose=0) == pytest.approx(
        1.5 * losses[1], 1e-5
    )

    with pytest.raises(ValueError, match="Give the tags as `y` too"):
        crf_model().fit(batch, sample_weight=weights, verbose=0)
    with pytest.raises(ValueError, match="one `sample_weight` for each sequence"):
        crf_model().fit(batch, tags, sample_weight=np.ones((2, 4)), verbose=0)


def test_a_mask_of_another_shape_is_refused():
    with pytest.raises(ValueError, match=r"mask of shape \(2, 3\)"):
        GRU(5)(np.ones((2, 3, 4), "float32"), mask=np.ones((2, 2), bool))
