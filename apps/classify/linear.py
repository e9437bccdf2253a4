"""A linear model on the n-grams that a text has, weighted by inverse document frequency.

It learns rare words from two examples, which a recurrent model cannot, and the two err differently.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import scipy.sparse
import tensorflow as tf

from recurra.apps.modelling.lexicon import Lexicon
from recurra.layers.typing import Tensor

LEAST_SQUARES = 1e-12  # stands for the length of a row that has no known n-gram


class Ngrams(NamedTuple):
    """Those of one kind, words or characters, once for each text that has them. The rows are sorted."""

    rows: Tensor
    ids: Tensor


class NgramModel(keras.layers.Layer):
    """Gives one-against-rest margins [texts, classes]."""

    def __init__(self, classes: int, features: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.lexicon = Lexicon(features)
        self.idf = self.add_weight((features + 1,), "zeros", trainable=False, name="idf")
        self.kernel = self.add_weight((features + 1, classes), "zeros", trainable=False, name="kernel")
        self.bias = self.add_weight((classes,), "zeros", trainable=False, name="bias")
        self.built = True

    def fill(self, keys: np.ndarray, idf: np.ndarray) -> None:
        self.lexicon.fill(keys)
        self.idf.assign(np.pad(idf, (1, self.idf.shape[0] - len(idf) - 1)))

    def call(self, kinds: Sequence[Ngrams], texts: Tensor) -> Tensor:
        """`texts` is their number."""
        margins = self.bias
        for ngrams in kinds:
            sums = tf.sparse.segment_sum(self.kernel.value, ngrams.ids, ngrams.rows, num_segments=texts)
            margins = margins + tf.expand_dims(self._scales(ngrams, texts), 1) * sums
        return margins

    def _scales(self, ngrams: Ngrams, texts: Tensor) -> Tensor:
        """The factors that give each text's features a length of one."""
        squares = tf.square(tf.gather(self.idf.value, ngrams.ids))
        return tf.math.rsqrt(tf.math.unsorted_segment_sum(squares, ngrams.rows, texts) + LEAST_SQUARES)

    def matrix(self, kinds: Sequence[Ngrams], texts: int) -> scipy.sparse.csr_array:
        """[texts, features], to fit on."""
        idf = self.idf.numpy()
        values = [idf[ngrams.ids] * self._scales(ngrams, texts).numpy()[ngrams.rows] for ngrams in kinds]
        rows, ids = (np.concatenate(parts).astype("int32") for parts in zip(*kinds, strict=True))
        return scipy.sparse.csr_array((np.concatenate(values), (rows, ids)), (texts, len(idf)))

    def assign(self, kernel: np.ndarray, bias: np.ndarray) -> None:
        """Takes machines that were fitted on `matrix`."""
        self.kernel.assign(kernel * self.idf.numpy()[:, None])  # so that `call` only has to add rows up
        self.bias.assign(bias)
