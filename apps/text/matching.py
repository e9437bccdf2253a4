"""Greedy longest match, in the graph and with no loop."""

from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from recurra.apps.text.splitting import split

LONGEST_PIECE = 100  # bytes; a length has to fit in an ASCII character below _CUT
_CUT = "~"
_ID_BITS = 24
_BLOCK_BYTES = 65_536


class Matcher(tf.Module):
    """Spells words with pieces, taking the longest that fits each time. Every byte must be a piece."""

    def __init__(self, ids: Mapping[bytes, int]) -> None:
        super().__init__()
        # With the length in the high bits, the largest entry is the longest match.
        entries = np.array([len(piece) << _ID_BITS | id_ for piece, id_ in ids.items()], np.int32)
        self._reach = np.ones(256, np.int64)  # the longest piece that starts with each byte
        np.maximum.at(self._reach, [piece[0] for piece in ids], entries >> _ID_BITS)
        with tf.init_scope():
            self._table = tf.lookup.StaticHashTable(
                tf.lookup.KeyValueTensorInitializer(list(ids), entries), 0
            )

    def __call__(self, words: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The ids that spell [W] words, flat, and the word that each belongs to."""
        entries, splits = self._longest_at_each_byte(words)
        # Following matches end to end is sequential, and RE2 does it in one op: with each byte's match
        # length written as a character, the pattern reads a length and skips the rest of that match.
        lengths = tf.raw_ops.UnicodeEncode(
            input_values=tf.bitwise.right_shift(entries, _ID_BITS),
            input_splits=splits,
            output_encoding="UTF-8",
        )
        hop = "|".join(rf"\x{n:02x}[[:ascii:]]{{0,{n - 1}}}" for n in range(1, self._reach.max() + 1))
        hops, word = split(tf.strings.regex_replace(lengths, hop, r"\0" + _CUT), _CUT)
        taken = tf.gather(entries, tf.cumsum(tf.strings.length(hops), exclusive=True))
        return tf.bitwise.bitwise_and(taken, (1 << _ID_BITS) - 1), word

    def _longest_at_each_byte(self, words: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The longest match at each byte where a piece may start, flat, and their splits by word."""
        sizes = tf.cast(tf.strings.length(words), tf.int64)
        one = tf.constant(1, tf.int64)
        tried = tf.where(self._table.lookup(words) > 0, one, sizes)  # most words are one piece
        first = tf.cumsum(sizes, exclusive=True)
        splits, starts = tf.raw_ops.RaggedRange(starts=first, limits=first + tried, deltas=one)
        _, room = tf.raw_ops.RaggedRange(starts=sizes, limits=sizes - tried, deltas=-one)

        joined = tf.strings.reduce_join(words, 0)
        leading = tf.cast(tf.gather(tf.io.decode_raw(joined, tf.uint8), starts), tf.int32)
        room = tf.minimum(room, tf.gather(self._reach, leading))
        if not tf.executing_eagerly():  # an export hands over a part of a text at a time
            return self._longest(joined, starts, room), splits
        blocks = (slice(at, at + _BLOCK_BYTES) for at in range(0, len(starts) + 1, _BLOCK_BYTES))
        return tf.concat([self._longest(joined, starts[block], room[block]) for block in blocks], 0), splits

    def _longest(self, joined: tf.Tensor, starts: tf.Tensor, room: tf.Tensor) -> tf.Tensor:
        """Tries every length up to `room` at each of `starts`."""
        needed = np.arange(self._reach.max() + 1)
        needed[0] = LONGEST_PIECE + 1  # so that a column's number is its length, and none is empty
        start, length = tf.unstack(tf.where(tf.expand_dims(room, 1) >= needed), axis=1)
        candidates = tf.strings.substr(joined, tf.gather(starts, start), length)
        return tf.math.segment_max(self._table.lookup(candidates), start)
