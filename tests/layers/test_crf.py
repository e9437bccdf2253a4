import itertools
import re

import keras
import numpy as np
import pytest
import tensorflow as tf
from exports import assert_core_ops_only
from scipy.special import log_softmax

from recurra.layers.crf import CRF, span_constraints

BIO = span_constraints(["O", "B-X", "I-X"])
ONE_WAY = {"allowed_transitions": np.triu(np.ones((3, 3), bool)), "allowed_ends": [False, True, True]}
MASK = np.array([[1, 1, 1, 1, 1], [1, 1, 1, 0, 0], [0, 1, 0, 1, 1], [0, 0, 1, 0, 0], [0, 0, 0, 0, 0]], bool)
TAGS = np.where(MASK, [[0, 1, 1, 2, 2], [1, 2, 2, 0, 0], [0, 0, 0, 1, 2], [0, 0, 1, 0, 0], [0] * 5], -100)


def random_crf(constraints, scale=1.0, **kwargs):
    rng = np.random.default_rng(0)
    crf = CRF(3, **constraints, **kwargs)
    crf.set_weights([rng.normal(size=w.shape) for w in crf.weights])
    return crf, (scale * rng.normal(size=(5, 5, 3))).astype("float32")


def brute_force(crf, constraints, emissions, row):
    """Every allowed path, its counts of (emissions, transitions, start, end), and its score."""
    steps = np.flatnonzero(MASK[row])
    paths = []
    counts = []
    names = ("allowed_transitions", "allowed_starts", "allowed_ends")
    for path in itertools.product(range(3), repeat=len(steps)):
        count = [np.zeros((5, 3)), np.zeros((3, 3)), np.zeros(3), np.zeros(3)]
        count[0][steps, path] = count[2][list(path[:1])] = count[3][list(path[-1:])] = 1
        for pair in itertools.pairwise(path):
            count[1][pair] += 1
        if not any(
            c[~np.asarray(constraints.get(n, True))].any() for c, n in zip(count[1:], names, strict=True)
        ):
            paths.append(path)
            counts.append(np.concatenate([c.ravel() for c in count]))
    scores = np.array(counts) @ np.concatenate([w.ravel() for w in (emissions[row], *crf.get_weights())])
    return paths, np.array(counts), scores


@pytest.mark.parametrize(
    ("constraints", "scale"),
    [({}, 1), ({}, 200), (BIO, 1), (BIO, 200), (ONE_WAY, 1), (ONE_WAY, 40)],
    ids=["free", "free-huge", "bio", "bio-huge", "one-way", "one-way-large"],
)
def test_matches_brute_force(constraints, scale):
    crf, emissions = random_crf(constraints, scale)
    padded = tf.constant(np.where(MASK[..., None], emissions, np.nan))
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(padded)
        likelihoods = tf.unstack(crf.log_likelihood(padded, TAGS, MASK))
    marginals = crf.marginals(padded, MASK).numpy()
    (best, best_score) = crf.viterbi(padded, MASK)
    for row, real in enumerate(MASK[:4]):
        paths, counts, scores = brute_force(crf, constraints, emissions, row)
        gold = paths.index(tuple(TAGS[row, real]))
        expected = np.exp(log_softmax(scores)) @ counts
        assert likelihoods[row].numpy() == pytest.approx(log_softmax(scores)[gold], rel=1e-5, abs=1e-4)
        np.testing.assert_allclose(marginals[row].ravel(), expected[:15], atol=1e-4)
        assert tuple(best.numpy()[row, real]) == paths[scores.argmax()]
        assert best_score[row].numpy() == pytest.approx(scores.max(), rel=1e-5)
        to_emissions, *to_weights = tape.gradient(likelihoods[row], [padded, *crf.weights])
        gradient = np.concatenate([np.ravel(g) for g in (to_emissions[row], *to_weights)])
        np.testing.assert_allclose(gradient, counts[gold] - expected, atol=1e-4)
    assert likelihoods[4].numpy() == pytest.approx(0, abs=1e-6)
    assert not marginals[~MASK].any() and not best.numpy()[~MASK].any()


def test_a_graph_takes_any_length_in_full_precision():
    crf, _ = random_crf(BIO, dtype="mixed_bfloat16")

    @tf.function(input_signature=[tf.TensorSpec((None, None, 3))])
    def run(emissions):
        tags = crf(emissions)
        return tags, crf.log_likelihood(emissions, tags)

    emissions = 3 * np.random.default_rng(0).normal(size=(1, 2000, 3)).astype("float32")
    transitions, start, end = (w.astype(float) for w in crf.get_weights())
    transitions[0, 2] = start[2] = -np.inf
    alpha = start + emissions[0, 0]
    for now in emissions[0, 1:]:
        alpha = np.logaddexp.reduce(alpha[:, None] + transitions) + now
    tags, likelihood = (np.asarray(x)[0] for x in run(emissions))
    score = start[tags[0]] + emissions[0, range(2000), tags].sum() + transitions[tags[:-1], tags[1:]].sum()
    assert likelihood == pytest.approx(score + end[tags[-1]] - np.logaddexp.reduce(alpha + end), rel=1e-4)
    assert run(np.zeros((2, 0, 3), "float32"))[0].shape == (2, 0)


def test_fit_learns_what_only_transitions_can_tell(tmp_path):
    words = np.array([[1, 1, 1, 1, 1], [0, 1, 1, 0, 1]])
    tags = np.array([[1, 2, 0, 1, 2], [0, 1, 2, 0, 0]])
    word_input = keras.Input((None,), dtype="int32")
    tag_input = keras.Input((None,), dtype="int32")
    emissions = keras.layers.Embedding(2, 3, mask_zero=True)(word_input)
    crf = CRF(3, **BIO)
    trainer = keras.Model([word_input, tag_input], crf(emissions, tag_input))
    trainer.compile(keras.optimizers.SGD(0.5), jit_compile=True)
    losses = trainer.fit([words, tags], epochs=15, verbose=0).history["loss"]
    assert losses[-1] < losses[0] / 4
    keras.Model(word_input, crf(emissions)).save(tmp_path / "m.keras")
    loaded = keras.saving.load_model(tmp_path / "m.keras")
    np.testing.assert_array_equal(loaded(words), tags)
    np.testing.assert_array_equal(loaded.layers[-1].allowed, crf.allowed)
    loaded.export(tmp_path / "export", verbose=False)
    assert_core_ops_only(tmp_path / "export")
    export = tf.saved_model.load(tmp_path / "export")
    np.testing.assert_array_equal(export.serve(words), tags)


@pytest.mark.parametrize(
    ("tags", "grammar"),
    [
        (["O", "B-x", "I-x", "B-y-z", "I-y-z"], r"(O|B-x(I-x)*|B-y-z(I-y-z)*)*"),
        (["O", *(f"{p}-{k}" for p in "BIES" for k in "xy")], r"(O|S-.|B-x(I-x)*E-x|B-y(I-y)*E-y)*"),
        (list("BILOU"), r"(O|U|BI*L)*"),
    ],
)
def test_span_constraints_allow_exactly_the_valid_sequences(tags, grammar):
    moves, starts, ends = span_constraints(tags).values()
    for path in itertools.product(range(len(tags)), repeat=3):
        allowed = starts[path[0]] and ends[path[-1]] and moves[path[:-1], path[1:]].all()
        assert allowed == bool(re.fullmatch(grammar, "".join(tags[i] for i in path)))


def test_constraints_of_the_wrong_shape_are_refused():
    with pytest.raises(ValueError, match=r"`allowed_starts` of shape \(3,\)"):
        CRF(3, allowed_starts=[True])


def test_the_methods_use_the_attached_mask():
    crf = random_crf(BIO)[0]
    words = np.array([[1, 2, 0, 0]])
    emissions = keras.layers.Embedding(3, 3, mask_zero=True)(words)
    tags = np.array([[1, 2, -1, 99]])
    short = tf.identity(emissions[:, :2])
    np.testing.assert_allclose(
        crf.log_likelihood(emissions, tags), crf.log_likelihood(short, tags[:, :2]), 1e-5
    )
    np.testing.assert_allclose(crf.viterbi(emissions)[1], crf.viterbi(short)[1], 1e-5)
    assert not crf.marginals(emissions).numpy()[:, 2:].any()


@pytest.mark.parametrize("tag", [-1, 3, 50])
def test_a_tag_out_of_range_never_gives_a_number(tag):
    crf = CRF(3)
    emissions = tf.zeros((2, 2, 3))
    tags = tf.constant([[0, tag], [1, 2]])
    with pytest.raises(ValueError, match="from 0 to 2"):
        crf.log_likelihood(emissions, tags)
    with pytest.raises(tf.errors.InvalidArgumentError, match="from 0 to 2"):
        tf.function(crf.log_likelihood)(emissions, tags)
    compiled = tf.function(crf.log_likelihood, jit_compile=True)(emissions, tags)
    np.testing.assert_allclose(compiled, [np.nan, -2 * np.log(3)], 1e-5)
    with pytest.raises(ValueError, match=r"`tags` of shape \(2, 2\)"):
        crf.log_likelihood(emissions, tags[:1])
