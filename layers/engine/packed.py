"""The inference scan on a CPU, in core ops: rows are sorted by length, and leave the batch as they end."""

from typing import Any

import tensorflow as tf

from recurra.layers.engine.job import Job, Result
from recurra.layers.typing import Tensor


def scan(job: Job) -> Result:
    batch, steps = tf.unstack(tf.shape(job.inputs)[:2])
    live = tf.cast(job.mask, tf.int32)
    seen = tf.cumsum(live, axis=1, reverse=job.reverse)  # [batch, steps]: inputs read so far
    lengths = tf.reduce_sum(live, axis=1)
    sorted_lengths, order = tf.math.top_k(lengths, batch)
    rank = tf.math.invert_permutation(order)
    longest = tf.reduce_sum(sorted_lengths[:1])
    counts = tf.reduce_sum(tf.cast(sorted_lengths[:, None] > tf.range(longest + 1), tf.int32), axis=0)
    # Slot 0 holds zeros. Then come the rows of step 0, those of step 1, and so on.
    offsets = tf.concat([[0], tf.cumsum(counts, exclusive=True) + 1], axis=0)
    slots = tf.gather(offsets, seen) + tf.where(seen > 0, rank[:, None], 0)
    total = tf.reduce_sum(lengths)
    places = tf.math.unsorted_segment_sum(tf.range(batch * steps), tf.reshape(slots * live - 1, [-1]), total)

    projected = job.project(
        job.weights, tf.gather(tf.reshape(job.inputs, [-1, job.inputs.shape[-1]]), places)
    )
    projected = _array(projected, longest).split(projected, counts[:-1])
    state = [tf.gather(s, order) for s in job.state]
    kept = [tf.zeros([1, job.output_size], job.inputs.dtype)]
    if job.return_state:
        kept += [tf.zeros([1, *s.shape[1:]], s.dtype) for s in state]

    def advance(t: Tensor, state: list[Tensor], arrays: list[Any]) -> Any:
        now = projected.read(t)
        output, after = job.step(job.weights, now, [s[: tf.shape(now)[0]] for s in state])
        return t + 1, list(after), [a.write(t + 1, v) for a, v in zip(arrays, [output, *after], strict=False)]

    arrays = [_array(zeros, longest + 1).write(0, zeros) for zeros in kept]
    shapes = (tf.TensorShape([]), [tf.TensorShape([None, *s.shape[1:]]) for s in state], [None] * len(arrays))
    arrays = tf.while_loop(lambda t, *_: t < longest, advance, (0, state, arrays), shapes)[2]
    outputs, *states = (array.concat() for array in arrays)

    last = tf.gather(offsets, lengths) + tf.where(lengths > 0, rank, 0)
    index = (slots * live if job.zero_masked else slots) if job.all_outputs else last
    outputs = tf.ensure_shape(tf.gather(outputs, index), job.output_shape)
    return outputs, job.unless_empty([tf.gather(s, last) for s in states])


def _array(like: Tensor, size: Tensor) -> tf.TensorArray:
    return tf.TensorArray(like.dtype, size, infer_shape=False, element_shape=[None, *like.shape[1:]])
