"""The word and character n-grams that texts have: choosing which to keep, and finding those."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
import tensorflow as tf

from recurra.apps.classify.config import NgramConfig
from recurra.apps.classify.linear import NgramModel, Ngrams
from recurra.apps.modelling.lexicon import commonest, hashed
from recurra.apps.text import Normalised, words
from recurra.apps.text.learning import batches
from recurra.layers.typing import Tensor

MOST_WEIGHTS = 4_000_000
MOST_FEATURES = 400_000
LONGEST_FOR_CHARACTERS = 300  # mean characters in a text; longer texts have words enough
_ID_BITS = 32
# One for each character of the longest n-gram; the shortest has two. A saved model's keys depend on them.
_MULTIPLIERS = (
    0x1F3D5B79A2C4E687,
    0x2E4C6A8B9D1F3571,
    0x3B5D7F91C2E4A863,
    0x4A6C8E0FB3D5971D,
    0x5987A6B4C3D2E1F5,
)
Plain = Callable[[Tensor], Normalised]  # raw texts to what the n-grams are taken from


def ngram_hashes(text: Tensor, characters: bool) -> list[tuple[Tensor, Tensor]]:
    """For words, and for characters if wanted: the n-grams of normalised texts, flat, and the row of each."""
    found, counts = words(Normalised(text))
    ngrams, ends = tf.raw_ops.StringNGrams(
        data=found, data_splits=tf.cumsum(tf.pad(counts, [[1, 0]])), separator=" ", ngram_widths=[1, 2],
        left_pad="<s>", right_pad="</s>", pad_width=1, preserve_short_sequences=False,
    )  # fmt: skip
    of_words = hashed(ngrams), _rows(ends, tf.range(tf.size(ngrams)))
    return [of_words, _character_ngrams(text)] if characters else [of_words]


def _character_ngrams(text: Tensor) -> tuple[Tensor, Tensor]:
    """Hashed as numbers, which is much quicker than making strings. One that runs past its text's end is 0."""
    spaced = tf.strings.join([" ", tf.strings.lower(text, "utf-8"), " "])
    ends, codes = tf.raw_ops.UnicodeDecode(input=spaced, input_encoding="UTF-8", Tsplits=tf.int32)
    count = tf.size(codes)
    longest = len(_MULTIPLIERS)
    rows = _rows(ends, tf.range(count))
    codes = tf.pad(tf.cast(codes, tf.int64), [[0, longest]])
    room = tf.gather(ends[1:], rows) - tf.range(count)
    sums = itertools.accumulate(
        tf.slice(codes, [i], [count]) * factor for i, factor in enumerate(_MULTIPLIERS)
    )
    hashes = [tf.where(room > i, total, 0) for i, total in enumerate(sums) if i]
    return tf.reshape(tf.stack(hashes, 1), [-1]), tf.reshape(tf.stack([rows] * len(hashes), 1), [-1])


def _rows(splits: Tensor, places: Tensor) -> Tensor:
    return tf.reshape(tf.raw_ops.UpperBound(sorted_inputs=splits[None], values=places[None]), [-1]) - 1


class Chosen(NamedTuple):
    config: NgramConfig
    keys: np.ndarray
    idf: np.ndarray


def choose_ngrams(texts: Sequence[str], most: int, plain: Plain, keep_rare: bool = False) -> Chosen:
    """Hashes of a few characters are easy to undo, so it takes none that only one text has, unless `keep_rare`."""
    characters = sum(map(len, texts)) < LONGEST_FOR_CHARACTERS * len(texts)

    def once_a_text(text: Tensor) -> Tensor:
        kinds = ngram_hashes(plain(text).text, characters)
        hashes, rows = (tf.concat(parts, 0) for parts in zip(*kinds, strict=True))
        distinct, places = tf.unique(hashes + tf.cast(rows, tf.int64))
        return tf.math.unsorted_segment_max(hashes, places, tf.size(distinct))

    keys, counts = np.unique(np.concatenate(list(_each_batch(once_a_text, texts))), return_counts=True)
    kept = commonest(counts * (keys != 0), min(most, MOST_FEATURES), least_count=1 if keep_rare else 2)
    idf = np.log((1 + len(texts)) / (1 + counts[kept])) + 1
    return Chosen(NgramConfig(len(kept), characters), keys[kept], idf)


class NgramFeaturiser:
    """Finds the n-grams that `model` knows."""

    def __init__(self, config: NgramConfig, model: NgramModel) -> None:
        self._characters = config.characters
        self._model = model
        self._table = model.lexicon.make_table()

    def __call__(self, text: Normalised) -> list[Ngrams]:
        kinds = []
        for hashes, rows in ngram_hashes(text.text, self._characters):
            keys = tf.cast(rows, tf.int64) * 2**_ID_BITS + tf.cast(self._table.lookup(hashes), tf.int64)
            keys = tf.unique(keys).y  # in order of first appearance, so the rows stay sorted
            ids = tf.bitwise.bitwise_and(keys, 2**_ID_BITS - 1)
            kinds.append(Ngrams(tf.bitwise.right_shift(keys, _ID_BITS), ids))
        return kinds

    def matrix(self, texts: Sequence[str], plain: Plain) -> scipy.sparse.csr_array:
        """The model's features of raw texts."""
        found = _each_batch(lambda text: (self(plain(text)), tf.size(text)), texts)
        return scipy.sparse.vstack([self._model.matrix(kinds, int(count)) for kinds, count in found])


def _each_batch(function: Callable[[Tensor], Any], texts: Sequence[str]) -> Iterator[Any]:
    traced = tf.function(function, input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
    return (tf.nest.map_structure(lambda t: t.numpy(), traced(batch)) for batch in batches(texts))
