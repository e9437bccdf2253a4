"""Which examples make up each batch: a function of the seed and the epoch alone."""

import numpy as np

# Sorting more batches together saves padding, and makes each less random.
BATCHES_IN_POOL = 32


class Batches:
    """One epoch: shuffles, sorts by size within pools, cuts into batches, and shuffles those.

    Args:
        sizes: The tokens in each example.
        seed: The run's seed.
        epoch: Counted from 0.
        batch_size: Examples in a batch. If `None`, `batch_tokens` decides.
        batch_tokens: The most tokens in a batch, padding included. A larger example goes alone.
    """

    def __init__(
        self, sizes: np.ndarray, seed: int, epoch: int, batch_size: int | None, batch_tokens: int
    ) -> None:
        rng = np.random.default_rng([seed, epoch])
        sizes = np.maximum(sizes, 1)
        self._order = rng.permutation(len(sizes))
        pool_size = BATCHES_IN_POOL * (batch_size or max(1, int(batch_tokens / sizes.mean())))
        starts: list[int] = []
        for first in range(0, len(sizes), pool_size):
            pool = self._order[first : first + pool_size]
            pool[:] = pool[np.argsort(-sizes[pool], kind="stable")]
            cuts = range(0, len(pool), batch_size) if batch_size else _cut(sizes[pool], batch_tokens)
            starts.extend(first + cut for cut in cuts)
        self._spans = rng.permutation(np.stack([starts, [*starts[1:], len(sizes)]], axis=1))

    def __len__(self) -> int:
        return len(self._spans)

    def __getitem__(self, step: int) -> np.ndarray:
        """The indices of a batch's examples, largest first."""
        start, stop = self._spans[step]
        return self._order[start:stop]


def _cut(descending_sizes: np.ndarray, tokens: int) -> list[int]:
    cuts = []
    start = 0
    end = len(descending_sizes)
    while start < end:
        cuts.append(start)
        start += max(1, tokens // int(descending_sizes[start]))
    if len(cuts) > 1:
        # A few examples left over would make a noisy gradient, so the last two batches share theirs.
        cuts[-1] = min(cuts[-1], (cuts[-2] + end + 1) // 2)
    return cuts
