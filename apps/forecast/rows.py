"""All the rows of a run, each with its role. They may come from several stretches, with gaps between."""

import dataclasses
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from recurra.apps.files import explaining_damaged_data
from recurra.apps.forecast.layout import Layout
from recurra.apps.forecast.split import Ends, row_times
from recurra.apps.forecast.windows import Windows
from recurra.apps.format_version import FORMAT_VERSION, check_format
from recurra.apps.formats import Series

TRAIN, DEV, TEST, HISTORY, GAP = range(5)  # a HISTORY row is read, and never forecast
ROWS_FILE = "rows.npz"
MATCHED_ROWS = 8  # in a run that is looked for in another stretch, where there are no times
LEAST_SHARE_EQUAL = 0.5  # of the rows that two stretches share, if they are of one series


@dataclasses.dataclass(frozen=True)
class Rows:
    values: np.ndarray  # [rows, columns]
    roles: np.ndarray
    times: np.ndarray  # in seconds; NaN where there are no dates
    left_out: int = 0  # dev rows that became history, as training has them too

    @classmethod
    def of(cls, series: Series, values: np.ndarray, ends: Ends) -> Self:
        times = np.full(len(values), np.nan) if series.times is None else row_times(series)
        roles = np.searchsorted(ends, np.arange(len(values)), side="right")
        return cls(values, roles, times).cut(ends.test)

    def count(self, role: int) -> int:
        return int((self.roles == role).sum())

    def cut(self, stop: int, start: int = 0) -> Self:
        return type(self)(self.values[start:stop], self.roles[start:stop], self.times[start:stop])

    def only_reading(self, chosen: np.ndarray) -> Self:
        return dataclasses.replace(self, roles=np.where(chosen & (self.roles != GAP), HISTORY, self.roles))

    def then(self, later: Rows, gap: int) -> Self:
        """With `gap` empty rows between the two, so that no window reaches across."""
        empty = np.full((gap, self.values.shape[1]), np.nan)
        return type(self)(
            np.concatenate([self.values, empty, later.values]),
            np.concatenate([self.roles, np.full(gap, GAP), later.roles]),
            np.concatenate([self.times, empty[:, 0], later.times]),
            self.left_out + later.left_out,
        )

    def windows(self, layout: Layout, role: int, whole: bool = False) -> Windows:
        places = np.flatnonzero(self.roles == role)
        first, stop = (places[0], places[-1] + 1) if len(places) else (len(self.values),) * 2
        return Windows(self.values, layout, first, stop, whole, scored=self.roles == role)

    def places_in(self, stretch: Rows) -> np.ndarray:
        """Each row's index in one unbroken `stretch`, or -1 if that does not have it.

        Rows are paired by time, or else by their values. A few may have been corrected since.
        """
        places = np.full(len(self.values), -1)
        for start, stop in self._stretches():
            own = self.cut(stop, start)
            is_dated = not np.isnan([*own.times[:1], *stretch.times[:1]]).any()
            found = pd.Index(stretch.times).get_indexer(own.times) if is_dated else _aligned(own, stretch)
            ours = own.values[found >= 0]
            theirs = stretch.values[found[found >= 0]]
            # Two series that rest at zero agree there, so only the other values count.
            is_telling = ~np.isnan(ours + theirs) & ((ours != 0) | (theirs != 0))
            if np.isclose(ours, theirs)[is_telling].sum() > LEAST_SHARE_EQUAL * is_telling.sum():
                places[start:stop] = found
        return places

    def _stretches(self) -> np.ndarray:
        """[stretches, 2]: where each starts and stops."""
        return np.flatnonzero(np.diff(np.r_[False, self.roles != GAP, False])).reshape(-1, 2)

    def keep(self, folder: Path) -> None:
        """The test rows are left out, so that no later run trains on them."""
        kept = self.cut(np.flatnonzero(np.isin(self.roles, (TRAIN, DEV)))[-1] + 1)
        arrays: dict[str, Any] = {"values": kept.values, "roles": kept.roles, "times": kept.times}
        np.savez_compressed(folder / ROWS_FILE, format=FORMAT_VERSION, **arrays)


def kept_rows(folder: Path) -> list[Rows]:
    """The unbroken stretches that `Rows.keep` wrote, if any."""
    if not (path := folder / ROWS_FILE).is_file():
        return []
    with explaining_damaged_data(path), path.open("rb") as file, np.load(file, allow_pickle=False) as kept:
        check_format(path, kept["format"].item())
        rows = Rows(kept["values"], kept["roles"], kept["times"])
    return [rows.cut(stop, start) for start, stop in rows._stretches()]


def _aligned(ours: Rows, theirs: Rows) -> np.ndarray:
    """Pairs the rows at the offset that most runs of values agree on, among runs that each side has once."""

    def single_runs(rows: Rows) -> pd.Series:
        hashes = pd.util.hash_pandas_object(pd.DataFrame(rows.values), index=False)
        runs = pd.DataFrame({back: hashes.shift(back, fill_value=0) for back in range(MATCHED_ROWS)})
        runs = pd.util.hash_pandas_object(runs[MATCHED_ROWS - 1 :], index=False).drop_duplicates(keep=False)
        return pd.Series(runs.index, runs.to_numpy())

    offsets = (single_runs(theirs) - single_runs(ours)).dropna()
    if offsets.empty:
        return np.full(len(ours.values), -1)
    places = np.arange(len(ours.values)) + int(offsets.mode()[0])
    return np.where((places >= 0) & (places < len(theirs.values)), places, -1)
