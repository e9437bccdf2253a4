"""Between a padded batch and a flat one, which holds the unmasked steps alone, row after row."""

import tensorflow as tf

from recurra.layers.typing import Tensor


def true_places(mask: Tensor) -> Tensor:
    """The places in the flattened `mask` where it holds."""
    return tf.reshape(tf.where(tf.reshape(mask, [-1])), [-1])


def spread(flat: Tensor, mask: Tensor) -> Tensor:
    """[tokens, ...] to [batch, steps, ...], with zeros where `mask` is false."""
    return tf.scatter_nd(tf.where(mask), flat, [*tf.unstack(tf.shape(mask, tf.int64)), *flat.shape[1:]])


def flatten(padded: Tensor, mask: Tensor) -> Tensor:
    """The reverse of `spread`."""
    return tf.gather_nd(padded, tf.where(mask))
