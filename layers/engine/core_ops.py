"""The scan for inference on a CPU. It holds core ops alone, so that it can be exported."""

import dataclasses

import tensorflow as tf

from recurra.layers.engine import packed, portable
from recurra.layers.engine.job import Job, Result

LEAST_ROWS_TO_SPLIT = 8
LEAST_UNITS_TO_SPLIT = 96  # a narrower step's time goes on starting its ops, which halving does not save


def scan(job: Job, threads: int) -> Result:
    """A step's small ops each use one core, so a large batch runs as two loops, side by side."""
    rows = job.batch_like.shape[0]
    is_small = job.output_size < LEAST_UNITS_TO_SPLIT or (rows is not None and rows < LEAST_ROWS_TO_SPLIT)
    if threads == 1 or is_small or tf.executing_eagerly():
        return _whole(job)
    batch = tf.shape(job.batch_like)[0]

    def halves() -> Result:
        tokens = (
            tf.math.count_nonzero(job.batch_like[: batch // 2], dtype=tf.int32) if job.is_flat else batch // 2
        )
        parts = (
            _rows(job, slice(None, batch // 2), slice(None, tokens)),
            _rows(job, slice(batch // 2, None), slice(tokens, None)),
        )
        return tf.nest.map_structure(lambda *both: tf.concat(both, axis=0), *map(_whole, parts))

    return halves() if rows is not None else tf.cond(batch < LEAST_ROWS_TO_SPLIT, lambda: _whole(job), halves)


def _whole(job: Job) -> Result:
    return portable.scan(job) if job.mask is None else packed.scan(job)


def _rows(job: Job, rows: slice, inputs: slice) -> Job:
    mask = None if job.mask is None else job.mask[rows]
    state = job.initial_state and [part[rows] for part in job.initial_state]
    return dataclasses.replace(job, inputs=job.inputs[inputs], mask=mask, initial_state=state)
