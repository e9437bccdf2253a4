"""Bracketed trees, read in the graph. Nodes come in the order that `recurra.layers.trees` gives them."""

import tensorflow as tf

from recurra.apps.formats.text.limits import MOST_TREE_BYTES, MOST_TREE_DEPTH
from recurra.apps.modelling.bounded import require
from recurra.apps.text import Normalised, normalise, words
from recurra.apps.text.splitting import count_rows, split
from recurra.layers.trees import balanced_split
from recurra.layers.typing import Tensor

MOST_BALANCED_LEVELS = MOST_TREE_BYTES.bit_length()


def tokens(text: Tensor) -> tuple[Tensor, Tensor]:
    """Words and brackets, flat, and the row of each. Labels are dropped, with the brackets of one word."""
    text = tf.strings.regex_replace(text, r"\(\s*[^()\s]+\s+([^()\s]+)\s*\)", r" \1 ")
    text = tf.strings.regex_replace(text, r"\(\s*[^()\s]*", " ( ")
    return split(tf.strings.regex_replace(text, r"\)", " ) "), " \t\n\r\f")


def _depths(found: Tensor) -> Tensor:
    """How much deeper each token goes."""
    return tf.cast(found == "(", tf.int32) - tf.cast(found == ")", tf.int32)


def is_tree(text: Tensor) -> Tensor:
    """Whether each text is exactly one tree."""
    found, rows = tokens(text)
    moves = _depths(found)
    size = tf.size(text)
    totals = tf.math.unsorted_segment_sum(moves, rows, size)
    depths = tf.cumsum(moves) - tf.gather(tf.cumsum(totals, exclusive=True), rows)
    roots = tf.math.unsorted_segment_sum(tf.cast(depths <= 0, tf.int32), rows, size)
    bracketed = tf.strings.regex_full_match(text, r"(?s)\s*\(.*\)\s*")
    hollow = tf.strings.regex_full_match(text, r"(?s).*\(\s*[^()\s]*\s*\).*")
    return bracketed & ~hollow & (totals == 0) & (roots == 1)


def leaves(text: Tensor) -> Normalised:
    """The words of each tree. A text that is no tree stays as it is."""
    unlabelled = tf.strings.regex_replace(text, r"\(\s*[^()\s]*|\)", " ")
    return normalise(tf.where(is_tree(text), unlabelled, text))


def balanced(text: Normalised) -> Tensor:
    """Plain texts as bracketed trees, of the shape that `recurra.layers.trees.balanced` gives."""
    found, counts = words(Normalised(tf.where(text.text == "", ".", text.text)))
    found = tf.where(found == "(", "-LRB-", tf.where(found == ")", "-RRB-", found))
    rows = tf.repeat(tf.range(tf.size(counts)), counts)
    place = tf.range(tf.size(found)) - tf.gather(tf.cumsum(counts, exclusive=True), rows)
    opened, closed = _balanced_brackets(place, tf.gather(counts, rows))

    def marks(mark: str, count: Tensor) -> Tensor:
        return tf.gather([mark * n for n in range(MOST_BALANCED_LEVELS + 1)], count)

    marked = marks("(_ ", opened) + found + marks(")", closed)
    return tf.strings.unsorted_segment_join(marked, rows, tf.size(counts), " ")


def _balanced_brackets(place: Tensor, length: Tensor) -> tuple[Tensor, Tensor]:
    """How many brackets open before each word, and how many close after it. Each word follows its span down."""

    def descend(start: Tensor, stop: Tensor, opened: Tensor, closed: Tensor) -> tuple[Tensor, ...]:
        is_inner = stop - start > 1
        opened += tf.cast(is_inner & (place == start), tf.int32)
        closed += tf.cast(is_inner & (place == stop - 1), tf.int32)
        middle = balanced_split(start, stop)
        is_left = place < middle
        return tf.where(is_left, start, middle), tf.where(is_left, middle, stop), opened, closed

    zeros = tf.zeros_like(place)
    *_, opened, closed = tf.while_loop(
        lambda start, stop, *_: tf.reduce_any(stop - start > 1), descend, (zeros, length, zeros, zeros)
    )
    return opened, closed


def parse(text: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For the nodes of well-formed trees, flat: words ("" if inner), parents (-1 for roots), and counts."""
    found, rows = tokens(text)
    is_node = tf.where(found != "(")[:, 0]
    found, rows, depths = (tf.gather(t, is_node) for t in (found, rows, tf.cumsum(_depths(found))))
    is_shallow = tf.reduce_max(depths) < MOST_TREE_DEPTH
    depths = require(is_shallow, f"The limit for a tree is {MOST_TREE_DEPTH:,} levels.", depths)
    # A node's parent is the next node that is one level less deep.
    size = tf.size(found, tf.int64)
    keys = tf.cast(depths, tf.int64) * size + tf.range(size)
    in_order = tf.sort(keys)
    parents = tf.gather(in_order, tf.searchsorted(in_order[None], (keys - size)[None])[0]) % size
    counts = count_rows(rows, text)
    parents = tf.cast(parents, tf.int32) - tf.gather(tf.cumsum(counts, exclusive=True), rows)
    return tf.where(found == ")", "", found), tf.where(depths > 0, parents, -1), counts
