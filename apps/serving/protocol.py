"""The JSON bodies of TensorFlow Serving's predict API, to arrays and back."""

import base64
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson
import tensorflow as tf

from recurra.apps.errors import UserError
from recurra.apps.serving import limits
from recurra.apps.serving.load import Arrays, Signature, map_values, to_python

# By NumPy's kind of dtype: the JSON values that it takes, and what to call them.
JSON_TYPES: dict[str, tuple[set[type], str]] = {
    "O": ({str, dict}, "strings"),
    "f": ({float, int}, "numbers"),
    "i": ({int}, "whole numbers"),
    "u": ({int}, "whole numbers"),
    "b": ({bool}, "true or false"),
}
TOO_DEEP = f"The JSON is nested too deeply. The limit is {limits.NESTING} levels in an input."


@dataclass
class PredictRequest:
    signature: str
    inputs: Arrays
    by_row: bool  # `instances` rather than `inputs`; the reply takes the same form


def decode_request(body: bytes, signatures: Mapping[str, Signature]) -> PredictRequest:
    try:
        document = json.loads(body)  # orjson would refuse NaN and Infinity, which the API allows
    except RecursionError:
        raise UserError(TOO_DEEP) from None
    except ValueError as error:
        raise UserError(f"The body is not JSON: {error}") from None
    if not isinstance(document, dict) or ("instances" in document) == ("inputs" in document):
        raise UserError("Expected a JSON object with either 'instances' or 'inputs'.")

    signature = document.get("signature_name", "")
    if signature == "":
        signature = tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY
    if not isinstance(signature, str) or signature not in signatures:
        raise UserError(f"Expected 'signature_name' to be one of: {', '.join(signatures)}.")

    specs, by_row = signatures[signature].inputs, "instances" in document
    columns = _transpose(document["instances"], specs) if by_row else _by_name(document["inputs"], specs)
    inputs = {name: _to_array(name, columns[name], spec) for name, spec in specs.items()}
    return PredictRequest(signature, inputs, by_row)


def encode_reply(outputs: Arrays, by_row: bool) -> bytes:
    columns = {name: _to_json(name, array) for name, array in outputs.items()}
    batch_axes = {array.shape[:1] for array in outputs.values()}
    if by_row and (len(batch_axes) != 1 or () in batch_axes):
        raise UserError("The outputs do not share a batch axis. Send 'inputs' in place of 'instances'.")
    value: Any = columns
    if len(columns) == 1:
        (value,) = columns.values()
    elif by_row:
        value = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    reply = {"predictions" if by_row else "outputs": value}
    if all(np.isfinite(array).all() for array in outputs.values() if array.dtype.kind == "f"):
        return orjson.dumps(reply, option=orjson.OPT_SERIALIZE_NUMPY)
    return json.dumps(reply, default=lambda array: array.tolist()).encode()  # orjson writes NaN as null


def _is_named(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() != {"b64"}


def _by_name(value: Any, specs: Mapping[str, Any]) -> dict[str, Any]:
    """A value for each input. The name of a lone input may be left out."""
    if _is_named(value) and value.keys() >= specs.keys():
        return value
    if _is_named(value) or len(specs) != 1:
        raise UserError(f"Expected an object with the keys: {', '.join(specs)}.")
    return dict.fromkeys(specs, value)


def _transpose(instances: Any, specs: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(instances, list) or not instances:
        raise UserError("Expected 'instances' to be a list of at least one value.")
    _check_rows(len(instances))
    rows = [_by_name(instance, specs) for instance in instances]
    if any(len(row) != len(specs) for row in rows):
        raise UserError(f"Expected each instance to have no keys but: {', '.join(specs)}.")
    return {name: [row[name] for row in rows] for name in specs}


def _check_rows(rows: int) -> None:
    if rows > limits.ROWS:
        raise UserError(f"The request has {rows:,} rows. The limit is {limits.ROWS:,}.")


def _to_array(name: str, value: Any, spec: tf.TensorSpec) -> np.ndarray:
    depth, first = 0, value
    while isinstance(first, list) and first:
        depth, first = depth + 1, first[0]
    if depth > limits.NESTING:
        raise UserError(TOO_DEEP)
    if depth and (spec.shape.rank is None or (spec.shape.rank and spec.shape[0] is None)):
        _check_rows(len(value))
    if spec.dtype in (tf.variant, tf.resource) or np.dtype(spec.dtype.as_numpy_dtype).kind not in JSON_TYPES:
        raise UserError(f"The input '{name}' has a type that JSON cannot carry.")

    dtype = np.dtype(spec.dtype.as_numpy_dtype)
    allowed, called = JSON_TYPES[dtype.kind]
    values = np.array(value, object)  # uneven lists stay lists, which the next check catches
    types = set(map(type, values.ravel().tolist()))
    if list in types:
        raise UserError(f"Expected the lists in '{name}' to be of equal length.")
    if not types <= allowed:
        raise UserError(f"Expected '{name}' to hold {called}.")
    if not spec.shape.is_compatible_with(values.shape):
        raise UserError(f"Expected '{name}' to have the shape {spec.shape}. Received: {values.shape}")
    if dtype.kind == "O":
        return map_values(_to_bytes, values)
    try:
        with np.errstate(over="raise"):
            return values.astype(dtype)
    except (OverflowError, FloatingPointError):
        raise UserError(f"A number in '{name}' does not fit in {dtype}.") from None


def _to_bytes(value: str | dict[str, Any]) -> bytes:
    try:
        return value.encode() if isinstance(value, str) else base64.b64decode(value["b64"], validate=True)
    except (ValueError, KeyError, TypeError):
        raise UserError(
            'Expected each string to be valid Unicode, or {"b64": ...} with valid Base64.'
        ) from None


def _to_json(name: str, array: np.ndarray) -> Any:
    if array.dtype.kind not in JSON_TYPES:
        raise UserError(f"The output '{name}' has a type that JSON cannot carry.")
    if array.dtype.kind != "O":
        return np.ascontiguousarray(array) if array.ndim else array[()]
    if name.endswith("_bytes"):
        return map_values(lambda value: {"b64": base64.b64encode(value).decode()}, array).tolist()
    return to_python(array)
