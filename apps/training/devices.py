"""Which devices and machines train."""

import functools
import json
import os

import tensorflow as tf

from recurra.apps.errors import UserError
from recurra.apps.modelling.cells import CUDNN_CELLS, cell_names


def choose_strategy() -> tf.distribute.Strategy:
    """Several workers if `TF_CONFIG` names them, or else all of this machine's GPUs, or its CPU."""
    if os.environ.get("TF_CONFIG"):
        return _join_cluster()
    devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    if len(devices) > 1:
        return _mirrored(*(device.name for device in devices))
    return tf.distribute.get_strategy()


@functools.cache  # a second one in a process would reuse the first one's collective keys
def _mirrored(*devices: str) -> tf.distribute.Strategy:
    return tf.distribute.MirroredStrategy(devices)


@functools.cache  # a process can join only once
def _join_cluster() -> tf.distribute.Strategy:
    try:
        return tf.distribute.MultiWorkerMirroredStrategy()
    except (ValueError, KeyError, TypeError, AttributeError, RuntimeError, tf.errors.OpError) as error:
        raise UserError(f"Cannot join the workers that TF_CONFIG names: {error}") from None


def describe_devices(strategy: tf.distribute.Strategy, cell: str) -> str:
    gpus = tf.config.get_visible_devices("GPU")
    names = [tf.config.experimental.get_device_details(gpu).get("device_name", "a GPU") for gpu in gpus]
    workers = count_workers(strategy)
    line = f"Training on {', '.join(names) or 'the CPU'}"
    line += f", as one of {workers} workers." if workers > 1 else "."
    if gpus and cell in cell_names() and cell not in CUDNN_CELLS:
        line += f" cuDNN cannot run {cell}, so --cell lstm or gru would be faster."
    return line


def count_workers(strategy: tf.distribute.Strategy) -> int:
    replicas = strategy.num_replicas_in_sync
    return 1 if replicas == 1 else replicas // len(strategy.extended.worker_devices)


def all_agree(strategy: tf.distribute.Strategy, value: object) -> bool:
    """Whether every worker passed the same JSON value."""
    if count_workers(strategy) == 1:
        return True
    code = tf.strings.to_hash_bucket_fast([json.dumps(value)], 2**62)
    codes = strategy.gather(strategy.experimental_distribute_values_from_function(lambda _: code), axis=0)
    return bool(tf.reduce_all(codes == code))
