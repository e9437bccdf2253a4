"""Helpers for turning examples into batches, outside the graph."""

from collections.abc import Sequence

import numpy as np

from recurra.apps.text import Subwords

BATCH_STEP = 256
MOST_BATCH_STEPS = 8
BATCH_SHARE = 0.9


def rounded_batch(tokens: float) -> int:
    """About `tokens`, from 230 to 1,843. A checkpoint counts batches, so a change here needs a new format."""
    return int(BATCH_SHARE * BATCH_STEP * np.clip(round(tokens / BATCH_STEP), 1, MOST_BATCH_STEPS))


def padded(rows: Sequence[np.ndarray], fill: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Rows of ids as [batch, longest] with `fill` after each, and their lengths."""
    lengths = np.fromiter(map(len, rows), np.int32, len(rows))
    ids = np.full((len(lengths), lengths.max(initial=1)), fill, np.int32)
    ids[np.arange(ids.shape[1]) < lengths[:, None]] = np.concatenate(rows)
    return ids, lengths


class SubwordDropout:
    """Spells some pieces with shorter ones, so that those are trained for the rare words that need them."""

    def __init__(self, subwords: Subwords, rate: float) -> None:
        self.splits = subwords.splits()
        self.rate = rate

    def __call__(self, rows: Sequence[np.ndarray], rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Flat ids, and how many each row has."""
        ids = np.concatenate(rows)
        halves = self.splits[ids]
        whole = (halves[:, 0] < 0) | (rng.random(len(ids)) >= self.rate)
        halves[whole, 0] = ids[whole]
        halves[whole, 1] = -1
        owners = np.repeat(np.arange(len(rows)), [len(row) for row in rows])
        lengths = np.bincount(owners, 2 - whole, len(rows)).astype(np.int32)
        return halves[halves >= 0], lengths
