"""Texts as tokens: where the segmenter says, or at tabs."""

from typing import NamedTuple

import tensorflow as tf

from recurra.apps.tag.letters import Letters, following
from recurra.apps.text.splitting import count_rows
from recurra.layers.typing import Tensor


class Tokens(NamedTuple):
    """A batch's, flat. `start` and `end` count code points in the token's own text."""

    text: Tensor
    start: Tensor
    end: Tensor
    lengths: Tensor  # [batch]


def segmented(letters: Letters, logits: Tensor, spaced_words: bool) -> Tokens:
    """A token starts where its logit is above 0, and after any space that a word cannot hold."""
    opens = (logits > 0) | (letters.after_break if spaced_words else letters.after_space)
    first = tf.where(opens)[:, 0]
    last = tf.where(following(opens, True))[:, 0]
    first_byte = tf.gather(letters.first_byte, first)
    text = tf.strings.substr(letters.joined, first_byte, tf.gather(letters.end_byte, last) - first_byte)
    return Tokens(
        text=tf.ensure_shape(text, [None]),
        start=tf.gather(letters.start, first),
        end=tf.gather(letters.end, last),
        lengths=count_rows(tf.cast(tf.gather(letters.rows, first), tf.int64), letters.counts),
    )


def before_tabs(text: Tensor) -> Tokens:
    """What follows a text's last tab is no token."""
    places, pieces, _ = tf.raw_ops.StringSplit(input=text, delimiter="\t", skip_empty=False)
    rows, numbers = tf.unstack(places, axis=1)
    sizes = tf.strings.length(pieces, unit="UTF8_CHAR")
    start = tf.cumsum(sizes + 1, exclusive=True)
    start -= tf.gather(start, tf.range(tf.size(pieces, tf.int64)) - numbers)
    lengths = tf.maximum(count_rows(rows, text) - 1, 0)
    kept = tf.where(tf.cast(numbers, tf.int32) < tf.gather(lengths, rows))[:, 0]
    return Tokens(tf.gather(pieces, kept), tf.gather(start, kept), tf.gather(start + sizes, kept), lengths)
