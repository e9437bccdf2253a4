"""A linear model on the word and character n-grams that a text has, weighted by inverse document frequency.

It learns rare words from two examples, which a recurrent model cannot, and the two err differently.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import numpy as np
import scipy.sparse
import tensorflow as tf

from recurra.apps.modelling.lexicon import Lexicon, commonest, hashed
from recurra.apps.text import Normalised, words
from recurra.apps.text.learning import batches
from recurra.layers.typing import Tensor

MOST_WEIGHTS = 4_000_000
MOST_FEATURES = 400_000
LONGEST_FOR_CHARACTERS = 300  # mean characters in a text; longer texts have words enough
# The SVM's cost of an error. N-grams of one text let it fit that text alone, which regularises the others.
ERROR_COST, ERROR_COST_WITH_RARE = 0.4, 1.0
_BITS = 32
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
    count, longest = tf.size(codes), len(_MULTIPLIERS)
    rows, codes = _rows(ends, tf.range(count)), tf.pad(tf.cast(codes, tf.int64), [[0, longest]])
    room = tf.gather(ends[1:], rows) - tf.range(count)
    sums = itertools.accumulate(
        tf.slice(codes, [i], [count]) * factor for i, factor in enumerate(_MULTIPLIERS)
    )
    hashes = [tf.where(room > i, total, 0) for i, total in enumerate(sums) if i]
    return tf.reshape(tf.stack(hashes, 1), [-1]), tf.reshape(tf.stack([rows] * len(hashes), 1), [-1])


def _rows(splits: Tensor, places: Tensor) -> Tensor:
    return tf.reshape(tf.raw_ops.UpperBound(sorted_inputs=splits[None], values=places[None]), [-1]) - 1


def choose_ngrams(
    texts: Sequence[str], classes: int, plain: Plain, keep_rare: bool = False
) -> tuple[dict[str, Any], np.ndarray, np.ndarray]:
    """An `NgramModel`'s options for these texts, and the keys and inverse document frequencies to fill it.

    Hashes of a few characters are easy to undo, so it takes none that only one text has, unless `keep_rare`.
    """
    characters = sum(map(len, texts)) < LONGEST_FOR_CHARACTERS * len(texts)

    def once_a_text(text: Tensor) -> Tensor:
        hashes, rows = (
            tf.concat(x, 0) for x in zip(*ngram_hashes(plain(text).text, characters), strict=True)
        )
        distinct, places = tf.unique(hashes + tf.cast(rows, tf.int64))
        return tf.math.unsorted_segment_max(hashes, places, tf.size(distinct))

    keys, counts = np.unique(np.concatenate(list(_each_batch(once_a_text, texts))), return_counts=True)
    kept = commonest(counts * (keys != 0), min(MOST_FEATURES, MOST_WEIGHTS // classes), 1 if keep_rare else 2)
    keys, counts = keys[kept], counts[kept]
    return (
        {"features": len(keys), "characters": characters},
        keys,
        np.log((1 + len(texts)) / (1 + counts)) + 1,
    )


class NgramModel(keras.layers.Layer):
    """Normalised texts [batch] to one-against-rest margins [batch, classes]."""

    def __init__(self, classes: int, features: int, characters: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.characters, self.error_cost = characters, ERROR_COST
        self.lexicon = Lexicon(features)
        shapes = {"idf": (features + 1,), "kernel": (features + 1, classes), "bias": (classes,)}
        self.idf, self.kernel, self.bias = (
            self.add_weight(shape, "zeros", trainable=False, name=name) for name, shape in shapes.items()
        )
        self.built = True

    def fill(self, keys: np.ndarray, idf: np.ndarray, has_rare: bool = False) -> None:
        self.error_cost = ERROR_COST_WITH_RARE if has_rare else ERROR_COST
        self.lexicon.fill(keys)
        self.idf.assign(np.pad(idf, (1, self.idf.shape[0] - len(idf) - 1)))

    def features(self, text: Tensor) -> list[tuple[Tensor, Tensor, Tensor]]:
        """For words and for characters: rows, ids, and the factor [batch, 1] that gives a row unit length."""
        kinds = []
        for hashes, rows in ngram_hashes(text, self.characters):
            keys = tf.cast(rows, tf.int64) * 2**_BITS + tf.cast(self.lexicon(hashes), tf.int64)
            keys = tf.unique(keys).y  # in order of first appearance, so the rows stay sorted
            rows, ids = tf.bitwise.right_shift(keys, _BITS), tf.bitwise.bitwise_and(keys, 2**_BITS - 1)
            squares = tf.math.unsorted_segment_sum(
                tf.square(tf.gather(self.idf.value, ids)), rows, tf.size(text)
            )
            kinds.append((rows, ids, tf.expand_dims(tf.math.rsqrt(squares + 1e-12), 1)))
        return kinds

    def call(self, text: Tensor) -> Tensor:
        margins = (
            scale * tf.sparse.segment_sum(self.kernel.value, ids, rows, num_segments=tf.size(text))
            for rows, ids, scale in self.features(text)
        )
        return sum(margins, self.bias)

    def matrix(self, texts: Sequence[str], plain: Plain) -> scipy.sparse.csr_array:
        """The features of raw texts."""
        blocks, idf = [], self.idf.numpy()
        for kinds in _each_batch(lambda text: self.features(plain(text).text), texts):
            rows, ids, values = map(
                np.concatenate, zip(*((r, i, idf[i] * scale[r, 0]) for r, i, scale in kinds), strict=True)
            )
            shape = (len(kinds[0][2]), len(idf))
            blocks.append(scipy.sparse.csr_array((values, (rows.astype("i"), ids.astype("i"))), shape))
        return scipy.sparse.vstack(blocks)

    def assign(self, kernel: np.ndarray, bias: np.ndarray) -> None:
        """Takes machines that were fitted on `matrix`."""
        self.kernel.assign(kernel * self.idf.numpy()[:, None])  # so that `call` only has to add rows up
        self.bias.assign(bias)


def _each_batch(function: Callable[[Tensor], Any], texts: Sequence[str]) -> Iterator[Any]:
    traced = tf.function(function, input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
    return (tf.nest.map_structure(lambda t: t.numpy(), traced(batch)) for batch in batches(texts))
