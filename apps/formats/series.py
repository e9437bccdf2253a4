"""Measurements over time, read whole onto a regular grid."""

from array import array
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from recurra.apps.errors import UserError

from .series_columns import TIME_NAMES, Moments, SeriesColumns
from .skipped import Skipped
from .sources import Source, describe
from .table import Table
from .tables import TableReader

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from .grid import Grid

_MAX_STEPS_PER_ROW = 20


@dataclass
class Series:
    names: list[str]
    values: "np.ndarray"  # float64 [steps, columns]; NaN in gaps and empty cells
    times: "pd.DatetimeIndex | None" = None  # None where the data has no dates
    time_name: str | None = None
    step: Any = 1.0  # a pandas offset, or without dates the number that the time column grows by
    start: float = 1.0  # without dates, the time of the first row

    def next_times(self, count: int) -> list[str]:
        """The times of the `count` steps after the last."""
        return self.times_at(range(len(self.values), len(self.values) + count))

    def times_at(self, rows: Iterable[int]) -> list[str]:
        """ISO dates, or numbers where there are no dates. A row may lie past the last."""
        if self.times is None:
            return [f"{self.start + row * self.step:.12g}" for row in rows]
        # Months count from the first row: the 30th, moved on from February, would stay the 28th.
        first = self.times[0]
        times = [first + int(row) * self.step for row in rows]
        if self.times.is_normalized and self.times.tz is None and all(t == t.normalize() for t in times):
            return [time.date().isoformat() for time in times]
        return [time.isoformat(sep=" ") for time in times]


@dataclass
class _Rows:
    """Every row's time and place, kept until the order of day and month is known."""

    moments: list[Moments]
    places: list[tuple[Table, int]]
    first_ambiguous: str = ""

    def where(self, index: int) -> str:
        table, number = self.places[index]
        return table.where(number)


def read_series(
    source: Source,
    *,
    time: str | None = None,
    day_first: bool | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
    skipped: Skipped | None = None,
) -> Series:
    """A table's numeric columns in time order. Rows that share a step are averaged.

    Args:
        time: The time column, or "none" to take the rows as equal steps. By default it is found.
        day_first: Whether 01/02/2024 is in February, for data that does not show it.
        decimal: "." or ",", for data that does not show what 1,234 means.
    """
    import numpy as np

    skipped = skipped or Skipped()
    first: SeriesColumns | None = None
    rows, cells = _Rows([], []), array("d")
    for table in TableReader([*TIME_NAMES, time], encoding, skipped).tables(source):
        columns = SeriesColumns(table, time, day_first, decimal)
        first = first or columns
        first.check_same(columns)
        for row in columns.rows(skipped):
            cells.extend(row.values)
            rows.moments.append(row.moments)
            rows.places.append((table, row.number))
            if not rows.first_ambiguous and row.moments[0] != row.moments[1]:
                rows.first_ambiguous = f"{table.where(row.number)}: {row.time!r}"
    values = np.array(cells).reshape(len(rows.places), len(first.names) if first else 0)
    used = ~np.isnan(values).all(axis=0)
    if first is None or not used.any():
        raise UserError(f"{describe(source)} holds no numbers. {skipped.summary()}".strip())
    names = [name for name, keep in zip(first.names, used, strict=True) if keep]
    values = values[:, used]
    if first.time_name is None:
        return Series(names, values[np.isnan(values).all(axis=1).argmin() :])  # past a row of units
    grid = _choose_grid(rows)
    values = _on_grid(values, grid, rows, skipped)
    if isinstance(grid.step, float):
        return Series(names, values, None, first.time_name, grid.step, grid.first)
    return Series(names, values, _times(grid), first.time_name, grid.step)


def _choose_grid(rows: _Rows) -> "Grid":
    from .grid import fit_grid

    readings = list(zip(*rows.moments, strict=True))
    possible = [reading for reading in readings[: 2 if rows.first_ambiguous else 1] if None not in reading]
    if not possible:
        month_first, day_first = (rows.where(reading.index(None)) for reading in readings)
        raise UserError(f"The day comes first at {day_first}, but the month comes first at {month_first}.")
    if len({isinstance(moment, float) for moment in possible[0]}) > 1:
        raise UserError("Some of the files have dates, and others have numbers for times.")
    grids = sorted(map(fit_grid, possible), key=lambda grid: grid.size)
    # Read the wrong way round, consecutive days fall a month apart and leave the grid nearly empty.
    if len(grids) == 2 and grids[1].size < 3 * grids[0].size:
        raise UserError(
            f"{rows.first_ambiguous} could have the day or the month first, and no other row tells. "
            "Say which with --day-first or --month-first."
        )
    return grids[0]


def _on_grid(values: "np.ndarray", grid: "Grid", rows: _Rows, skipped: Skipped) -> "np.ndarray":
    import numpy as np
    import pandas as pd

    order = np.argsort(grid.positions, kind="stable")
    jumps = np.diff(grid.positions[order])
    if grid.size > _MAX_STEPS_PER_ROW * len(values) + 1000:
        before, after = order[jumps.argmax() :][:2]
        raise UserError(
            f"The times leave over 95% of the steps empty: {jumps.max():,} steps lie between "
            f"{rows.where(before)} and {rows.where(after)}. Check those times."
        )
    repeats = order[1:][jumps == 0]
    differing = repeats[
        ~np.isclose(values[repeats], values[order[:-1][jumps == 0]], equal_nan=True).all(axis=1)
    ]
    if len(differing) > max(2, 0.3 * len(values)):
        raise UserError(
            f"{rows.where(differing[0])} repeats a time with other values, as do {len(differing) - 1:,} more "
            "rows. If the file holds several series, give each its own column or file. "
            "To take the rows as equal steps, use --time none."
        )
    for index in repeats:
        skipped.add("repeated time, averaged with the other row", rows.where(index))
    return pd.DataFrame(values).groupby(grid.positions).mean().reindex(range(grid.size)).to_numpy(copy=True)


def _times(grid: "Grid") -> "pd.DatetimeIndex":
    import pandas as pd

    if type(grid.step) is pd.DateOffset:
        return pd.DatetimeIndex([grid.first + index * grid.step for index in range(grid.size)])
    return pd.date_range(grid.first, periods=grid.size, freq=grid.step)
