"""The inference scan on a CPU, in core ops: rows are sorted by length, and leave the batch as they end.

A token is an unmasked step, counted along the batch's rows. Slots hold the tokens of step 0, longest row
first, then those of step 1, and so on.
"""

from typing import Any

import tensorflow as tf

from recurra.layers.engine.job import Job, Result
from recurra.layers.typing import Tensor


def scan(job: Job) -> Result:
    live = tf.cast(job.mask, tf.int32)
    lengths = tf.reduce_sum(live, axis=1)
    ends = tf.cumsum(lengths)
    starts = ends - lengths
    sorted_lengths, order = tf.math.top_k(lengths, tf.size(lengths))
    steps = tf.range(tf.reduce_sum(sorted_lengths[:1]))[:, None]
    running = steps < sorted_lengths
    tokens = tf.gather(ends, order) - 1 - steps if job.reverse else tf.gather(starts, order) + steps
    tokens = tf.gather(tf.reshape(tokens, [-1]), true_places(running))

    places = tokens if job.is_flat else tf.gather(true_places(job.mask), tokens)
    inputs = tf.gather(tf.reshape(job.inputs, [-1, job.inputs.shape[-1]]), places)
    counts = tf.reduce_sum(tf.cast(running, tf.int32), axis=1)
    outputs, *states = _run(job, inputs, counts, order)

    slots = tf.math.invert_permutation(tokens) + 1
    after_zeros = tf.concat([[0], slots], axis=0)  # for tokens counted from 1
    last = tf.gather(after_zeros, tf.where(lengths > 0, starts + 1 if job.reverse else ends, 0))
    if not job.all_outputs:
        slots = last
    elif not job.is_flat:
        seen = tf.cumsum(live, axis=1, reverse=job.reverse)
        latest = ends[:, None] + 1 - seen if job.reverse else starts[:, None] + seen
        slots = tf.gather(after_zeros, tf.where(job.mask if job.zero_masked else seen > 0, latest, 0))
    outputs = tf.ensure_shape(tf.gather(outputs, slots), job.output_shape)
    return outputs, job.unless_empty([tf.gather(s, last) for s in states])


def _run(job: Job, inputs: Tensor, counts: Tensor, order: Tensor) -> list[Tensor]:
    """Each slot's output, and its state if that is wanted, after a row of zeros."""
    steps = tf.size(counts)
    projected = job.project(job.weights, inputs)
    projected = _array(projected, steps).split(projected, counts)
    state = [tf.gather(s, order) for s in job.state]
    sizes = {
        s.shape.rank: tf.pad(counts[:, None], [[0, 0], [0, s.shape.rank - 1]], constant_values=-1)
        for s in state
    }
    kept = [tf.zeros([1, job.output_size], inputs.dtype)]
    if job.return_state:
        kept += [tf.zeros([1, *s.shape[1:]], s.dtype) for s in state]

    def advance(t: Tensor, state: list[Tensor], arrays: list[Any]) -> Any:
        size = {rank: tf.gather(table, t) for rank, table in sizes.items()}
        state = [tf.slice(s, [0] * s.shape.rank, size[s.shape.rank]) for s in state]
        for s, like in zip(state, job.state, strict=True):
            s.set_shape([None, *like.shape[1:]])
        output, after = job.step(job.weights, projected.read(t), state)
        t += 1
        return t, list(after), [a.write(t, v) for a, v in zip(arrays, [output, *after], strict=False)]

    arrays = [_array(zeros, steps + 1).write(0, zeros) for zeros in kept]
    shapes = (tf.TensorShape([]), [tf.TensorShape([None, *s.shape[1:]]) for s in state], [None] * len(arrays))
    arrays = tf.while_loop(lambda t, *_: t < steps, advance, (0, state, arrays), shapes)[2]
    return [array.concat() for array in arrays]


def _array(like: Tensor, size: Tensor) -> tf.TensorArray:
    return tf.TensorArray(like.dtype, size, infer_shape=False, element_shape=[None, *like.shape[1:]])


def true_places(mask: Tensor) -> Tensor:
    """The places in the flattened `mask` where it holds."""
    return tf.reshape(tf.where(tf.reshape(mask, [-1])), [-1])
