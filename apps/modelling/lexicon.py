"""Numbers the features that training saw. It holds their hashes, so it is saved like any weight."""

from functools import cached_property
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from recurra.apps.modelling.exporting import is_exporting
from recurra.layers.typing import Tensor

_LAST = np.iinfo(np.int64).max


def hashed(strings: Tensor) -> Tensor:
    return tf.strings.to_hash_bucket_fast(strings, _LAST)


def commonest(counts: np.ndarray, most: int, least_count: int = 1) -> np.ndarray:
    """The indices of the largest counts, in ascending order."""
    return np.sort(np.argsort(-counts, kind="stable")[: min(most, int((counts >= least_count).sum()))])


class Lexicon(keras.layers.Layer):
    """Hashes to ids from 1 to `size`, and to 0 for any other."""

    def __init__(self, size: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.keys = self.add_weight((size + 1,), "zeros", dtype="int64", trainable=False, name="keys")
        self.built = True

    def fill(self, sorted_keys: np.ndarray) -> None:
        self.keys.assign(
            np.pad(sorted_keys, (0, self.keys.shape[0] - len(sorted_keys)), constant_values=_LAST)
        )

    def call(self, hashes: Tensor) -> Tensor:
        if is_exporting():
            return self._table.lookup(hashes)
        keys, flat = self.keys.value.read_value(), tf.reshape(hashes, [-1])
        places = tf.raw_ops.LowerBound(sorted_inputs=keys[None], values=flat[None])[0]
        ids = tf.where(tf.gather(keys, places) == flat, places + 1, 0)
        return tf.ensure_shape(tf.reshape(ids, tf.shape(hashes)), hashes.shape)

    @cached_property
    def _table(self) -> tf.lookup.StaticHashTable:
        """Several times faster than the search, but it cannot change."""
        with tf.init_scope():
            keys, first = np.unique(self.keys.numpy(), return_index=True)
            return tf.lookup.StaticHashTable(
                tf.lookup.KeyValueTensorInitializer(keys, first.astype("int32") + 1), 0
            )
