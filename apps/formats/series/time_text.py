"""A row's time as one text, from however many columns it is written in."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from recurra.apps.formats.series.dates import full_year, numeric_dates
from recurra.apps.formats.tables.table import Cell, as_text

HOURS_IN_DAY = 24


class TimeColumns(NamedTuple):
    """`parts` names the columns by what they hold: "time" alone, "time" and "clock", or "year", "month" and so on."""

    parts: dict[str, int]
    unused: Collection[int] = ()  # other columns of times, which are no measurements either

    def text(self, cells: Sequence[Cell]) -> str:
        """Empty if a part is."""
        parts = {part: as_text(cells[column]) for part, column in self.parts.items()}
        if len(parts) < 2 or not all(parts.values()):
            return parts.get("time", "") if len(parts) == 1 else ""
        if not any(map(str.isdigit, next(iter(parts.values())))):
            return ""  # such as a row of totals
        # A spreadsheet's date comes with a midnight of its own.
        parts = {part: text.removesuffix(" 00:00:00").removesuffix(".0") for part, text in parts.items()}
        try:
            return f"{_date_text(parts)} {_clock_text(parts)}".rstrip()
        except ValueError, OverflowError:
            return " ".join(parts.values())


def _date_text(parts: dict[str, str]) -> str:
    if "time" in parts:
        dates = numeric_dates([float(parts["time"])]) if parts["time"].isdecimal() else None
        return dates.read(float(parts["time"])).date().isoformat() if dates else parts["time"]
    year = full_year(parts["year"])
    if "quarter" in parts:
        return f"{year}Q{parts['quarter'].lstrip('Qq')}"
    if "week" in parts:
        return datetime.fromisocalendar(year, int(parts["week"]), 1).date().isoformat()
    if "day of year" in parts:
        return (datetime(year, 1, 1) + timedelta(int(parts["day of year"]) - 1)).date().isoformat()
    return "-".join([str(year), *(parts[part].zfill(2) for part in ("month", "day") if part in parts)])


def _clock_text(parts: dict[str, str]) -> str:
    clock = parts.get("clock") or parts.get("hour", "")
    if "clock" in parts or ":" in clock or not clock:
        return clock if ":" in clock else clock.replace(".", ":")
    hour = int(float(clock))
    minute = int(parts.get("minute", 0))
    if hour > HOURS_IN_DAY:  # 1430
        hour, minute = divmod(hour, 100)
    return f"{hour:02}:{minute:02}" + (f":{int(parts['second']):02}" if "second" in parts else "")
