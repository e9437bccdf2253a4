"""The JSON bodies of TensorFlow Serving's predict API, to arrays and back. It does not import TensorFlow."""

import base64
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import orjson

from recurra.apps.errors import UserError
from recurra.apps.serving import limits
from recurra.apps.serving.arrays import Arrays, map_values, to_python

# By NumPy's kind of dtype: the JSON values that it takes, and what to call them.
JSON_TYPES: dict[str, tuple[set[type], str]] = {
    "O": ({str, dict}, "strings"),
    "f": ({float, int}, "numbers"),
    "i": ({int}, "whole numbers"),
    "u": ({int}, "whole numbers"),
    "b": ({bool}, "true or false"),
}
TOO_DEEP = f"The JSON is nested too deeply. The limit is {limits.NESTING} levels in an input."
DEFAULT_SIGNATURE = "serving_default"
VALUES_AT_ONCE = 50_000  # of a reply; other threads get their turns in between


class Field(NamedTuple):
    """An input. None stands for a size or a rank that may vary, and for a type that NumPy lacks."""

    shape: tuple[int | None, ...] | None
    dtype: np.dtype | None

    def takes(self, shape: tuple[int, ...]) -> bool:
        if self.shape is None:
            return True
        return len(shape) == len(self.shape) and all(
            a in (None, b) for a, b in zip(self.shape, shape, strict=True)
        )


Fields = dict[str, Field]


@dataclass
class PredictRequest:
    signature: str
    inputs: Arrays
    by_row: bool  # `instances` rather than `inputs`; the reply takes the same form


def decode_request(body: bytes, signatures: Mapping[str, Fields]) -> PredictRequest:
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
        signature = DEFAULT_SIGNATURE
    if not isinstance(signature, str) or signature not in signatures:
        raise UserError(f"Expected 'signature_name' to be one of: {', '.join(signatures)}.")

    specs = signatures[signature]
    by_row = "instances" in document
    columns = _transpose(document["instances"], specs) if by_row else _by_name(document["inputs"], specs)
    inputs = {name: _to_array(name, columns[name], spec) for name, spec in specs.items()}
    return PredictRequest(signature, inputs, by_row)


def encode_reply(outputs: Arrays, by_row: bool) -> bytes:
    batch_axes = {array.shape[:1] for array in outputs.values()}
    if by_row and (len(batch_axes) != 1 or () in batch_axes):
        raise UserError("The outputs do not share a batch axis. Send 'inputs' in place of 'instances'.")
    if len(outputs) == 1:
        value = _column(*next(iter(outputs.items())))
    elif by_row:
        value = _joined(map(_rows, _in_slices(outputs)))
    else:
        value = b"{%b}" % b",".join(
            orjson.dumps(name) + b":" + _column(name, array) for name, array in outputs.items()
        )
    return b'{"%b":%b}' % (b"predictions" if by_row else b"outputs", value)


def _column(name: str, array: np.ndarray) -> bytes:
    def dumped(part: Arrays) -> bytes:
        return _dumps(_to_json(name, part[name]), part)

    return _joined(map(dumped, _in_slices({name: array}))) if array.ndim else dumped({name: array})


def _rows(outputs: Arrays) -> bytes:
    columns = [_to_json(name, array) for name, array in outputs.items()]
    return _dumps([dict(zip(outputs, row, strict=True)) for row in zip(*columns, strict=True)], outputs)


def _in_slices(outputs: Arrays) -> Iterator[Arrays]:
    rows = len(next(iter(outputs.values())))
    values = sum(array.size for array in outputs.values())
    step = max(VALUES_AT_ONCE * rows // max(values, 1), 1)
    return ({name: array[at : at + step] for name, array in outputs.items()} for at in range(0, rows, step))


def _joined(lists: Iterator[bytes]) -> bytes:
    return b"[%b]" % b",".join(each[1:-1] for each in lists)


def _dumps(value: Any, source: Arrays) -> bytes:
    if all(np.isfinite(array).all() for array in source.values() if array.dtype.kind == "f"):
        return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)
    return json.dumps(value, default=lambda array: array.tolist()).encode()  # orjson writes NaN as null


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
    if len(set(map(_is_named, instances))) > 1:
        raise UserError(
            "Expected 'instances' to hold either objects with named inputs or plain values, not both."
        )
    rows = [_by_name(instance, specs) for instance in instances]
    if any(len(row) != len(specs) for row in rows):
        raise UserError(f"Expected each instance to have no keys but: {', '.join(specs)}.")
    return {name: [row[name] for row in rows] for name in specs}


def _check_rows(rows: int) -> None:
    if rows > limits.ROWS:
        raise UserError(f"The request has {rows:,} rows. The limit is {limits.ROWS:,}.")


def _to_array(name: str, value: Any, spec: Field) -> np.ndarray:
    depth = 0
    first = value
    while isinstance(first, list) and first:
        depth = depth + 1
        first = first[0]
    if depth > limits.NESTING:
        raise UserError(TOO_DEEP)
    if depth and (spec.shape is None or spec.shape[:1] == (None,)):
        _check_rows(len(value))
    dtype = spec.dtype
    if dtype is None or dtype.kind not in JSON_TYPES:
        raise UserError(f"The input '{name}' has a type that JSON cannot carry.")

    allowed, called = JSON_TYPES[dtype.kind]
    values = np.array(value, object)  # uneven lists stay lists, which the next check catches
    types = set(map(type, values.ravel().tolist()))
    if list in types:
        raise UserError(f"Expected the lists in '{name}' to be of equal length.")
    if not types <= allowed:
        raise UserError(f"Expected '{name}' to hold {called}.")
    if not spec.takes(values.shape):
        raise UserError(f"Expected '{name}' to have the shape {spec.shape}. Received: {values.shape}")
    if dtype.kind == "O":
        return map_values(_to_bytes, values)
    try:
        with np.errstate(over="raise"):
            return values.astype(dtype)
    except OverflowError, FloatingPointError:
        raise UserError(f"A number in '{name}' does not fit in {dtype}.") from None


def _to_bytes(value: str | dict[str, Any]) -> bytes:
    try:
        if isinstance(value, str):
            return value.encode()
        digits = value["b64"]
        return base64.b64decode(digits + "=" * (-len(digits) % 4), validate=True)  # the padding is optional
    except ValueError, KeyError, TypeError:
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
