"""Runs a SavedModel in a C++ session, as TensorFlow Serving does."""

import itertools
import os
import re
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError
from tensorflow.core.protobuf import config_pb2
from tensorflow.python.util import deprecation

from recurra.apps.errors import UserError
from recurra.apps.serving.arrays import Arrays, to_python
from recurra.apps.serving.folders import find_version, read_metadata
from recurra.apps.serving.limits import BATCH_BYTES, BATCH_ROWS

WINDOW_TEXTS = 4096  # sorted by length together
WINDOW_CHARACTERS = 1_000_000
WORKERS = min(os.process_cpu_count() or 1, 8)


@dataclass(frozen=True)
class Signature:
    """The tensors that one signature takes and gives."""

    inputs: dict[str, tf.TensorSpec]
    outputs: dict[str, tf.TensorSpec]

    @cached_property
    def padded(self) -> list[str]:
        """The outputs whose second axis is as long as the batch's largest `length`."""
        if "length" not in self.outputs:
            return []
        shapes = {name: spec.shape for name, spec in self.outputs.items()}
        return [name for name, shape in shapes.items() if (shape.rank or 0) > 1 and shape[1] is None]


class Export:
    """A loaded SavedModel. Any number of threads may run it at once.

    Args:
        path: A version folder, or its parent for the latest version.
        app: If given, a model of any other app is refused.
    """

    def __init__(self, path: Path | str, app: str | None = None) -> None:
        self.path = find_version(Path(path))
        metadata = read_metadata(self.path)
        self.foreign = metadata is None  # not written by `publish`, so none of its rules can be assumed
        self.metadata = metadata or {}
        if app is not None:
            self.require_app(app)

        self._session = _open_session()
        try:
            with self._session.graph.as_default(), deprecation.silence():
                graph = tf.compat.v1.saved_model.load(self._session, [tf.saved_model.SERVING], str(self.path))
        except (tf.errors.OpError, DecodeError, OSError, RuntimeError, ValueError) as error:
            raise UserError(f"{self.path}: the model cannot be loaded. {describe(error)}") from error
        self.signature_defs = dict(graph.signature_def)
        self.signatures = {
            name: Signature(_specs(definition.inputs), _specs(definition.outputs))
            for name, definition in sorted(self.signature_defs.items())
            if not name.startswith("__")
        }
        self._runners: dict[tuple[str, bool], Callable[[Mapping[str, Any]], Arrays]] = {}

    def require_app(self, app: str) -> None:
        if (found := self.metadata.get("app")) != app:
            kind = f"a {found} model" if found else "not a model of a Recurra app"
            raise UserError(f"{self.path}: this is {kind}. Expected a {app} model.")

    def run(self, signature: str, /, **inputs: Any) -> Arrays:
        """One batch. Inputs are arrays or nested lists; strings come back as `bytes`."""
        return self.runner(signature)(inputs)

    def runner(self, signature: str, alone: bool = False) -> Callable[[Mapping[str, Any]], Arrays]:
        """The function behind `run`. The graph is optimised when this is first asked for.

        With `alone`, a call runs in its caller's thread, and leaves TensorFlow's threads to other calls.
        """
        if (signature, alone) not in self._runners:
            self._runners[signature, alone] = self._make_runner(signature, alone)
        return self._runners[signature, alone]

    def map_texts(
        self, signature: str, texts: Iterable[str], wanted: Sequence[str] = ()
    ) -> Iterator[dict[str, Any]]:
        """Yields each text's outputs, or those `wanted`, in order, as plain Python values without padding.

        It reads at most two windows of texts ahead, so `texts` may be larger than memory.
        """
        run = self.runner(signature)
        spec = self.signatures[signature]
        (name,) = spec.inputs

        def answer(batch: list[str]) -> list[dict[str, Any]]:
            encoded = [text.encode(errors="replace") if isinstance(text, str) else text for text in batch]
            try:
                outputs = run({name: encoded})
            except tf.errors.InvalidArgumentError as error:  # such as a text past the export's limits
                raise UserError(describe(error)) from None
            return _rows({key: outputs[key] for key in wanted or outputs}, spec.padded)

        pool = ThreadPoolExecutor(WORKERS)
        pending: deque[list[tuple[list[int], Future]]] = deque()
        try:
            for window in in_windows(texts, len, WINDOW_CHARACTERS):
                batches = group_by_length([len(text) for text in window])
                if len(batches) == 1 and not pending:  # starting a thread takes as long as a short answer
                    yield from answer(window)
                    continue
                pending.append([(rows, pool.submit(answer, [window[i] for i in rows])) for rows in batches])
                if len(pending) > 1:
                    yield from _in_order(pending.popleft())
            while pending:
                yield from _in_order(pending.popleft())
        finally:
            pool.shutdown(cancel_futures=True)

    def _make_runner(self, signature: str, alone: bool) -> Callable[[Mapping[str, Any]], Arrays]:
        if signature not in self.signatures:
            raise UserError(f"{self.path}: no signature {signature!r}. It has: {', '.join(self.signatures)}.")
        spec = self.signatures[signature]
        definition = self.signature_defs[signature]
        dtypes = {name: tensor.dtype.as_numpy_dtype for name, tensor in spec.inputs.items()}
        # The public `make_callable` goes back through `Session.run` whenever there is a feed.
        call = self._session._make_callable_from_options(
            config_pb2.CallableOptions(
                feed=[definition.inputs[name].name for name in spec.inputs],
                fetch=[definition.outputs[name].name for name in spec.outputs],
                run_options=config_pb2.RunOptions(inter_op_thread_pool=-1 if alone else 0),
            )
        )

        def run(inputs: Mapping[str, Any]) -> Arrays:
            if inputs.keys() != dtypes.keys():
                raise UserError(f"Expected the inputs {list(dtypes)}. Received: {list(inputs)}")
            arrays = call(*[np.asarray(inputs[name], dtype) for name, dtype in dtypes.items()])
            return dict(zip(spec.outputs, arrays, strict=True))

        return run


def describe(error: BaseException) -> str:
    """An error's message without TensorFlow's Python stack."""
    while isinstance(error.__context__, tf.errors.OpError):
        error = error.__context__
    message = str(getattr(error, "message", error)).strip().partition("\n")[0]
    return re.sub(r"^assertion failed: \[(.*)\]$", r"\1", message)


def group_by_length(lengths: Sequence[int], most_bytes: int = BATCH_BYTES) -> list[list[int]]:
    """Indices in batches of like length, longest first, each within the text and character limits."""
    order = sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True)
    batches = []
    start = 0
    while start < len(order):
        size = min(max(most_bytes // max(lengths[order[start]], 1), 1), BATCH_ROWS)
        batches.append(order[start : start + size])
        start += size
    return batches


def _open_session() -> tf.compat.v1.Session:
    # The default executor and thread pools answer soonest: they run the two directions side by side.
    config = config_pb2.ConfigProto(device_count={"GPU": 0}, allow_soft_placement=True)
    # Fused oneDNN ops are no faster here, and keep a kernel for each batch shape: hundreds of MB in a server.
    rewrites = config.graph_options.rewrite_options
    rewrites.remapping = rewrites.OFF
    session = tf.compat.v1.Session(graph=tf.Graph(), config=config)
    # A session still open when Python exits prints a traceback.
    reference = weakref.ref(session)
    weakref.finalize(session, lambda: (alive := reference()) and alive.close())
    return session


def _specs(tensors: Mapping[str, Any]) -> dict[str, tf.TensorSpec]:
    return {
        name: tf.TensorSpec(tf.TensorShape(info.tensor_shape), info.dtype or tf.variant)  # no dtype if ragged
        for name, info in sorted(tensors.items())
    }


def in_windows[Item](items: Iterable[Item], size: Callable[[Item], int], most: int) -> Iterator[list[Item]]:
    """Runs of items that are few and small enough to hold at once."""
    window = []
    total = 0
    for item in items:
        window.append(item)
        total += size(item)
        if len(window) == WINDOW_TEXTS or total >= most:
            yield window
            window = []
            total = 0
    if window:
        yield window


def _rows(outputs: Arrays, padded: list[str]) -> list[dict[str, Any]]:
    columns = {name: to_python(array) for name, array in outputs.items()}
    for name in columns.keys() & padded:
        columns[name] = [row[:length] for row, length in zip(columns[name], columns["length"], strict=True)]
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def _in_order(batches: list[tuple[list[int], Future]]) -> Iterator[dict[str, Any]]:
    pairs = (zip(indices, future.result(), strict=True) for indices, future in batches)
    rows = dict(itertools.chain.from_iterable(pairs))
    return (rows[index] for index in range(len(rows)))
