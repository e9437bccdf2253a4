from collections import Counter

import numpy as np
import pytest
import tensorflow as tf
from scipy.special import softmax

from recurra.apps.classify.linear import NgramModel
from recurra.apps.classify.ngrams import NgramFeaturiser, choose_ngrams
from recurra.apps.classify.pooling import Pooling
from recurra.apps.text import normalise

TEXTS = ["the cat sat", "the cat and the cat", "", "a", "猫 sat on the mat", "abab abab"]


def ngrams_of(text):
    words = ["<s>", *text.split(), "</s>"]
    spaced = f" {text} "
    of_words = {*words[1:-1], *zip(words, words[1:], strict=False)}
    return of_words, {spaced[i : i + n] for n in range(2, 6) for i in range(len(spaced) - n + 1)}


def test_ngram_features_match_sets_of_strings():
    config, keys, idf = choose_ngrams(TEXTS, 1000, normalise, keep_rare=True)
    model = NgramModel(2, config.features)
    model.fill(keys, idf)
    featuriser = NgramFeaturiser(config, model)
    matrix = featuriser.matrix(TEXTS, normalise)

    blocks = []
    for sets in zip(*map(ngrams_of, TEXTS), strict=True):
        present = np.array([[gram in found for gram in set().union(*sets)] for found in sets])
        weighted = present * (np.log((1 + len(TEXTS)) / (1 + present.sum(axis=0))) + 1)
        blocks.append(weighted / np.linalg.norm(weighted, axis=1, keepdims=True))
    expected = np.hstack(blocks)
    np.testing.assert_allclose((matrix @ matrix.T).toarray(), expected @ expected.T, atol=1e-5)

    weights = np.random.default_rng(0).normal(size=model.kernel.shape)
    model.kernel.assign(weights * model.idf.numpy()[:, None])
    np.testing.assert_allclose(
        model.call(featuriser(normalise(tf.constant(TEXTS))), len(TEXTS)), matrix @ weights, atol=1e-4
    )


@pytest.mark.parametrize("kind", ["max", "mean", "last", "attention"])
def test_pooling_matches_numpy(kind):
    lengths = np.array([3, 1, 4], "int32")
    pooling = Pooling(kind, 6)
    states = np.random.default_rng(0).normal(size=(8, 6)).astype("float32")
    reference = {
        "max": lambda rows: rows.max(axis=0),
        "mean": lambda rows: rows.mean(axis=0),
        "last": lambda rows: np.concatenate([rows[-1, :3], rows[0, 3:]]),
        "attention": lambda rows: softmax(rows @ pooling.attention.kernel.numpy()[:, 0]) @ rows,
    }[kind]
    expected = [reference(rows) for rows in np.split(states, [3, 4])]
    vectors, log_weights = pooling(states, lengths)
    np.testing.assert_allclose(vectors, expected, atol=1e-5)
    as_parts = pooling.joined(vectors, log_weights, np.array([0, 1, 1], "int32"))
    np.testing.assert_allclose(as_parts, [expected[0], reference(states[3:])], atol=1e-5)


def test_no_ngram_is_taken_from_one_text_alone():
    _, keys, _ = choose_ngrams(TEXTS, 1000, normalise)
    shared = [
        Counter(gram for found in sets for gram in found) for sets in zip(*map(ngrams_of, TEXTS), strict=True)
    ]
    assert len(keys) == sum(count > 1 for counts in shared for count in counts.values())
