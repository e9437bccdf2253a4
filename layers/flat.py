"""Between a padded batch and a flat one, which holds the unmasked steps alone, row after row. For TensorFlow."""

import tensorflow as tf

from recurra.layers.typing import Tensor


def spread(flat: Tensor, mask: Tensor) -> Tensor:
    """[tokens, ...] to [batch, steps, ...], with zeros where `mask` is false."""
    return tf.scatter_nd(tf.where(mask), flat, [*tf.unstack(tf.shape(mask, tf.int64)), *flat.shape[1:]])


def flatten(padded: Tensor, mask: Tensor) -> Tensor:
    """The reverse of `spread`."""
    return tf.gather_nd(padded, tf.where(mask))


def mask_of(lengths: Tensor) -> Tensor:
    """[batch, longest], with a step even if every row is empty."""
    return tf.range(tf.maximum(tf.reduce_max(lengths), 1)) < tf.expand_dims(lengths, 1)


def rows_of(lengths: Tensor) -> Tensor:
    """The row of each token of a flat batch."""
    return tf.unstack(tf.where(mask_of(lengths)), axis=1)[0]
