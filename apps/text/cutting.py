"""Cuts long texts into parts, in the graph, so that a model never holds more than a part's worth of states."""

import functools
from collections.abc import Callable

import tensorflow as tf

from recurra.layers.typing import Tensor

PART_BYTES = 16_384  # a longer text is cut
_STRIDE = PART_BYTES // 2
_CHARACTER_BYTES = 4


def cut(text: Tensor, separator: str, inside_words: bool = True) -> tuple[Tensor, Tensor]:
    """Parts that join up to the [N] texts, flat, and the row of each. A text that fits is its one part.

    A part ends after a `separator`. Where there is none near, it ends between characters if `inside_words`.
    """
    whole, in_parts = _branches(separator, inside_words)
    fits = tf.reduce_all(tf.strings.length(text) <= PART_BYTES)
    if tf.executing_eagerly():
        return whole(text) if fits else in_parts(text)
    # As in `fix_unless`, this op costs nothing for the branch that it does not take.
    parts, rows = tf.raw_ops.StatelessIf(
        cond=fits, input=[text], Tout=[tf.string, tf.int32], then_branch=whole, else_branch=in_parts
    )
    parts.set_shape([None])
    rows.set_shape([None])
    return parts, rows


@functools.cache
def _branches(separator: str, inside_words: bool) -> list[Callable[..., tuple[Tensor, Tensor]]]:
    def whole(text: Tensor) -> tuple[Tensor, Tensor]:
        return text, tf.range(tf.size(text))

    def in_parts(text: Tensor) -> tuple[Tensor, Tensor]:
        return _in_parts(text, ord(separator), inside_words)

    spec = tf.TensorSpec([None], tf.string)
    with tf.init_scope():
        return [tf.function(f, autograph=False).get_concrete_function(spec) for f in (whole, in_parts)]


def _in_parts(text: Tensor, separator: int, inside_words: bool) -> tuple[Tensor, Tensor]:
    """Each cut starts at a multiple of the stride, and moves back to the last good place."""
    sizes = tf.strings.length(text)
    joined = tf.strings.reduce_join(text, 0)
    codes = tf.cast(tf.io.decode_raw(joined, tf.uint8), tf.int32)
    origins = tf.cumsum(sizes, exclusive=True)
    counts = tf.where(sizes > PART_BYTES, (sizes - 1) // _STRIDE + 1, 1)
    rows = tf.repeat(tf.range(tf.size(text)), counts)
    origin = tf.gather(origins, rows)
    wanted = origin + _STRIDE * (tf.range(tf.size(rows)) - tf.gather(tf.cumsum(counts, exclusive=True), rows))

    def last_of(places: Tensor) -> Tensor:
        places = tf.concat([[0], tf.cast(places[:, 0], tf.int32)], 0)
        return tf.gather(places, tf.searchsorted(places, wanted, side="right") - 1)

    starts = last_of(tf.where(codes == separator) + 1)
    if inside_words:
        character = tf.maximum(last_of(tf.where(codes // 64 != 2)), wanted - _CHARACTER_BYTES)
        starts = tf.where(starts > wanted - _STRIDE, starts, character)
    starts = tf.where(wanted == origin, origin, tf.maximum(starts, origin))
    lengths = tf.concat([starts[1:], [tf.size(codes)]], 0) - starts
    kept = tf.where((lengths > 0) | (tf.gather(sizes, rows) == 0))[:, 0]
    parts = tf.strings.substr(joined + " ", tf.gather(starts, kept), tf.gather(lengths, kept))
    return tf.ensure_shape(parts, [None]), tf.gather(rows, kept)
