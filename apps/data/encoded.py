"""Runs a frozen encoder over a corpus once, and keeps its vectors on disk."""

import itertools
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from recurra.apps.data.store import ExampleStore, fingerprint
from recurra.apps.progress import Progress
from recurra.apps.serving.load import group_by_length, in_windows

STORED_TYPE = np.float16
MEASURED_EXAMPLES = 5000
POOL_CHARACTERS = 200_000  # sorted by length together
BATCH_CHARACTERS = 4096  # few enough that a layer's work stays in the cache
BATCHES_AT_ONCE = 2  # so that one's matmuls fill the gaps between the other's


def encode_corpus(
    examples: ExampleStore,
    encode: Callable[[list[Any]], Iterable[Any]],
    characters: Callable[[Any], int],
    size: Callable[[Any], int],
    what: str,
) -> ExampleStore:
    """A store of what `encode` makes of each example, in their order. It gets batches of like length.

    Args:
        size: Of an encoded example, in tokens.
        what: The examples' name, for the progress bar.
    """
    total = sum(map(characters, examples)) or 1

    def encoded(display: Progress, threads: ThreadPoolExecutor) -> Iterator[Any]:
        done = 0
        for pool in in_windows(examples, characters, POOL_CHARACTERS):
            lengths = list(map(characters, pool))
            groups = group_by_length(lengths, BATCH_CHARACTERS)
            batches = ([pool[row] for row in rows] for rows in groups)
            results: dict[int, Any] = {}
            for rows, batch in zip(
                groups, threads.map(encode, batches, buffersize=BATCHES_AT_ONCE), strict=True
            ):
                results.update(zip(rows, batch, strict=True))
                done += sum(lengths[row] for row in rows)
                if display.is_stale():
                    display.show(done / total, f"encoding {what}")
            yield from (results[row] for row in range(len(pool)))

    began = time.monotonic()
    with Progress(None, f"encoding {what}") as display, ThreadPoolExecutor(BATCHES_AT_ONCE) as threads:
        store = ExampleStore(encoded(display, threads), size)
        display.say(f"Encoded {len(examples):,} {what} in {time.monotonic() - began:.0f} s.")
    # The last bits of the vectors differ between machines, and a run may resume on another.
    store.fingerprint = fingerprint(examples)
    return store


def split_rows(states: Any, lengths: Any) -> list[np.ndarray]:
    """A flat batch's vectors, as they are stored."""
    return np.split(np.asarray(states).astype(STORED_TYPE), np.cumsum(lengths)[:-1])


def spread_of(states: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and deviation, from the vectors of the first few thousand examples."""
    count = 0
    sums = squares = np.zeros(1)
    for rows in itertools.islice(states, MEASURED_EXAMPLES):
        count += len(rows)
        sums = sums + rows.sum(axis=0, dtype=float)
        squares = squares + np.square(rows, dtype=float).sum(axis=0)
    mean = sums / max(count, 1)
    return mean, np.sqrt(np.maximum(squares / max(count, 1) - mean**2, 0))
