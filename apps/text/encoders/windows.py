"""Covers sequences of any length with overlapping windows that a Transformer can read."""

from typing import NamedTuple

import tensorflow as tf

from recurra.layers.typing import Tensor

MARKS = 2  # that open and close a window
OVERLAP_SHARE = 0.25


class Windows(NamedTuple):
    ids: Tensor  # flat, with the marks
    lengths: Tensor  # of each window
    rows: Tensor  # for each of `ids`, its sequence
    chosen: Tensor  # for each original id, its place in the window where it has most context


def windows_over(ids: Tensor, lengths: Tensor, most_tokens: int, opening: int, closing: int) -> Windows:
    """Every sequence gets a window, even an empty one. A long one's last window is full too."""
    room = most_tokens - MARKS
    overlap = int(OVERLAP_SHARE * room)
    stride = room - overlap
    excess = tf.maximum(lengths - room, 0)
    counts = (excess + stride - 1) // stride + 1
    origins = tf.cumsum(lengths, exclusive=True)

    rows, numbers = _numbered(counts)
    starts = tf.gather(origins, rows) + tf.minimum(numbers * stride, tf.gather(excess, rows))
    sizes = tf.gather(tf.minimum(lengths, room), rows) + MARKS
    windows, places = _numbered(sizes)
    inner = tf.gather(tf.pad(ids, [[1, 1]]), tf.gather(starts, windows) + places)
    marked = tf.where(places == 0, opening, tf.where(places == tf.gather(sizes, windows) - 1, closing, inner))

    owners, positions = _numbered(lengths)
    best = tf.minimum(tf.maximum(positions - overlap // 2, 0) // stride, tf.gather(counts, owners) - 1)
    best += tf.gather(tf.cumsum(counts, exclusive=True), owners)
    shifts = tf.cumsum(sizes, exclusive=True) + 1 - starts
    return Windows(marked, sizes, tf.gather(rows, windows), tf.range(tf.size(ids)) + tf.gather(shifts, best))


def _numbered(counts: Tensor) -> tuple[Tensor, Tensor]:
    """For the members of groups of these sizes: each one's group, and its number there."""
    members = tf.range(tf.reduce_sum(counts))
    groups = tf.searchsorted(tf.cumsum(counts)[None], members[None], side="right")[0]
    return groups, members - tf.gather(tf.cumsum(counts, exclusive=True), groups)
