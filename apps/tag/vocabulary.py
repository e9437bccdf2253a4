"""Which words and features a tagger knows: none that would give away a word of one training sentence."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from recurra.apps.formats import TaggedSentence
from recurra.apps.modelling.lexicon import commonest
from recurra.apps.tag.embedding import FeatureEmbedding
from recurra.apps.tag.features import PREFIXES, SUFFIXES, keyed, word_features
from recurra.apps.tag.letters import letters_of
from recurra.apps.tag.network import TagNetwork
from recurra.apps.tag.typography import as_typed
from recurra.apps.text import normalise

MOST_FEATURES = 200_000
LEAST_HIDDEN = 0.1
SAMPLE_LETTERS = 500_000
RARITY = 0.5
OPEN_RARITY = 20  # for a model that can look names up, and so should not learn training's by heart
SHORT_AFFIX = 3  # characters


class Feature(NamedTuple):
    hidden_share: float  # how often training hides it
    column: int
    string: bytes


Features = dict[int, Feature]  # by hash


class Vocabulary(NamedTuple):
    words: list[str]
    of_words: Features
    of_letters: Features


def learn_vocabulary(sentences: Sequence[TaggedSentence], rarity: float, keep_rare: bool) -> Vocabulary:
    """Training hides a word's feature that was seen n times with probability rarity / (rarity + n), or more."""
    places: dict[str, list[int]] = {}  # each word's count, and its first and last sentence
    for number, sentence in enumerate(sentences):
        for token in sentence.tokens:
            place = places.setdefault(token, [0, number, number])
            place[0] += 1
            place[2] = number
    counts, first, last = np.array(list(places.values())).T
    words = normalise(tf.constant(list(places))).text
    # The two short ends of a long word do not spell it, and say much about its tag.
    lengths = np.array([0, *PREFIXES, *SUFFIXES, 0])
    is_long = tf.strings.length(words, unit="UTF8_CHAR").numpy() > 2 * SHORT_AFFIX
    is_harmless = is_long[:, None] & (lengths > 0) & (lengths <= SHORT_AFFIX)
    of_words = _common(word_features(words), counts, first, last, is_harmless | keep_rare, rarity, least=1)

    rng = np.random.default_rng(0)
    texts = [as_typed(sentences[i], rng)[0] for i in rng.permutation(len(sentences))]
    texts = texts[: 1 + np.searchsorted(np.cumsum([len(text) for text in texts]), SAMPLE_LETTERS)]
    letters = letters_of(tf.constant(texts))
    rows = letters.rows.numpy()
    of_letters = _common(letters.features, np.ones(len(rows)), rows, rows, keep_rare, RARITY, least=2)
    shared = [word for word, (_, start, end) in places.items() if start < end or keep_rare]
    return Vocabulary(shared, of_words, of_letters)


def _common(
    strings: Any,
    counts: np.ndarray,
    first: np.ndarray,
    last: np.ndarray,
    may_be_rare: Any,
    rarity: float,
    least: int,
) -> Features:
    """The commonest of [rows, columns] strings, from each row's count and its first and last sentence."""
    columns = strings.shape[1]
    keys, example, which = np.unique(keyed(strings).numpy().ravel(), return_index=True, return_inverse=True)
    totals = np.bincount(which, np.repeat(counts, columns))
    earliest = np.full(len(keys), last.max(initial=0))
    latest = np.zeros(len(keys), last.dtype)
    np.minimum.at(earliest, which, np.repeat(first, columns))
    np.maximum.at(latest, which, np.repeat(last, columns))
    is_allowed = earliest < latest
    is_allowed[which[np.broadcast_to(may_be_rare, strings.shape).ravel()]] = True
    kept = commonest(totals * is_allowed, MOST_FEATURES, least)
    shares = np.maximum(rarity / (rarity + totals[kept]), LEAST_HIDDEN)
    described = map(
        Feature,
        shares.tolist(),
        (example[kept] % columns).tolist(),
        strings.numpy().ravel()[example[kept]],
        strict=False,
    )
    return dict(zip(keys[kept].tolist(), described, strict=True))


def with_earlier(new: Vocabulary, earlier: TagNetwork, format: int, rarity: float) -> Vocabulary:
    """Adds what the `--from` model knew. Of a model in format 1, whatever it had seen only once is dropped."""
    named = {
        number: (column, string.encode())
        for column, ids in enumerate(earlier.config.feature_ids or ())
        for string, number in ids.items()
    }
    of_words = _features_of(earlier.words.features, named)
    if format == 1:
        once = rarity / (rarity + 1)
        of_words = {
            key: feature for key, feature in of_words.items() if not np.isclose(feature.hidden_share, once)
        }
    words = list(dict.fromkeys([*(earlier.config.words if format > 1 else ()), *new.words]))
    return Vocabulary(
        words, of_words | new.of_words, _features_of(earlier.segmenter.features, {}) | new.of_letters
    )


def _features_of(layer: FeatureEmbedding, named: dict[int, tuple[int, bytes]]) -> Features:
    keys = layer.lexicon.keys.numpy()[:-1].tolist()
    shares = layer.hidden_share.numpy()[1:].tolist()
    return {
        key: Feature(share, *named.get(number, (0, b"")))
        for number, (key, share) in enumerate(zip(keys, shares, strict=True), 1)
    }


def fill(layer: FeatureEmbedding, features: Features, earlier: FeatureEmbedding | None = None) -> None:
    """Gives the layer its features, and the vectors that `earlier` had for any of them."""
    keys = np.array(sorted(features), np.int64)
    layer.lexicon.fill(keys)
    layer.hidden_share.assign([0, *(features[key].hidden_share for key in keys.tolist())])
    if earlier is not None:
        # A new feature starts where it was until now: at the vector for an unknown one, whose id is 0.
        old_ids = np.append(0, earlier.lexicon.make_table().lookup(tf.constant(keys)))
        layer.embedding.table.assign(earlier.embedding.table.numpy()[old_ids])


def ids_by_column(features: Features) -> list[dict[str, int]]:
    """A lexicon of words' features in plain form, for a device that has no TensorFlow to hash with."""
    ids: list[dict[str, int]] = [{} for _ in range(len(PREFIXES) + len(SUFFIXES) + 2)]
    for number, key in enumerate(sorted(features), 1):
        ids[features[key].column][features[key].string.decode()] = number
    return ids
