"""A table's time column and numeric columns, and its rows read through them."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from recurra.apps.errors import UserError

from .dates import numeric_dates, read_date
from .header import fold
from .numerals import NumberReader, decimal_mark, is_missing, is_number
from .skipped import Skipped, note_once
from .table import Cell, Table, as_text

TIME_NAMES = (
    *("time", "date", "datetime", "date_time", "date/time", "timestamp", "time_stamp", "ds", "t", "step"),
    *("year", "quarter", "month", "week", "day", "hour", "period", "epoch", "时间", "日期"),
)
_CALENDAR_PARTS = ("year", "month", "day", "hour", "minute")
_COUNTER_NAMES = ("id", "index", "no", "row", "unnamed:_0", "_index_level_0_")
_CLOCK = re.compile(r"\d{1,2}([:.]\d\d){1,2}(\.\d+)?( ?[AaPp][Mm])?")

Moment = datetime | float  # a number where time is a count, such as seconds from the start
Moments = tuple[Moment | None, Moment | None]  # read day first, and month first


class ParsedRow(NamedTuple):
    number: int
    time: str
    moments: Moments
    values: list[float]


class SeriesColumns:
    """Finds the columns from a table's opening rows."""

    def __init__(self, table: Table, time: str | None, day_first: bool | None, decimal: str | None) -> None:
        if decimal not in (None, ".", ","):
            raise UserError(f"--decimal is '.' or ','; received {decimal!r}.")
        self.table = table
        self._day_first = day_first
        self._time_columns = _find_time_columns(table, time)
        self.time_name = " ".join(table.names[column] for column in self._time_columns) or None
        others = [column for column in range(len(table.names)) if column not in self._time_columns]
        self._columns = [column for column in others if _holds_measurements(table, column)]
        self.names = [table.names[column] for column in self._columns]
        if not self.names:
            raise UserError(f"{table.name} has no column of numbers. {table.listing()}")
        if repeated := [name for name in self.names if self.names.count(name) > 1]:
            raise UserError(f"{table.name} has several columns named {repeated[0]!r}. Rename one.")
        if unused := [table.names[column] for column in others if column not in self._columns]:
            note_once(f"{table.name}: not using the columns {', '.join(unused)}.")
        marks = [decimal or decimal_mark(table.values(column)) for column in self._columns]
        shared = next(filter(None, marks), None)
        self._readers = [NumberReader(mark or shared) for mark in marks]
        self._read_time = self._time_reader()

    def check_same(self, shard: "SeriesColumns") -> None:
        if (shard.names, shard.time_name) != (self.names, self.time_name):
            raise UserError(
                f"{shard.table.name} has other columns than {self.table.name}. {shard.table.listing()}"
            )

    def rows(self, skipped: Skipped) -> Iterator[ParsedRow]:
        where = self.table.where
        for number, cells in self.table.rows:
            time = self._time_text(cells)
            if self._time_columns and not any(map(str.isdigit, time)):
                skipped.add("no time", where(number))  # such as a row of units or totals
                continue
            if not self._time_columns and as_text(cells[0]).casefold() in ("total", "sum"):
                skipped.add("totals", where(number))
                continue
            values = []
            for name, column, read in zip(self.names, self._columns, self._readers, strict=True):
                try:
                    value = read(as_text(cells[column]))
                except UserError as error:
                    raise UserError(f"{where(number)}, column {name!r}: {error}") from None
                if value is None:
                    skipped.add(f"a cell under {name!r} is not a number, and is left empty", where(number))
                values.append(math.nan if value is None else value)
            yield ParsedRow(number, time, self._moments(time, number), values)

    def _time_text(self, cells: Sequence[Cell]) -> str:
        parts = [as_text(cells[column]) for column in self._time_columns]
        if len(parts) < 2 or not all(parts):
            return parts[0] if len(parts) == 1 else ""
        if _CLOCK.fullmatch(parts[1]):  # A spreadsheet's date comes with a midnight of its own.
            clock = parts[1] if ":" in parts[1] else parts[1].replace(".", ":")
            return f"{parts[0].removesuffix(' 00:00:00')} {clock}"
        parts = [part.removesuffix(".0") for part in parts]
        if fold(self.table.names[self._time_columns[1]]) == "quarter":
            return f"{parts[0]}Q{parts[1].lstrip('Qq')}"
        date = "-".join(part.zfill(2) for part in parts[:3])
        return f"{date} {parts[3]:0>2}:{(parts[4:] or ['0'])[0]:0>2}" if parts[3:] else date

    def _time_reader(self) -> Callable[[str], Moments]:
        texts = [self._time_text(cells) for _, cells in self.table.sample]
        numbers = [text for text in texts if _is_plain_number(text)]
        if len(numbers) * 2 <= len(texts):
            return read_date
        as_moment = numeric_dates([float(text.replace(",", ".")) for text in numbers]) or float

        def read_number(text: str) -> Moments:
            try:
                moment = as_moment(float(text.replace(",", ".")))
            except (ValueError, OverflowError):
                return None, None
            return (moment, moment) if isinstance(moment, datetime) or abs(moment) < 1e12 else (None, None)

        return read_number

    def _moments(self, time: str, number: int) -> Moments:
        if not self._time_columns:
            return None, None
        day_first, month_first = self._read_time(time)
        if self._day_first is not None:
            day_first = month_first = day_first if self._day_first else month_first
        if day_first is None and month_first is None:
            order = {None: "", True: " with the day first", False: " with the month first"}[self._day_first]
            raise UserError(
                f"{self.table.where(number)}: cannot read {time[:60]!r} as a time{order}. "
                "Write it like 2024-01-31 14:30, or use --time none to take the rows as equal steps."
            )
        return day_first, month_first


def _is_plain_number(cell: str) -> bool:
    return bool(re.fullmatch(r"-?\d+([.,]\d+)?([eE][-+]?\d{1,2})?", cell))


def _mostly(test: Callable[[str], object], cells: list[str]) -> bool:
    return sum(bool(test(cell)) for cell in cells) * 2 > len(cells)


def _find_time_columns(table: Table, wanted: str | None) -> list[int]:
    """One column; or a date's and a clock's; or those of year, month, day and so on, or year and quarter; or none."""
    if wanted and wanted.lower() == "none":
        return []
    columns = range(len(table.names))
    samples = [table.values(column)[:50] for column in columns]
    named = table.named(TIME_NAMES)
    dates = [
        c for c in columns if _mostly(lambda cell: not is_number(cell) and any(read_date(cell)), samples[c])
    ]
    if wanted or dates:
        column = table.column(wanted, "--time") if wanted else dates[0]
        has_clock = any(re.search(r"\d:\d", cell.removesuffix(" 00:00:00")) for cell in samples[column])
        clocks = [
            c
            for c in columns
            if c != column
            and _mostly(lambda cell: _CLOCK.fullmatch(cell) and not is_number(cell), samples[c])
        ]
        return [column] if has_clock else [column, *clocks[:1]]
    parts: list[int] = []
    for name in _CALENDAR_PARTS:
        if not (found := table.named([name])):
            break
        parts.append(found[0])
    if len(parts) == 1:
        parts += table.named(["quarter"])[:1]
    if len(parts) > 1:
        return parts
    times = [column for column in named if _could_be_time(table.names[column], table.values(column))]
    return times[:1] or ([0] if _first_is_unnamed(table) and _are_dates_with_gaps(table.values(0)) else [])


def _are_dates_with_gaps(cells: list[str]) -> bool:
    """Consecutive numbers are as likely to count rows, and read as that they lose no gap."""
    if not cells or not all(map(_is_plain_number, cells)):
        return False
    numbers = [float(cell.replace(",", ".")) for cell in cells]
    return max(numbers) - min(numbers) != len(numbers) - 1 and bool(numeric_dates(numbers))


def _first_is_unnamed(table: Table) -> bool:
    """Whether there is a header, but not over the first column, as when pandas writes its index."""
    return table.names[:1] == ["1"] and table.names[-1] != str(len(table.names))


def _could_be_time(name: str, cells: list[str]) -> bool:
    """Numbers under "T" or "time" may be measurements. Those that count time keep to one direction."""
    numbers = [float(cell.replace(",", ".")) for cell in cells if _is_plain_number(cell)]
    if len(numbers) * 2 <= len(cells):
        return _mostly(lambda cell: re.search(r"\d", cell) and not is_number(cell), cells)
    if (
        name == "T"
        or fold(name) in ("hour", "day", "week", "month", "quarter")
        and len(set(numbers)) < len(numbers)
    ):
        return False
    return numbers in (sorted(numbers), sorted(numbers, reverse=True)) or bool(numeric_dates(numbers))


def _holds_measurements(table: Table, column: int) -> bool:
    cells = [cell for cell in table.values(column) if not is_missing(cell)]
    if not cells:
        return True  # A sensor may start late.
    if column == 0 and _first_is_unnamed(table) or fold(table.names[column]) in _COUNTER_NAMES:
        counts = [int(cell) for cell in cells if cell.isdecimal() and len(cell) < 19]
        if len(set(counts)) == len(cells) and counts == sorted(counts):
            return False
    return _mostly(is_number, cells) or len(cells) == 2 and is_number(cells[1])
