"""The regular steps that a series' times lie on."""

from collections.abc import Sequence
from datetime import datetime, timezone
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

_SECOND = 10**6  # Times are whole microseconds here; counted time is in millionths.
_DAY = 86_400 * _SECOND
DAYS_IN_WEEK = 7
WEEKDAYS = 5
LEAST_SHARE_IN_STEP = 0.8
NEARLY_A_UNIT = 0.9  # the share of a unit of time from which a step is rounded to it
MOST_ROUNDING = 0.05  # of a step
LEAST_SHARE_OF_COMMONEST = 0.2  # that a shorter gap must reach, to be the step


class Grid(NamedTuple):
    positions: np.ndarray  # each time's step number, from 0
    first: Any  # a Timestamp, or a float where time is a count
    step: Any  # a pandas offset, or a float

    @property
    def size(self) -> int:
        return int(self.positions.max()) + 1


def fit_grid(moments: Sequence[Any]) -> Grid:
    """Times may come in any order, repeat, leave gaps and be a little off their step."""
    if not isinstance(moments[0], datetime):
        positions, first, step = _fixed_steps(np.rint(np.array(moments) * _SECOND).astype(np.int64))
        return Grid(positions, first / _SECOND, step / _SECOND)
    local = pd.DatetimeIndex([moment.replace(tzinfo=None) for moment in moments]).as_unit("us")
    ticks = local.to_numpy().astype(np.int64)
    gaps = np.diff(np.unique(ticks))
    if len(gaps) and gaps.min() >= 26 * _DAY and np.any(gaps % (28 * _DAY)):
        return _months(local)
    zone = None
    latest = moments[int(ticks.argmax())].utcoffset()
    if latest is not None and len(gaps) and np.median(gaps) < _DAY:
        # Short steps go by real time across a change of clocks; days go by the calendar.
        shifts = [0 if m.utcoffset() is None else (latest - m.utcoffset()).total_seconds() for m in moments]
        ticks = ticks + np.array(shifts, np.int64) * _SECOND
        zone = timezone(latest)
    positions, first, step = _fixed_steps(ticks)
    start = pd.Timestamp(np.datetime64(first, "us")).tz_localize(zone)
    if step == _DAY and positions.max() >= DAYS_IN_WEEK and local.day_of_week.max() < WEEKDAYS:
        days = local.to_numpy().astype("datetime64[D]")
        return Grid(np.busday_count(days.min(), days), start, pd.offsets.BusinessDay())
    return Grid(positions, start, pd.tseries.frequencies.to_offset(pd.Timedelta(microseconds=step)))


def _fixed_steps(ticks: np.ndarray) -> tuple[np.ndarray, int, int]:
    distinct = np.unique(ticks)
    if len(distinct) == 1:
        return np.zeros(len(ticks), np.int64), int(distinct[0]), _SECOND
    gaps = np.diff(distinct)
    step = _usual(gaps)
    if np.mean(gaps % step == 0) < LEAST_SHARE_IN_STEP:  # A logger's clock wobbles about a round step.
        middle = float(np.median(gaps))
        unit = next(
            unit
            for unit in (_DAY, 3600 * _SECOND, 60 * _SECOND, _SECOND, 1000, 1)
            if middle > NEARLY_A_UNIT * unit
        )
        whole = round(middle / unit) * unit
        step = whole if abs(whole - middle) < MOST_ROUNDING * middle else round(middle)
    offsets = (distinct - distinct[0] + step // 2) % step - step // 2
    origin = int(distinct[0] + np.sort(offsets)[len(offsets) // 2])
    positions = (ticks - origin + step // 2) // step
    return positions - positions.min(), origin + int(positions.min()) * step, step


def _usual(gaps: np.ndarray) -> int:
    """The shortest gap that is common. Longer ones may be more common still, where many rows are missing."""
    lengths, counts = np.unique(gaps, return_counts=True)
    return int(lengths[counts >= LEAST_SHARE_OF_COMMONEST * counts.max()][0])


def _months(times: pd.DatetimeIndex) -> Grid:
    months = (times.year * 12 + times.month).to_numpy()
    step = int(np.gcd.reduce(months - months.min())) or 1
    offset = pd.offsets.MonthEnd(step) if times.is_month_end.all() else pd.DateOffset(months=step)
    return Grid((months - months.min()) // step, times.min(), offset)
