"""Measurements over time, read whole onto a regular grid."""

from array import array
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from recurra.apps.errors import UserError
from recurra.apps.formats.series.columns import Moments, SeriesColumns, SeriesOptions
from recurra.apps.formats.series.several import ADVICE, find_second_series, several_series
from recurra.apps.formats.skipped import Skipped
from recurra.apps.formats.sources import Source, describe
from recurra.apps.formats.tables.table import Table

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from recurra.apps.formats.series.grid import Grid

_MAX_STEPS_PER_ROW = 20
_MOST_SHARE_REPEATED = 0.3


@dataclass
class Series:
    names: list[str]
    values: np.ndarray  # float64 [steps, columns]; NaN in gaps and empty cells
    times: pd.DatetimeIndex | None = None  # None where the data has no dates
    time_name: str | None = None
    step: Any = 1.0  # a pandas offset, or without dates the number that the time column grows by
    start: float = 1.0  # without dates, the time of the first row
    reading: dict[str, Any] = field(default_factory=dict)  # for `SeriesOptions.usual`, with the next file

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
    labels: list[tuple[str, ...]]
    first_ambiguous: str = ""

    def where(self, index: int) -> str:
        table, number = self.places[index]
        return table.where(number)


def read_series(
    source: Source, *, encoding: str = "utf-8", skipped: Skipped | None = None, **reading: Any
) -> Series:
    """A table's numeric columns in time order. Rows that share a step are averaged.

    `reading` are `SeriesOptions`: `time`, `day_first`, `decimal` and `missing`.
    """
    import numpy as np

    skipped = skipped or Skipped()
    options = SeriesOptions(**reading)
    first: SeriesColumns | None = None
    rows = _Rows([], [], [])
    cells = array("d")
    for table in options.table_reader(encoding, skipped).tables(source):
        columns = SeriesColumns(table, options, first)
        first = first or columns
        for row in columns.rows(skipped):
            cells.extend(row.values)
            rows.moments.append(row.moments)
            rows.places.append((table, row.number))
            rows.labels.append(row.labels)
            if not rows.first_ambiguous and row.moments[0] != row.moments[1]:
                rows.first_ambiguous = f"{table.where(row.number)}: {row.time!r}"
    values = np.array(cells).reshape(len(rows.places), len(first.names) if first else 0)
    used = ~np.isnan(values).all(axis=0)
    if first is None or not used.any():
        raise UserError(f"{describe(source)} holds no numbers. {skipped.summary()}".strip())
    first.check_markers()
    names = [name for name, keep in zip(first.names, used, strict=True) if keep]
    values = values[:, used]
    found = {
        "time": first.time_column or (options.time and str(options.time)) or options.usual.get("time"),
        "day_first": options.day_first,
        "decimal": first.decimal,
        "missing": options.missing,
    }
    if first.time_name is None:
        return Series(names, values[np.isnan(values).all(axis=1).argmin() :], reading=found)  # past any units
    grid, day_first = _choose_grid(rows, options.usual.get("day_first"))
    found["day_first"] = day_first if options.day_first is None else options.day_first
    _refuse_several_series(grid, rows, first.label_names)
    values = _on_grid(values, grid, rows, skipped)
    if isinstance(grid.step, float):
        return Series(names, values, None, first.time_name, grid.step, grid.first, found)
    return Series(names, values, _times(grid), first.time_name, grid.step, reading=found)


def _choose_grid(rows: _Rows, usual: bool | None) -> tuple[Grid, bool | None]:
    """The grid, and whether the day comes first. `usual` settles that where the dates do not."""
    from recurra.apps.formats.series.grid import fit_grid

    day_first, month_first = zip(*rows.moments, strict=True)
    readings = {True: day_first, False: month_first} if rows.first_ambiguous else {usual: day_first}
    possible = {order: moments for order, moments in readings.items() if None not in moments}
    if not possible:
        raise UserError(
            f"The day comes first at {rows.where(month_first.index(None))}, "
            f"but the month comes first at {rows.where(day_first.index(None))}."
        )
    if any(len({isinstance(moment, float) for moment in moments}) > 1 for moments in possible.values()):
        raise UserError("Some of the files have dates, and others have numbers for times.")
    grids = {order: fit_grid(moments) for order, moments in possible.items()}
    best, *others = sorted(grids, key=lambda order: grids[order].size)
    # Read the wrong way round, consecutive days fall a month apart and leave the grid nearly empty.
    if others and grids[others[0]].size < 3 * grids[best].size:
        if usual is None:
            raise UserError(
                f"{rows.first_ambiguous} could have the day or the month first, and no other row tells. "
                "Say which with --day-first or --month-first."
            )
        best = usual
    return grids[best], best


def _refuse_several_series(grid: Grid, rows: _Rows, label_names: list[str]) -> None:
    steps = grid.positions.tolist()
    for name, labels in zip(label_names, zip(*rows.labels, strict=False), strict=False):
        if pair := find_second_series(steps, labels):
            raise several_series(rows.where(pair[1]), name, labels[pair[0]], labels[pair[1]])


def _on_grid(values: np.ndarray, grid: Grid, rows: _Rows, skipped: Skipped) -> np.ndarray:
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
    # Series that are mostly zero agree at most times, so the repeats are counted whatever their values.
    if len(differing) > 2 and len(repeats) > _MOST_SHARE_REPEATED * len(values):
        raise UserError(
            f"{rows.where(differing[0])} repeats a time with other values, as do {len(differing) - 1:,} more "
            f"rows. The data may hold several series. {ADVICE} To take the rows as equal steps, use --time none."
        )
    for index in repeats:
        skipped.add("repeated time, averaged with the other row", rows.where(index))
    return pd.DataFrame(values).groupby(grid.positions).mean().reindex(range(grid.size)).to_numpy(copy=True)


def _times(grid: Grid) -> pd.DatetimeIndex:
    import pandas as pd

    if type(grid.step) is pd.DateOffset:
        return pd.DatetimeIndex([grid.first + index * grid.step for index in range(grid.size)])
    return pd.date_range(grid.first, periods=grid.size, freq=grid.step)
