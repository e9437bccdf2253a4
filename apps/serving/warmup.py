"""The requests that TensorFlow Serving replays before it takes traffic.

Its message classes come in a package that pins its own TensorFlow, so the few fields are handled here.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import tensorflow as tf
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet
from tensorflow.core.framework.tensor_pb2 import TensorProto
from tensorflow.python.util import deprecation

WARMUP_FILE = Path("assets.extra/tf_serving_warmup_requests")


def write_warmup(version: Path, requests: Mapping[str, Mapping[str, TensorProto]]) -> None:
    """Writes one `PredictionLog` for each signature's inputs."""
    with tf.io.TFRecordWriter(str(version / WARMUP_FILE)) as writer:
        for signature, inputs in requests.items():
            request = _field(1, _field(3, signature.encode()))  # model_spec.signature_name
            for name, tensor in inputs.items():
                entry = _field(1, name.encode()) + _field(2, tensor.SerializeToString())
                request += _field(2, entry)  # inputs
            writer.write(_field(6, _field(1, request)))  # predict_log.request


def read_warmup(version: Path) -> Iterator[tuple[str, dict[str, np.ndarray]]]:
    """The signature and inputs of each predict request, if the model has any."""
    if not (version / WARMUP_FILE).exists():
        return
    with deprecation.silence():  # its successor, `tf.data`, would start a second runtime
        logs = list(tf.compat.v1.io.tf_record_iterator(str(version / WARMUP_FILE)))
    for log in logs:
        if request := _find(log, 6, 1):
            entries = (
                field.data for field in UnknownFieldSet(Empty.FromString(request)) if field.field_number == 2
            )
            tensors = {_find(entry, 1).decode(): TensorProto.FromString(_find(entry, 2)) for entry in entries}
            signature = _find(request, 1, 3).decode() or tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY
            yield signature, {name: tf.make_ndarray(tensor) for name, tensor in tensors.items()}


def _find(message: bytes, *numbers: int) -> bytes:
    """The nested field at a path of field numbers, or nothing."""
    for number in numbers:
        fields = UnknownFieldSet(Empty.FromString(message))
        message = next((field.data for field in fields if field.field_number == number), b"")
    return message


def _field(number: int, payload: bytes) -> bytes:
    """A length-delimited protocol buffer field."""
    header = [number << 3 | 2]
    size = len(payload)
    while size > 0x7F:
        header.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*header, size]) + payload
