"""The scan for inference on a CPU. It holds core ops alone, so that it can be exported."""

import dataclasses

import tensorflow as tf

from recurra.layers.engine import packed, portable
from recurra.layers.engine.job import Job, Result

LEAST_ROWS_TO_SPLIT = 8


def scan(job: Job, shards: int) -> Result:
    """A step's small ops each use one core, so a large batch runs as two loops, side by side."""
    whole = portable.scan if job.mask is None else packed.scan
    rows = job.inputs.shape[0]
    if shards == 1 or tf.executing_eagerly() or (rows is not None and rows < LEAST_ROWS_TO_SPLIT):
        return whole(job)

    def halves() -> Result:
        middle = tf.shape(job.inputs)[0] // 2
        parts = [whole(_rows(job, part)) for part in (slice(None, middle), slice(middle, None))]
        return tf.nest.map_structure(lambda *both: tf.concat(both, axis=0), *parts)

    if rows is not None:
        return halves()
    return tf.cond(tf.shape(job.inputs)[0] < LEAST_ROWS_TO_SPLIT, lambda: whole(job), halves)


def _rows(job: Job, part: slice) -> Job:
    mask = None if job.mask is None else job.mask[part]
    return dataclasses.replace(job, inputs=job.inputs[part], mask=mask, state=[s[part] for s in job.state])
