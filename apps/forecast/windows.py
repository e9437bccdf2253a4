"""Cuts a series into histories and the rows that follow them."""

import hashlib
from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from recurra.apps.forecast.layout import Layout

CHUNK_VALUES = 2**21


class Windows:
    """The forecasts to be made of rows `first` to `stop`. A window's origin is the first row it forecasts.

    A history may reach back before `first`. Nothing from `stop` on is kept, so nothing there can be read.

    Args:
        values: [rows, columns], with NaN where a value is missing.
        whole: Leave out the windows whose horizon runs past `stop`.
        scored: Which rows may be forecast. The others are only read. By default all may.
    """

    def __init__(
        self,
        values: np.ndarray,
        layout: Layout,
        first: int,
        stop: int,
        whole: bool = False,
        scored: np.ndarray | None = None,
    ) -> None:
        self.layout = layout
        self.values = values[:stop].astype("float32")
        lookback = layout.lookback
        steps = layout.steps
        now = int(layout.horizon == 0)
        readable = np.where(layout.visible, self.values, np.float32("nan"))
        self._histories = _views(readable, lookback, before=lookback - now, after=now)
        is_scored = np.ones(len(self.values), bool) if scored is None else scored[:stop]
        targets = np.where(is_scored[:, None], self.values[:, layout.target_places], np.float32("nan"))
        self._futures = _views(targets, steps, before=0, after=steps)

        # A window needs a reading in its last row, half the usual number in all, and a value to be scored on.
        origins = np.arange(max(first, lookback - now), stop - (steps - 1 if whole else 0))
        has_reading = (~np.isnan(readable)).sum(axis=1) > 0
        readings = _sums(has_reading, origins + now - lookback, lookback)
        truths = _sums((~np.isnan(targets)).sum(axis=1), origins, steps)
        kept = has_reading[origins + now - 1] & (truths > 0) & is_scored[origins]
        if kept.any():
            kept &= 2 * readings >= np.median(readings[kept])
        self.origins = origins[kept]
        self._scored = truths[kept]
        self.sizes = np.full(len(self.origins), lookback)

    def __len__(self) -> int:
        return len(self.origins)

    def __getitem__(self, index: int) -> int:
        return self.origins[index]

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.values.tobytes() + self.origins.tobytes()).hexdigest()

    def history(self, origins: np.ndarray) -> np.ndarray:
        """[windows, lookback, columns]"""
        return self._histories[origins]

    def future(self, origins: np.ndarray) -> np.ndarray:
        """[windows, steps, targets]"""
        return self._futures[origins]

    def sample(self, most: int, fullest: bool = False) -> np.ndarray:
        """Origins drawn evenly. With `fullest`, from the half or more whose futures have the fewest gaps."""
        origins = self.origins[self._scored >= np.median(self._scored)] if fullest else self.origins
        return np.sort(np.random.default_rng(0).permutation(origins)[: max(most, 1)])

    def chunks(self, origins: np.ndarray) -> Iterator[np.ndarray]:
        """`origins`, in parts whose windows fit in memory."""
        width = max(self.layout.lookback + self.layout.steps, 256) * len(self.layout.columns)
        size = max(CHUNK_VALUES // width, 1)
        return (origins[start : start + size] for start in range(0, len(origins), size))


def _views(values: np.ndarray, length: int, before: int, after: int) -> np.ndarray:
    padded = np.pad(values, [(before, after), (0, 0)], constant_values=np.nan)
    return sliding_window_view(padded, length, axis=0).swapaxes(1, 2)


def _sums(counts: np.ndarray, starts: np.ndarray, length: int) -> np.ndarray:
    totals = np.concatenate([[0], np.cumsum(counts)])
    return totals[np.minimum(starts + length, len(counts))] - totals[starts]


def filled(windows: np.ndarray) -> np.ndarray:
    """Each gap takes the value before it, or at a window's start the one after. An empty column becomes 0."""
    gapped = np.isnan(windows).any(axis=1)
    if not gapped.any():
        return windows
    windows = windows.copy()
    series = windows.swapaxes(1, 2)[gapped]
    known = ~np.isnan(series)
    places = np.where(known, np.arange(series.shape[1]), known.argmax(axis=1)[:, None])
    windows.swapaxes(1, 2)[gapped] = np.nan_to_num(
        np.take_along_axis(series, np.maximum.accumulate(places, axis=1), axis=1)
    )
    return windows
