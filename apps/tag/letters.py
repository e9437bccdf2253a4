"""A text's characters, and what the segmenter knows of each."""

from typing import Any, NamedTuple

import tensorflow as tf

from recurra.apps.tag.features import shape
from recurra.apps.text import normalise
from recurra.apps.text.splitting import count_rows
from recurra.layers.typing import Tensor

LONGEST_RUN = 24  # bytes
_MARK = r"[\pM\x{1160}-\x{11ff}\x{200d}]"  # with Hangul's vowels and finals, which compose as marks do


class Letters(NamedTuple):
    """A batch's characters, flat. Each includes the marks that follow it, and white space is left out."""

    features: Tensor  # [letters, 6] strings
    rows: Tensor
    counts: Tensor  # [batch]
    start: Tensor  # in the row, counting code points
    end: Tensor
    first_byte: Tensor  # in `joined`
    end_byte: Tensor
    joined: Tensor  # all the texts as one string
    after_space: Tensor
    after_break: Tensor  # first in its text, or after a tab or a line end


def letters_of(text: Tensor) -> Letters:
    text = tf.strings.unicode_transcode(text, "UTF-8", "UTF-8")  # mends invalid bytes
    joined = tf.strings.reduce_join(text, 0)
    decoded = tf.raw_ops.UnicodeDecodeWithOffsets(input=joined[None], input_encoding="UTF-8")
    offsets = tf.concat([tf.cast(decoded.char_to_byte_starts, tf.int32), tf.strings.length(joined)[None]], 0)
    row_starts = tf.cumsum(tf.strings.length(text, unit="UTF8_CHAR"), exclusive=True)
    places = tf.range(tf.size(decoded.char_values))
    rows = tf.searchsorted(row_starts[None], places[None], side="right")[0] - 1

    def pieces(start: Tensor, end: Tensor) -> tuple[Tensor, Tensor]:
        """The distinct substrings, and which of them each range is."""
        first = tf.gather(offsets, start)
        return tf.unique(
            tf.ensure_shape(tf.strings.substr(joined, first, tf.gather(offsets, end) - first), [None])
        )

    distinct, which = pieces(places, places + 1)
    blank = tf.gather(normalise(distinct).text == "", which)
    is_break = tf.gather(tf.strings.regex_full_match(distinct, r"[\t-\r\x{85}\x{2028}\x{2029}]"), which)
    is_first = places == tf.gather(row_starts, rows)
    after_blank = _previous(blank, False)
    joins = tf.gather(tf.strings.regex_full_match(distinct, _MARK), which) & ~is_first & ~after_blank
    bounds = tf.concat([tf.cast(tf.where(~joins)[:, 0], tf.int32), tf.size(places)[None]], 0)
    kept = tf.where(~tf.gather(blank, bounds[:-1]))[:, 0]
    start = tf.gather(bounds, kept)
    end = tf.gather(bounds, kept + 1)

    rows = tf.gather(rows, start)
    breaks = tf.gather(tf.cumsum(tf.cast(is_break, tf.int32)), start)
    opens_row = rows != _previous(rows, -1)
    after_space = tf.gather(after_blank, start) | opens_row
    distinct, which = pieces(start, end)
    distinct = normalise(distinct).text
    space = tf.where(after_space, " ", "")
    letter = space + tf.gather(tf.strings.lower(distinct, "utf-8"), which)
    before = tf.where(opens_row, "", _previous(letter, ""))
    after = tf.where(following(opens_row, True), "", following(letter, ""))
    features = [letter, before + letter, letter + after, space + tf.gather(shape(distinct, False), which)]
    features += _run_features(letter, after_space, opens_row)
    origin = tf.gather(row_starts, rows)
    return Letters(
        features=tf.stack(features, axis=1),
        rows=rows,
        counts=count_rows(tf.cast(rows, tf.int64), text),
        start=start - origin,
        end=end - origin,
        first_byte=tf.gather(offsets, start),
        end_byte=tf.gather(offsets, end),
        joined=joined,
        after_space=after_space,
        after_break=opens_row | (breaks != _previous(breaks, 0)),
    )


def _run_features(letter: Tensor, after_space: Tensor, opens_row: Tensor) -> list[Tensor]:
    """At a letter that follows a space: the run up to the next space, alone and with the run before."""
    heads = tf.where(after_space)
    runs = tf.strings.unsorted_segment_join(
        letter, tf.cumsum(tf.cast(after_space, tf.int32)) - 1, tf.size(heads)
    )
    runs = tf.ensure_shape(tf.strings.substr(runs, 0, LONGEST_RUN), [None])
    pairs = tf.where(tf.gather_nd(opens_row, heads), "", _previous(runs, "")) + runs
    blank = tf.fill(tf.shape(letter), "")
    return [tf.tensor_scatter_nd_update(blank, heads, values) for values in (runs, pairs)]


def _previous(values: Tensor, first: Any) -> Tensor:
    return tf.concat([[first], values], 0)[:-1]


def following(values: Tensor, last: Any) -> Tensor:
    return tf.concat([values, [last]], 0)[1:]
