"""Runs a cell over a batch of sequences, by the fastest route that the context allows."""

import os

import keras

from recurra.layers.engine import portable
from recurra.layers.engine.job import Job, Result
from recurra.layers.engine.primitives import has_dynamic_shapes

MOST_SHARDS = 4


def scan(job: Job, *, training: bool, unroll: bool = False, siblings: int = 1) -> Result:
    """`siblings` is how many scans run side by side in a graph, and so share the cores."""
    if unroll or keras.backend.backend() != "tensorflow":
        return portable.scan(job, unroll)

    import tensorflow as tf

    from recurra.layers.engine import compiled, core_ops

    # Under XLA, a size computed from the mask would compile again for every new mask.
    if not has_dynamic_shapes() or tf.config.get_visible_devices("GPU"):
        return portable.scan(job)
    cores = _cores() if tf.executing_eagerly() else _cores() // siblings
    shards = min(max(cores, 1), MOST_SHARDS)
    # Only training may compile: an export must hold core ops alone.
    engine = compiled if training and not tf.config.functions_run_eagerly() else core_ops
    return engine.scan(job, shards)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
