"""Which of a table's columns give the time."""

import re
from collections import Counter
from collections.abc import Callable, Collection
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Any

from recurra.apps.errors import UserError
from recurra.apps.formats.series.dates import numeric_dates, read_date
from recurra.apps.formats.series.time_text import TimeColumns
from recurra.apps.formats.tables.header import fold
from recurra.apps.formats.tables.numerals import is_number
from recurra.apps.formats.tables.table import Table

TIME_NAMES = (
    *("time", "date", "datetime", "date_time", "date/time", "timestamp", "time_stamp", "ds", "t", "step"),
    *("year", "quarter", "month", "week", "day", "hour", "period", "epoch", "时间", "日期"),
)
PART_HEADINGS = (
    "#yy",
    "#yyyy",
    "yy",
    "yyyy",
    "dd",
    "hh",
    "doy",
)  # not "mo" or "dy", which rows of units have

# Each part's names, and its largest value.
_PARTS = {
    "year": (("year", "yr", "yy", "yyyy"), 2200),
    "month": (("month", "mo", "mon", "mm"), 12),
    "day": (("day", "dy", "dd"), 31),
    "day of year": (("doy", "day_of_year", "dayofyear", "jday", "julian_day", "yday", "day"), 366),
    "week": (("week", "wk"), 53),
    "quarter": (("quarter", "qtr"), 4),
    "hour": (("hour", "hr", "hh", "hour_ending"), 2400),
    "minute": (("minute", "min", "mn", "mm"), 59),
    "second": (("second", "sec", "ss"), 59),
}
_TIME_WORD = re.compile(
    r"\b(date|time|timestamp|datetime|day|month|year|period|epoch|ts|dt|fecha|datum|jahr|año)\b"
)
_RECORD_KEEPING = re.compile(r"updat|modif|creat|load|export|insert|ingest|revis|publish|retriev")
_CLOCK = re.compile(r"\d{1,2}([:.]\d\d){1,2}(\.\d+)?( ?[AaPp][Mm])?")
_SAMPLED_DATES = 50
_LEAST_ROWS_TO_JUDGE = 8  # by values alone
_LEAST_SHARE_REGULAR = 0.5
_LEAST_SHARE_IN_ORDER = 0.9
_DAY_OR_WEEK = (timedelta(1), timedelta(7))


def is_plain_number(cell: str) -> bool:
    return bool(re.fullmatch(r"-?\d+([.,]\d+)?([eE][-+]?\d{1,2})?", cell))


def as_float(cell: str) -> float:
    return float(cell.replace(",", "."))


def mostly(test: Callable[[str], object], cells: list[str]) -> bool:
    return sum(bool(test(cell)) for cell in cells) * 2 > len(cells)


def first_is_unnamed(table: Table) -> bool:
    """Whether there is a header, but not over the first column, as when pandas writes its index."""
    return table.names[:1] == ["1"] and table.names[-1] != str(len(table.names))


def find_time_columns(table: Table, wanted: str | None, measured: Collection[int] = ()) -> TimeColumns:
    """`wanted` is a column, or "none". The columns that are known to be `measured` are not considered."""
    if wanted and str(wanted).lower() == "none":
        return TimeColumns({})
    free = [column for column in range(len(table.names)) if column not in measured]
    dates = [column for column in free if _holds_dates(table, column)]
    calendar = _calendar(table, free)
    if wanted:
        column = table.column(wanted, "--time")
        if calendar.get("year") == column:
            return TimeColumns(calendar, dates)
    elif calendar and not set(dates) - set(calendar.values()):
        return TimeColumns(calendar, dates)
    elif dates:
        column = _best_of(table, dates)
    else:
        counts = [c for c in table.named(TIME_NAMES) if c in free and _counts_time(table, c)]
        return TimeColumns({"time": counts[0]} if counts else {})
    return TimeColumns({"time": column} | _clock(table, column, free), dates)


def _numbers(table: Table, column: int) -> list[float]:
    """Empty unless the column is mostly plain numbers."""
    cells = table.values(column)
    numbers = [as_float(cell) for cell in cells if is_plain_number(cell)]
    return numbers if 2 * len(numbers) > len(cells) else []


def _name_words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]", " ", name).lower()


def _holds_dates(table: Table, column: int) -> bool:
    cells = table.values(column)[:_SAMPLED_DATES]
    if mostly(lambda cell: not is_number(cell) and any(read_date(cell)), cells):
        return True
    numbers = _numbers(table, column)
    if not numbers or not (dates := numeric_dates(numbers)):
        return False
    if fold(table.names[column]) in TIME_NAMES:
        return _counts_time(table, column)
    try:
        return _are_dates(table, column, dates.kind, list(map(dates.read, numbers)))
    except ValueError, OverflowError:
        return False


def _are_dates(table: Table, column: int, kind: str, moments: list[datetime]) -> bool:
    """Whether numbers that can be read as dates are meant so. Measurements reach the same ranges."""
    distinct = sorted(set(moments))
    gaps = Counter(later - earlier for earlier, later in pairwise(distinct))
    step, count = gaps.most_common(1)[0] if gaps else (None, 0)
    is_regular = count >= _LEAST_SHARE_REGULAR * gaps.total()
    rises = [later > earlier for earlier, later in pairwise(moments) if later != earlier]
    in_order = max(sum(rises), len(rises) - sum(rises)) >= _LEAST_SHARE_IN_ORDER * len(rises)
    is_spelt_out = kind in ("digits", "months")  # few other numbers have a valid month in that place
    if _TIME_WORD.search(_name_words(table.names[column])):
        return is_spelt_out or in_order and (is_regular or kind == "epoch")
    is_unnamed = column == 0 and first_is_unnamed(table)
    others = (other for other in range(len(table.names)) if other != column)
    if not is_unnamed and (
        len(distinct) < _LEAST_ROWS_TO_JUDGE or not any(_numbers(table, c) for c in others)
    ):
        return False
    if kind == "serial":
        # Rising by one, they are as likely to count rows, and read as that they lose no gap.
        says_more = set(gaps) != {timedelta(1)} or moments[0] > moments[-1]
        return says_more and (is_unnamed or column == 0 and in_order and is_regular and step in _DAY_OR_WEEK)
    if kind == "years":
        is_yearly = len(distinct) == distinct[-1].year - distinct[0].year + 1
        return column == 0 and in_order and (is_yearly or is_unnamed)
    return is_spelt_out or in_order and (is_regular or is_unnamed)


def _best_of(table: Table, dates: list[int]) -> int:
    """The column that the rows are about, among several of dates."""
    if len(dates) == 1:
        return dates[0]
    distinct = {column: len(set(table.values(column))) for column in dates}
    kept = [column for column in dates if not _RECORD_KEEPING.search(table.names[column].lower())]
    named = [column for column in table.named(TIME_NAMES) if column in dates]
    # A month beside a date is only a coarser form of it.
    finest = max(distinct[column] for column in (kept if named else dates))
    fine = [column for column in (kept if named else dates) if 2 * distinct[column] > finest]
    fine = [column for column in fine if column in named] or fine
    if all(_order(table, column) == _order(table, fine[0]) for column in fine[1:]):
        return next((column for column in fine if column in kept), fine[0])
    listed = " and ".join(repr(table.names[column]) for column in fine)
    raise UserError(f"{table.name}: {listed} could each be the time. Name the one to use with --time.")


def _order(table: Table, column: int) -> list[int]:
    """The order of a column's opening rows. Columns such as a period's start and end agree on it."""
    readings = (next(filter(None, read_date(cell)), None) for cell in table.values(column)[:_SAMPLED_DATES])
    moments: list[Any] = _numbers(table, column)[:_SAMPLED_DATES]
    moments = moments or [moment.replace(tzinfo=None) for moment in readings if moment]
    return sorted(range(len(moments)), key=moments.__getitem__)


def _part(table: Table, part: str, free: Collection[int]) -> dict[str, int]:
    """The first column with a part's name and range of values, if there is one."""
    names, largest = _PARTS[part]
    for column in free:
        name = fold(table.names[column]).lstrip("#")
        fits = all(0 <= number <= largest and number.is_integer() for number in _numbers(table, column))
        if name in names and fits:
            return {part: column}
    return {}


def _calendar(table: Table, free: Collection[int]) -> dict[str, int]:
    """A year, with a month and day, a day of the year, a week or a quarter, and then any clock."""
    parts = _part(table, "year", free)
    month = _part(table, "month", free)
    day = _part(table, "day", free)
    day_of_year = _part(table, "day of year", free)
    if not parts:
        return {}
    if month and day:
        parts |= month | day
    elif day_of_year:
        parts |= day_of_year
    else:
        period = _part(table, "week", free) or month or _part(table, "quarter", free)
        return parts | period if period else {}
    return parts | (_time_of_day(table, free) or _written_clock(table, free))


def _time_of_day(table: Table, free: Collection[int]) -> dict[str, int]:
    parts = _part(table, "hour", free)
    for larger, smaller in pairwise(("hour", "minute", "second")):
        # Further off, "min" and "mm" are as likely a minimum and rainfall.
        if larger in parts:
            spelt_out = [column for column in table.named([smaller]) if column in free]
            parts |= _part(table, smaller, spelt_out or set(free) & {parts[larger] + 1})
    return parts


def _written_clock(table: Table, free: Collection[int]) -> dict[str, int]:
    def is_clock(cell: str) -> bool:
        return bool(_CLOCK.fullmatch(cell)) and not is_number(cell)

    found = (column for column in free if mostly(is_clock, table.values(column)[:_SAMPLED_DATES]))
    return next(({"clock": column} for column in found), {})


def _clock(table: Table, date: int, free: Collection[int]) -> dict[str, int]:
    """The columns that add a time of day to a column of dates, unless it has its own."""
    cells = table.values(date)
    others = [column for column in free if column != date]
    if any(re.search(r"\d:\d", cell.removesuffix(" 00:00:00")) for cell in cells):
        return {}
    if is_plain_number(cells[0] if cells else "") and not re.fullmatch(r"(\d{5}|\d{8})(\.0)?", cells[0]):
        return {}
    # With one row a day, an hour is something measured, such as that of the day's peak.
    is_daily = len(set(cells)) == len(cells) > 1
    return _written_clock(table, others) or ({} if is_daily else _time_of_day(table, others))


def _counts_time(table: Table, column: int) -> bool:
    """Numbers under "T" or "time" may be measurements. Those that count time keep to one direction."""
    name = table.names[column]
    numbers = _numbers(table, column)
    if not numbers:
        return mostly(lambda cell: re.search(r"\d", cell) and not is_number(cell), table.values(column))
    is_dated = bool(numeric_dates(numbers))
    is_cyclic = fold(name) in ("hour", "day", "week", "month", "quarter") and len(set(numbers)) < len(numbers)
    if name == "T" or (is_cyclic and not is_dated):
        return False
    return is_dated or numbers in (sorted(numbers), sorted(numbers, reverse=True))
