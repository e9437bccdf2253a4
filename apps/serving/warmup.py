"""The requests that TensorFlow Serving replays before it takes traffic.

Its message classes come in a package that pins its own TensorFlow, so the few fields are encoded here.
"""

from collections.abc import Mapping
from pathlib import Path

import tensorflow as tf
from tensorflow.core.framework.tensor_pb2 import TensorProto

WARMUP_FILE = Path("assets.extra/tf_serving_warmup_requests")


def write_warmup(version: Path, requests: Mapping[str, Mapping[str, TensorProto]]) -> None:
    """Writes one `PredictionLog` for each signature's inputs."""
    with tf.io.TFRecordWriter(str(version / WARMUP_FILE)) as writer:
        for signature, inputs in requests.items():
            request = _field(1, _field(3, signature.encode()))  # model_spec.signature_name
            for name, tensor in inputs.items():
                request += _field(
                    2, _field(1, name.encode()) + _field(2, tensor.SerializeToString())
                )  # inputs
            writer.write(_field(6, _field(1, request)))  # predict_log.request


def _field(number: int, payload: bytes) -> bytes:
    """A length-delimited protocol buffer field."""
    header, size = [number << 3 | 2], len(payload)
    while size > 0x7F:
        header.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*header, size]) + payload
