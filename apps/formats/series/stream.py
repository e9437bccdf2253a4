"""Measurements over time, read a row at a time as they arrive."""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import chain
from statistics import median_low
from typing import Any, NamedTuple

from recurra.apps.errors import UserError
from recurra.apps.formats.series.columns import Moment, ParsedRow, SeriesColumns, SeriesOptions
from recurra.apps.formats.series.several import LEAST_CLASHES, several_series
from recurra.apps.formats.skipped import Skipped
from recurra.apps.formats.sources import SAMPLE_ROWS, STDIN, File, Source, describe, is_files, open_files
from recurra.apps.formats.tables.header import is_figure
from recurra.apps.formats.tables.table import Table

_ROWS_TO_KNOW_A_RANGE = 10
_MOST_SHARE_CLASHING = 0.1


class SeriesRow(NamedTuple):
    time: str  # as written, or "" where there is no time column
    values: list[float]  # NaN for an empty cell
    missed: int  # steps with no row between the last row and this one


@dataclass
class SeriesStream:
    names: list[str]
    time_name: str | None
    rows: Iterator[SeriesRow]

    def __iter__(self) -> Iterator[SeriesRow]:
        return self.rows


def stream_series_rows(
    source: Source = STDIN, *, encoding: str = "utf-8", skipped: Skipped | None = None, **reading: Any
) -> SeriesStream:
    """Like `read_series`, in constant memory, and never waiting for a row after the one it yields.

    Rows cannot be sorted, so one that is no later than the last is skipped.
    """
    account = skipped or Skipped()
    options = SeriesOptions(**reading)

    def tables() -> Iterator[Table]:
        if not is_files(source):
            yield from options.table_reader(encoding, account).tables(source)
            return
        for file in open_files(source, encoding):
            look_ahead = SAMPLE_ROWS if file.path.is_file() else _rows_up_to_first_figures(file)
            yield from options.table_reader(encoding, account, look_ahead=look_ahead).in_file(file)

    shards = tables()
    if (table := next(shards, None)) is None:
        raise UserError(f"{describe(source)} holds no rows.")
    first = SeriesColumns(table, options)
    later = (SeriesColumns(shard, options, first) for shard in shards)
    return SeriesStream(first.names, first.time_name, _rows(chain([first], later), account))


def _rows_up_to_first_figures(file: File) -> int:
    count = 0
    for count, line in enumerate((line for line in file.peek() if line.strip(" \t;,|")), 1):
        cells = re.split("[\t;,|]", line)
        if line.startswith("{") or any(is_figure(cell.strip(' "')) for cell in cells):
            return count
    return count


def _rows(shards: Iterator[SeriesColumns], skipped: Skipped) -> Iterator[SeriesRow]:
    clock = _Clock()
    count = 0
    clashes = 0
    last: ParsedRow | None = None
    for columns in shards:
        for row in columns.rows(skipped):
            count += 1
            if count > _ROWS_TO_KNOW_A_RANGE:
                columns.check_markers()
            if steps := clock.advance(row.moments) if columns.time_name else 1:
                last = row
                yield SeriesRow(row.time, row.values, steps - 1)
                continue
            where = columns.table.where(row.number)
            skipped.add("not later than the row before", where)
            labels = zip(columns.label_names, last.labels if last else (), row.labels, strict=False)
            if differing := [label for label in labels if label[1] != label[2]]:
                clashes += 1
                if clashes >= max(LEAST_CLASHES, _MOST_SHARE_CLASHING * count):
                    raise several_series(where, *differing[0])


class _Clock:
    """Counts the steps between rows. Of two readings of a date, it follows the nearer one."""

    def __init__(self) -> None:
        self._last: list[float | None] = [None, None]
        self._gaps: deque[float] = deque(maxlen=31)

    def advance(self, moments: tuple[Moment | None, Moment | None]) -> int:
        now = [_seconds(moment) for moment in moments]
        gaps = [b - a for a, b in zip(self._last, now, strict=True) if a is not None and b is not None]
        if gaps and max(gaps) <= 0:
            return 0
        self._last = now
        if not gaps:
            return 1
        gap = min(gap for gap in gaps if gap > 0)
        self._gaps.append(gap)
        return max(1, round(gap / median_low(self._gaps)))


def _seconds(moment: Moment | None) -> float | None:
    if isinstance(moment, datetime):
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return moment
