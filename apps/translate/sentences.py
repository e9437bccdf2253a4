"""Cuts lines into sentences and joins their translations, in the graph.

A model that was trained on single sentences stops after the first.
"""

import tensorflow as tf

from recurra.apps.text import Normalised
from recurra.apps.text.splitting import split
from recurra.layers.typing import Tensor

_KEPT_STOP = "\x01"  # normalised text has no control characters
_SHORT_FORMS = "mrs?|ms|dr|prof|st|jr|sr|mt|vs|nr|hr|fr|mme|sra|ca|bzw|etc|inc|fig"
_ABBREVIATION = rf"(^|[ (\"])((?:\pL\.)*\pL|\d{{1,2}}|(?i:{_SHORT_FORMS}))\. "
_CLOSERS = "[\"'”’»“)）」』]*"
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\x{3000}-\x{303f}\x{ff00}-\x{ffef}]"


def split_sentences(text: Normalised, longest: int) -> tuple[Tensor, Tensor]:
    """Sentences of at most about `longest` characters, flat, and the row of each."""
    marked = text.text
    for _ in range(2):  # a match uses up the space that the next one starts with
        marked = tf.strings.regex_replace(marked, _ABBREVIATION, rf"\1\2{_KEPT_STOP} ")
    marked = tf.strings.regex_replace(marked, f"([.!?؟।]{_CLOSERS}) |([。！？]+{_CLOSERS})", "\\1\\2\n")
    sentences, rows = split(tf.strings.regex_replace(marked, _KEPT_STOP, "."), "\n")
    cut = tf.strings.regex_replace(sentences, f".{{1,{longest}}}(?: |$)|.{{{longest}}}", "\\0\n")
    parts, owners = split(cut, "\n")
    return parts, tf.gather(rows, owners)


def join_sentences(sentences: Tensor, rows: Tensor, count: Tensor) -> Tensor:
    """With a space between them, except after Chinese or Japanese."""
    joined = tf.strings.unsorted_segment_join(sentences, rows, count, "\n")
    joined = tf.strings.regex_replace(
        joined, f"({_UNSPACED}[”’]?)\n+|\ufffd", r"\1"
    )  # U+FFFD: half a character
    return tf.strings.strip(tf.strings.regex_replace(joined, "[\n ]+", " "))
