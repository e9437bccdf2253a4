"""A table's time column and numeric columns, and its rows read through them."""

import math
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from recurra.apps.errors import UserError
from recurra.apps.formats.series.dates import numeric_dates, read_date
from recurra.apps.formats.series.sentinels import NO_OTHERS, MarkerWatch, as_markers, marked_values
from recurra.apps.formats.series.several import SeriesIds
from recurra.apps.formats.series.time_columns import (
    PART_HEADINGS,
    TIME_NAMES,
    as_float,
    find_time_columns,
    first_is_unnamed,
    is_plain_number,
    mostly,
)
from recurra.apps.formats.skipped import Skipped, note
from recurra.apps.formats.tables.header import fold
from recurra.apps.formats.tables.numerals import (
    DECIMAL_ADVICE,
    NumberReader,
    decimal_mark,
    doubtful_dot,
    is_missing,
    is_number,
)
from recurra.apps.formats.tables.opening import TableReader
from recurra.apps.formats.tables.table import Table, as_text

_COUNTER_NAMES = ("id", "index", "no", "row", "unnamed:_0", "_index_level_0_")

Moment = datetime | float  # a number where time is a count, such as seconds from the start
Moments = tuple[Moment | None, Moment | None]  # read day first, and month first
LARGEST_COUNTED_TIME = 1e12
LONGEST_COUNT = 18  # digits that fit in 64 bits


@dataclass
class SeriesOptions:
    """How to read a table of measurements.

    Attributes:
        time: The time column, or "none" to take the rows as equal steps. By default it is found.
        day_first: Whether 01/02/2024 is in February, for data that does not show it.
        decimal: "." or ",", for data that does not show what 1,234 means.
        missing: Numbers that mark a missing value, such as -999. With "none", no other number does.
        usual: Those four as a model's training data had them. They count where neither user nor data says.
        measured: Columns that are known to hold measurements.
        only_measured: Whether the other columns will go unused.
    """

    time: str | None = None
    day_first: bool | None = None
    decimal: str | None = None
    missing: Any = None
    usual: Mapping[str, Any] = field(default_factory=dict)
    measured: Sequence[str] = ()
    only_measured: bool = False

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise UserError(f"--decimal is '.' or ','; received {self.decimal!r}.")
        self.missing = as_markers(self.missing) or self.usual.get("missing", [])

    def table_reader(self, encoding: str, skipped: Skipped, **options: Any) -> TableReader:
        known = [*TIME_NAMES, *PART_HEADINGS, self.time, self.usual.get("time")]
        return TableReader(known, encoding, skipped, spaces=True, **options)


class ParsedRow(NamedTuple):
    number: int
    time: str
    moments: Moments
    values: list[float]
    labels: tuple[str, ...]  # the cells of the columns of words


class SeriesColumns:
    """Finds the columns from a table's opening rows. `first` is the first shard's, for a later one."""

    def __init__(self, table: Table, options: SeriesOptions, first: SeriesColumns | None = None) -> None:
        self.table = table
        self._options = options
        measured = table.named([fold(name) for name in options.measured])
        self._time = find_time_columns(table, options.time or self._usual_time(), measured)
        timed = list(self._time.parts.values())
        self.time_name = " ".join(table.names[column] for column in timed) or None
        # A place that was only guessed says nothing of the next file.
        self.time_column = next((table.names[c] for c in timed[:1] if not table.names[c].isdecimal()), None)
        others = [column for column in range(len(table.names)) if column not in timed]
        free = [column for column in others if column not in self._time.unused]
        self._ids = SeriesIds(table, [column for column in free if column not in measured])
        self._columns = [column for column in free if _holds_measurements(table, column)]
        self._labels = [column for column in free if column not in self._columns]
        self.names = [table.names[column] for column in self._columns]
        self.label_names = [table.names[column] for column in self._labels]
        if not self.names:
            raise UserError(f"{table.name} has no column of numbers. {table.listing()}")
        if repeated := [name for name in self.names if self.names.count(name) > 1]:
            raise UserError(f"{table.name} has several columns named {repeated[0]!r}. Rename one.")
        self._used = [not options.only_measured or column in measured for column in self._columns]
        self._readers = self._number_readers(first.decimal if first else None)
        self._read_time = self._time_reader()
        self._watches: list[MarkerWatch] = first._watches if first else list(map(MarkerWatch, self.names))
        if first:
            self._follow(first)
        elif unused := [table.names[column] for column in others if column not in self._columns]:
            note(f"{table.name}: not using the columns {', '.join(unused)}.")

    @property
    def decimal(self) -> str | None:
        """The decimal mark, if the rows so far have shown one."""
        return next((reader.mark for reader in self._readers if reader.mark), None)

    def rows(self, skipped: Skipped) -> Iterator[ParsedRow]:
        where = self.table.where
        markers = set(marked_values(self._options.missing))
        columns = list(zip(self.names, self._columns, self._readers, self._watches, strict=True))
        for number, cells in self.table.rows:
            time = self._time.text(cells)
            if self._time.parts and not any(map(str.isdigit, time)):
                skipped.add("no time", where(number))  # such as a row of units or totals
                continue
            if not self._time.parts and as_text(cells[0]).casefold() in ("total", "sum"):
                skipped.add("totals", where(number))
                continue
            self._ids.check(number, cells)
            values = []
            for name, column, read, watch in columns:
                try:
                    value = read(as_text(cells[column]))
                except UserError as error:
                    raise UserError(f"{where(number)}, column {name!r}: {error}") from None
                if value is None:
                    skipped.add(f"a cell under {name!r} is not a number, and is left empty", where(number))
                value = math.nan if value is None or value in markers else value
                watch.add(value, where, number)
                values.append(value)
            labels = tuple(sys.intern(as_text(cells[column]).casefold()) for column in self._labels)
            yield ParsedRow(number, time, self._moments(time, number), values, labels)

    def check_markers(self) -> None:
        """Refuses a number, in any shard's rows so far, that seems to stand for a missing value."""
        for watch, is_used in zip(self._watches, self._used, strict=True):
            if is_used and NO_OTHERS not in self._options.missing:
                watch.check()

    def _usual_time(self) -> str | None:
        name = self._options.usual.get("time")
        applies = name and (name.lower() == "none" or name.isdecimal() or self.table.named([fold(name)]))
        return name if applies else None

    def _follow(self, first: SeriesColumns) -> None:
        if (self.names, self.time_name) != (first.names, first.time_name):
            raise UserError(
                f"{self.table.name} has other columns than {first.table.name}. {self.table.listing()}"
            )
        self._ids.first = first._ids.first

    def _number_readers(self, earlier: str | None) -> list[NumberReader]:
        table = self.table
        options = self._options
        marks = [options.decimal or decimal_mark(table.values(column)) for column in self._columns]
        shared = next(filter(None, marks), earlier or options.usual.get("decimal"))
        for name, column, is_used in zip(self.names, self._columns, self._used, strict=True):
            if (
                is_used
                and not shared
                and (cell := doubtful_dot(table.values(column), table.separator == ";"))
            ):
                number = next(number for number, cells in table.sample if cells[column] == cell)
                raise UserError(
                    f"{table.where(number)}, column {name!r}: the dot in {cell!r} could mark decimals or "
                    f"thousands. {DECIMAL_ADVICE}"
                )
        return [NumberReader(mark or shared) for mark in marks]

    def _time_reader(self) -> Callable[[str], Moments]:
        texts = [self._time.text(cells) for _, cells in self.table.sample]
        numbers = [text for text in texts if is_plain_number(text)]
        if len(numbers) * 2 <= len(texts):
            return read_date
        dates = numeric_dates(list(map(as_float, numbers)))

        def read_number(text: str) -> Moments:
            try:
                moment = dates.read(as_float(text)) if dates else as_float(text)
            except ValueError, OverflowError:
                return None, None
            return (
                (moment, moment)
                if isinstance(moment, datetime) or abs(moment) < LARGEST_COUNTED_TIME
                else (None, None)
            )

        return read_number

    def _moments(self, time: str, number: int) -> Moments:
        if not self._time.parts:
            return None, None
        told = self._options.day_first
        day_first, month_first = self._read_time(time)
        if told is not None:
            day_first = month_first = day_first if told else month_first
        if day_first is None and month_first is None:
            order = {None: "", True: " with the day first", False: " with the month first"}[told]
            raise UserError(
                f"{self.table.where(number)}: cannot read {time[:60]!r} as a time{order}. "
                "Write it like 2024-01-31 14:30, or use --time none to take the rows as equal steps."
            )
        return day_first, month_first


def _holds_measurements(table: Table, column: int) -> bool:
    cells = [cell for cell in table.values(column) if not is_missing(cell)]
    if not cells:
        return True  # A sensor may start late.
    if column == 0 and first_is_unnamed(table) or fold(table.names[column]) in _COUNTER_NAMES:
        counts = [int(cell) for cell in cells if cell.isdecimal() and len(cell) <= LONGEST_COUNT]
        if len(set(counts)) == len(cells) and counts == sorted(counts):
            return False
    return mostly(is_number, cells) or len(cells) == 2 and is_number(cells[1])
