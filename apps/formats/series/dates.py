"""Dates as people and spreadsheets write them."""

import re
import unicodedata
from collections.abc import Callable
from datetime import datetime, time, timedelta
from functools import lru_cache, partial
from typing import Any, Literal, NamedTuple

from dateutil import parser

# A time read day first and read month first. None where that reading is impossible.
Readings = tuple[datetime | None, datetime | None]

_DAY_AND_MONTH = re.compile(r"(\d{1,2})([-/. ]) ?(\d{1,2})\2 ?(\d{4}|\d{2})(?:[T, ]+(.+))?")
_MONTH = re.compile(r"(?P<year>\d{4})[-/. M](?P<month>\d{1,2})|(?P<month2>\d{1,2})[-/. ](?P<year2>\d{4})")
_QUARTER = re.compile(r"(?P<year>\d{4})[- ]?Q(?P<quarter>[1-4])|Q(?P<quarter2>[1-4])[-/ ]?(?P<year2>\d{4})")
_NAMED_MONTH = re.compile(r"([A-Z]{3,9})[- ](\d{2})")  # Jan-24
_NO_DATE = datetime(1, 1, 1)
_EPOCH = datetime(1970, 1, 1)
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)
DAY_DIGITS = 8  # in 20240131
FIRST_SERIAL_DAY = 20_000  # a spreadsheet's numbers for 1954 and 2119
LAST_SERIAL_DAY = 80_000


def read_date(cell: str) -> Readings:
    try:
        moment = datetime.fromisoformat(cell)
        return moment, moment
    except ValueError:
        pass
    cell = (
        re.sub("[年月]", "-", unicodedata.normalize("NFKC", cell[:100]).upper())
        .replace("日", " ")
        .strip("- ")
    )
    if match := _DAY_AND_MONTH.fullmatch(cell):
        first, separator, second, year, clock = match.groups()
        day_first = _combine(year, second, first, clock)
        month_first = _combine(year, first, second, clock)
        # Nobody writes the month first with dots.
        return day_first, None if separator == "." and day_first else month_first
    unambiguous = _read_unambiguous(cell)
    return unambiguous, unambiguous


def _combine(year: str, month: str, day: str, clock: str | None) -> datetime | None:
    try:
        date = datetime(full_year(year), int(month), int(day))
        if clock and re.fullmatch("24:00(:00)?", clock):
            return date + timedelta(days=1)
        return datetime.combine(date, _clock(clock)) if clock else date
    except ValueError, OverflowError:
        return None


def full_year(year: str) -> int:
    return int(year) if len(year) > 2 else parser.parserinfo().convertyear(int(year))


@lru_cache(4096)
def _clock(text: str) -> time:
    return _parse("2000-01-01 " + (text if ":" in text else text.replace(".", ":"))).timetz()


def _parse(text: str) -> datetime:
    # A zone's abbreviation would mean what this machine's own zone makes of it, so only offsets count.
    moment = parser.parse(text, default=_NO_DATE, tzinfos=lambda _, offset: offset)
    moment.utcoffset()  # An impossible offset raises only when it is used.
    return moment


def _read_unambiguous(cell: str) -> datetime | None:
    if match := _MONTH.fullmatch(cell):
        return _combine(match["year"] or match["year2"], match["month"] or match["month2"], "1", None)
    if match := _QUARTER.fullmatch(cell):
        month = 3 * int(match["quarter"] or match["quarter2"]) - 2
        return _combine(match["year"] or match["year2"], str(month), "1", None)
    if match := re.fullmatch(r"(\d{4})-(\d\d)-(\d\d)[T ](24:00.*)", cell):
        return _combine(*match.groups())
    if match := _NAMED_MONTH.fullmatch(cell):
        cell = f"{match[1]} {full_year(match[2])}"
    elif not re.search(r"^\d{4}|[A-Z]{3}", cell):  # Here the library would guess the order of day and month.
        return None
    try:
        moment = _parse(cell)
    except ValueError, ArithmeticError:
        return None
    return moment if moment.year > 1 else None


class NumericDates(NamedTuple):
    """A way to read numbers as dates."""

    kind: Literal["years", "months", "digits", "serial", "epoch"]
    read: Callable[[float], datetime]


def numeric_dates(values: list[float]) -> NumericDates | None:
    """How to read a time column of numbers, if their range shows them to be dates."""
    low = min(values)
    high = max(values)
    if all(value.is_integer() for value in values):
        for digits in range(4, 15, 2):
            pattern = "%Y%m%d%H%M%S"[: digits - 2]
            scale = 10 ** (digits - 4)
            earliest = 1900 if digits > DAY_DIGITS else 1500  # Today's Unix times start with 1500 to 1899.
            if earliest * scale <= low and high < 2200 * scale:
                kind: Any = {4: "years", 6: "months"}.get(digits, "digits")
                return NumericDates(kind, partial(_from_digits, pattern))
    if low >= FIRST_SERIAL_DAY and high < LAST_SERIAL_DAY:
        return NumericDates("serial", _from_serial)
    for per_second in (1, 1e3, 1e6, 1e9):
        if 3e8 * per_second <= low and high < 5e9 * per_second:
            return NumericDates("epoch", partial(_from_epoch, per_second))
    return None


def _from_digits(pattern: str, value: float) -> datetime:
    return datetime.strptime(f"{value:.0f}", pattern)


def _from_serial(days: float) -> datetime:
    return _SPREADSHEET_EPOCH + timedelta(seconds=round(days * 86_400))


def _from_epoch(per_second: float, value: float) -> datetime:
    return _EPOCH + timedelta(seconds=value / per_second)
