"""Examples kept on disk and read back by index, so that a corpus need not fit in memory."""

import array
import copy
import dataclasses
import hashlib
import io
import json
import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol, Self

import numpy as np

from recurra.apps.files import explaining_full_disk

CHUNK_EXAMPLES = 4096
CHUNK_BYTES = 2**21


class Examples(Protocol):
    """What `fit` trains on: an `ExampleStore`, or anything that makes an example from its index."""

    @property
    def sizes(self) -> np.ndarray:
        """The number of tokens in each example."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> Any: ...


class ExampleStore:
    """Reads `examples` once into an unnamed temporary file. Memory holds 20 bytes for each.

    An example is usually a tuple of strings, or of NumPy arrays (which come back read-only).

    >>> raw = ExampleStore([("good film", "+"), ("dull", "-")])
    >>> encoded = raw.map(lambda chunk: [(np.arange(len(text)),) for text, _ in chunk], lambda e: len(e[0]))
    >>> raw[1], encoded.sizes.tolist()
    (('dull', '-'), [9, 4])

    Args:
        examples: Any iterable.
        size: Gives an example's size in tokens.
    """

    def __init__(self, examples: Iterable[Any], size: Callable[[Any], int] = lambda _: 1) -> None:
        self.fingerprint: str | None = None  # may be set, to stand for the content
        self._spool = _Spool()
        lengths = array.array("q")
        sizes = array.array("i")
        serialize = _Serializer()
        with explaining_full_disk(f"{tempfile.gettempdir()} (set TMPDIR to use another folder)"):
            pending = bytearray()
            for example in examples:
                record = serialize(example)
                pending += record
                lengths.append(len(record))
                sizes.append(size(example))
                if len(pending) >= CHUNK_BYTES:
                    self._spool.drain(pending)
            self._spool.drain(pending)
        offsets = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
        self._starts = offsets[:-1]
        self._ends = offsets[1:]
        self.sizes = np.asarray(sizes, np.int32)

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, index: int) -> Any:
        # Only this process can reach the file, so it holds nothing that we did not write.
        return pickle.loads(self._spool.read(self._starts.item(index), self._ends.item(index)))

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def chunks(self) -> Iterator[list[Any]]:
        """All examples in order, in lists of bounded memory."""
        start = 0
        while start < len(self):
            window = slice(start, start + CHUNK_EXAMPLES)
            used = np.cumsum(self._ends[window] - self._starts[window])
            stop = start + max(1, int(np.searchsorted(used, CHUNK_BYTES)))
            yield [self[index] for index in range(start, stop)]
            start = stop

    def map(
        self, encode: Callable[[list[Any]], Iterable[Any]], size: Callable[[Any], int] = lambda _: 1
    ) -> ExampleStore:
        """A new store of what `encode` makes from each chunk. It may drop or add examples."""
        return ExampleStore((example for chunk in self.chunks() for example in encode(chunk)), size)

    def sample(self, count: int, seed: int = 0, max_bytes: int = 2**26) -> list[Any]:
        """At most `count` examples, and about `max_bytes`, drawn evenly from the store and kept in order."""
        chosen = np.random.default_rng(seed).choice(len(self), min(count, len(self)), replace=False)
        used = np.cumsum(self._ends[chosen] - self._starts[chosen])
        return [self[index] for index in np.sort(chosen[: np.searchsorted(used, max_bytes) + 1])]

    def where(self, chosen: np.ndarray) -> Self:
        """A view of the examples for which `chosen` is true. It shares this store's file."""
        view = copy.copy(self)
        view.fingerprint = None
        view._starts = self._starts[chosen]
        view._ends = self._ends[chosen]
        view.sizes = self.sizes[chosen]
        return view


def fingerprint(examples: Examples) -> str:
    """A digest of the content: its own `fingerprint` if it has one, or else from every example as JSON.

    Checkpoints hold it, so it must not depend on class names or on Python's version, as a pickle does.
    """
    if own := getattr(examples, "fingerprint", None):
        return own
    digest = hashlib.sha256()
    encoder = json.JSONEncoder(default=_plain, check_circular=False)
    for index in range(len(examples)):
        digest.update(encoder.encode(examples[index]).encode() + b"\n")
    return digest.hexdigest()


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return [value.shape, value.tobytes().hex()]
    return [getattr(value, field.name) for field in dataclasses.fields(value)]


class _Spool:
    """A temporary file that threads can share. Reads avoid `mmap`, whose pages count as our memory."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def drain(self, pending: bytearray) -> None:
        while pending:
            del pending[: self._file.write(pending)]

    def read(self, start: int, end: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(end - start)


class _Serializer:
    """Turns an example into bytes."""

    def __init__(self) -> None:
        self._buffer = io.BytesIO()
        self._pickler = pickle.Pickler(self._buffer)
        self._pickler.fast = True  # keeps no memo of the objects that it has written
        self._pickler.dispatch_table = {np.ndarray: _reduce_array}

    def __call__(self, example: Any) -> bytes:
        self._buffer.seek(0)
        self._buffer.truncate()
        self._pickler.dump(example)
        return self._buffer.getvalue()


def _reduce_array(values: np.ndarray) -> Any:
    """Loads several times faster than NumPy's own way."""
    if values.dtype.kind not in "biuf":
        return values.__reduce__()
    return np.ndarray, (values.shape, values.dtype.str, values.tobytes())
