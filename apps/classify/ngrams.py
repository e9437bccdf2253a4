"""A linear model on TF-IDF of word and character n-grams.

It learns rare words from a few examples, which a recurrent model cannot, and the two err differently.
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import numpy as np
import scipy.sparse
import tensorflow as tf
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

from recurra.apps.modelling.lexicon import Lexicon, commonest, hashed
from recurra.apps.text import Normalised, words
from recurra.apps.text.learning import batches
from recurra.layers.typing import Tensor

MOST_WEIGHTS = 4_000_000
MOST_FEATURES = 400_000
CHARACTER_WIDTHS = [2, 3, 4, 5]
LONGEST_FOR_CHARACTERS = 300  # mean characters in a text; longer texts have words enough
_BITS = 32
Plain = Callable[[Tensor], Normalised]  # raw texts to what the n-grams are taken from


def ngram_hashes(text: Tensor, characters: bool) -> tuple[Tensor, Tensor]:
    """The n-grams of normalised texts, flat, and the row of each. Word n-grams hash to even numbers."""
    found, counts = words(Normalised(text))
    splits = tf.cumsum(tf.pad(tf.cast(counts, tf.int64), [[1, 0]]))
    kinds = [(found, splits, " ", [1, 2])]
    if characters:
        codes = tf.raw_ops.UnicodeDecode(
            input=" " + tf.strings.lower(text, "utf-8") + " ", input_encoding="UTF-8"
        )
        letters = tf.raw_ops.UnicodeEncode(
            input_values=codes.char_values,
            input_splits=tf.range(tf.size(codes.char_values) + 1),
            output_encoding="UTF-8",
        )
        kinds.append((letters, codes.row_splits, "", CHARACTER_WIDTHS))
    hashes, rows = [], []
    for kind, (tokens, splits, separator, widths) in enumerate(kinds):
        ngrams, ends = tf.raw_ops.StringNGrams(
            data=tokens, data_splits=splits, separator=separator, ngram_widths=widths,
            left_pad="<s>", right_pad="</s>", pad_width=1 - kind, preserve_short_sequences=False,
        )  # fmt: skip
        hashes.append(tf.bitwise.bitwise_or(tf.bitwise.bitwise_and(hashed(ngrams), -4), kind))
        places = tf.range(tf.size(ngrams, tf.int64))
        rows.append(tf.raw_ops.UpperBound(sorted_inputs=ends[None, 1:], values=places[None])[0])
    return tf.concat(hashes, 0), tf.concat(rows, 0)


def choose_ngrams(
    texts: Sequence[str], classes: int, plain: Plain
) -> tuple[dict[str, Any], np.ndarray, np.ndarray]:
    """An `NgramModel`'s options for these texts, and the keys and inverse document frequencies to fill it."""
    characters = sum(map(len, texts)) < LONGEST_FOR_CHARACTERS * len(texts)

    def once_a_text(text: Tensor) -> Tensor:
        hashes, rows = ngram_hashes(plain(text).text, characters)
        distinct, places = tf.unique(tf.bitwise.bitwise_xor(hashes, tf.cast(rows, tf.int64)))
        return tf.math.unsorted_segment_max(hashes, places, tf.size(distinct))

    keys, counts = np.unique(np.concatenate(list(_each_batch(once_a_text, texts))), return_counts=True)
    kept = commonest(counts, min(MOST_FEATURES, MOST_WEIGHTS // classes))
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
        self.characters = characters
        self.lexicon = Lexicon(features)
        shapes = {"idf": (features + 1,), "kernel": (features + 1, classes), "bias": (classes,)}
        self.idf, self.kernel, self.bias = (
            self.add_weight(shape, "zeros", trainable=False, name=name) for name, shape in shapes.items()
        )
        self.built = True

    def fill(self, keys: np.ndarray, idf: np.ndarray) -> None:
        self.lexicon.fill(keys)
        self.idf.assign(np.pad(idf, (1, self.idf.shape[0] - len(idf) - 1)))

    def features(self, text: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Rows, ids and values of the TF-IDF matrix. Words and characters each have unit length."""
        hashes, rows = ngram_hashes(text, self.characters)
        groups = tf.cast(rows, tf.int64) * 2 + tf.bitwise.bitwise_and(hashes, 1)
        keys = tf.bitwise.left_shift(groups, _BITS) + tf.cast(self.lexicon(hashes), tf.int64)
        keys, _, counts = tf.unique_with_counts(keys)
        groups, ids = tf.bitwise.right_shift(keys, _BITS), tf.bitwise.bitwise_and(keys, 2**_BITS - 1)
        rows, counts = groups // 2, tf.cast(counts, tf.float32)
        values = (1 + tf.math.log(counts)) * tf.gather(self.idf.value, ids)
        squares = tf.math.unsorted_segment_sum(tf.square(values), groups, 2 * tf.size(text))
        return rows, ids, values * tf.gather(tf.math.rsqrt(squares + 1e-12), groups)

    def call(self, text: Tensor) -> Tensor:
        rows, ids, values = self.features(text)
        shape = [tf.size(text, tf.int64), self.kernel.shape[0]]
        product = tf.raw_ops.SparseTensorDenseMatMul(
            a_indices=tf.stack([rows, ids], 1), a_values=values, a_shape=shape, b=self.kernel.value
        )
        return product + self.bias

    def matrix(self, texts: Sequence[str], plain: Plain) -> scipy.sparse.csr_array:
        """TF-IDF of raw texts."""

        def block(text: Tensor) -> tuple[Tensor, ...]:
            return tf.size(text), *self.features(plain(text).text)

        return scipy.sparse.vstack(
            [
                scipy.sparse.csr_array(
                    (values, (rows.astype("i"), ids.astype("i"))), (size, self.idf.shape[0])
                )
                for size, rows, ids, values in _each_batch(block, texts)
            ]
        )

    def fit(self, matrix: scipy.sparse.csr_array, targets: np.ndarray) -> None:
        """A support vector machine for each column of the boolean `targets` [texts, classes]."""
        kernel, bias = np.zeros(self.kernel.shape, "float32"), np.where(targets[0], 1.0, -1.0)
        matrix = matrix.astype("float64")
        for label, column in enumerate(targets.T):
            if column.any() and not column.all():
                with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                    machine = LinearSVC(dual=True, tol=0.05, random_state=0).fit(matrix, column)
                kernel[:, label], bias[label] = machine.coef_[0], machine.intercept_[0]
        self.kernel.assign(kernel)
        self.bias.assign(bias)


def _each_batch(function: Callable[[Tensor], Any], texts: Sequence[str]) -> Iterator[Any]:
    traced = tf.function(function, input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
    return (tf.nest.map_structure(lambda t: t.numpy(), traced(batch)) for batch in batches(texts))
