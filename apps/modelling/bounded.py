"""Keeps an export's memory in bounds, whatever it is asked: limits, and a loop over groups of like size."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from recurra.apps.formats.text.limits import MOST_TEXT_BYTES
from recurra.apps.serving import limits
from recurra.layers.typing import Tensor

Outputs = dict[str, Tensor]


def require(holds: Tensor, message: str, value: Tensor) -> Tensor:
    """`value`, once `holds`. Otherwise the request fails at once, as the caller's fault."""
    with tf.control_dependencies([tf.raw_ops.Assert(condition=holds, data=[message])]):
        return tf.identity(value)


def within_limits(text: Tensor, most_bytes: int = MOST_TEXT_BYTES, answers_a_row: int = 1) -> Tensor:
    """[N] texts, if an export may be asked them at once."""
    most_rows = min(limits.EXPORT_ROWS, limits.ANSWER_VALUES // answers_a_row)
    sizes = tf.strings.length(text)
    found = tf.stack([tf.reduce_max(sizes), tf.reduce_sum(sizes), tf.size(sizes)])
    message = (
        f"The limits are {most_bytes:,} bytes in a text, and {limits.EXPORT_BATCH_BYTES:,} bytes "
        f"and {most_rows:,} texts in a batch."
    )
    return require(tf.reduce_all(found <= [most_bytes, limits.EXPORT_BATCH_BYTES, most_rows]), message, text)


def in_groups(
    function: Callable[[Tensor], tuple[Outputs, Outputs]], items: Tensor, sizes: Tensor | None = None
) -> tuple[Outputs, Outputs]:
    """What `function(items)` would give, from one group of items at a time, as large as a batch may be.

    Args:
        function: Returns outputs with a row for each item, and flat ones, of which an item has `length`.
        items: Texts, unless `sizes` says what each costs, in the bytes of a text that costs as much.
    """
    spec = tf.TensorSpec([None, *items.shape[1:]], items.dtype)
    traced = tf.function(function, autograph=False).get_concrete_function(spec)
    sizes = tf.strings.length(items) if sizes is None else sizes
    count = tf.size(sizes)
    sizes, order = tf.math.top_k(sizes, count)
    # An empty batch takes a turn too, and so gives outputs of the right shapes.
    group_rows = tf.pad(
        tf.clip_by_value(limits.BATCH_BYTES // tf.maximum(sizes, 1), 1, limits.BATCH_ROWS), [[0, 1]]
    )

    def run_group(turn: Tensor, start: Tensor, arrays: Any) -> tuple[Tensor, Tensor, Any]:
        stop = start + tf.gather(group_rows, start)
        outputs = traced(tf.gather(items, order[start:stop]))
        return turn + 1, stop, tf.nest.map_structure(lambda a, x: a.write(turn, x), arrays, outputs)

    def growing(like: Tensor) -> tf.TensorArray:
        shape = [None, *like.shape[1:]]
        return tf.TensorArray(like.dtype, 0, dynamic_size=True, infer_shape=False, element_shape=shape)

    arrays = tf.nest.map_structure(growing, traced.structured_outputs)
    _, _, arrays = tf.while_loop(
        lambda turn, start, _: (start < count) | (turn == 0), run_group, (0, 0, arrays), parallel_iterations=1
    )
    by_item, flat = tf.nest.map_structure(lambda array: array.concat(), arrays)
    place = tf.math.invert_permutation(order)
    if flat:
        ends = tf.gather(tf.cumsum(by_item["length"]), place)
        starts = ends - tf.gather(by_item["length"], place)
        _, values = tf.raw_ops.RaggedRange(starts=starts, limits=ends, deltas=1)
        flat = {name: tf.gather(output, values) for name, output in flat.items()}
    return {name: tf.gather(output, place) for name, output in by_item.items()}, flat
