"""Numbers the features that training saw, by their hashes."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from recurra.layers.typing import Tensor

_LAST = np.iinfo(np.int64).max


def hashed(strings: Tensor) -> Tensor:
    return tf.strings.to_hash_bucket_fast(strings, _LAST)


def commonest(counts: np.ndarray, most: int, least_count: int = 1) -> np.ndarray:
    """The indices of the largest counts, in ascending order."""
    return np.sort(np.argsort(-counts, kind="stable")[: min(most, int((counts >= least_count).sum()))])


class Lexicon(keras.layers.Layer):
    """The hash of the feature in each row of a table, after row 0. It is saved with the table, like any weight."""

    def __init__(self, size: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.keys = self.add_weight((size + 1,), "zeros", dtype="int64", trainable=False, name="keys")
        self.built = True

    def fill(self, sorted_keys: np.ndarray) -> None:
        spare = self.keys.shape[0] - len(sorted_keys)
        self.keys.assign(np.pad(sorted_keys, (0, spare), constant_values=_LAST))

    def make_table(self) -> tf.lookup.StaticHashTable:
        """For a featuriser: from each hash that the lexicon has now to its row, and from any other to 0."""
        keys = self.keys.numpy()
        # TensorFlow cannot make an empty table, so the first spare key is in it too.
        keys = keys[: np.searchsorted(keys, _LAST) + 1]
        rows = np.where(keys == _LAST, 0, np.arange(len(keys)) + 1).astype("int32")
        with tf.init_scope(), tf.device("CPU"):
            return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, rows), 0)
