"""A series' cycles, and the look-back and segment length that follow from them."""

from datetime import timedelta

import numpy as np
from recurra.apps.formats import Series

HOUR, DAY = 3600, 86_400
WEEK, YEAR = 7 * DAY, 365.25 * DAY
LONGEST_CYCLE = 1500
LEAST_CORRELATION = 0.3
LONGEST_DEFAULT_LOOKBACK = 1024
SEGMENTS = 16


def step_seconds(series: Series) -> float | None:
    """A month counts as a twelfth of a year, and a business day as a day."""
    if series.times is None:
        return None
    step = series.step
    if step.kwds.get("months") or type(step).__name__ == "MonthEnd":
        return step.n * step.kwds.get("months", 1) * YEAR / 12
    return DAY if _skips_weekends(series) else step.nanos / 1e9


def describe_step(seconds: float) -> str:
    months = seconds * 12 / YEAR
    if months.is_integer():
        return "a month" if months == 1 else f"{months:.0f} months"
    return str(timedelta(seconds=seconds)).removesuffix(", 0:00:00")


def _skips_weekends(series: Series) -> bool:
    return type(series.step).__name__ == "BusinessDay"


def find_cycles(series: Series, train: np.ndarray) -> list[int]:
    """The calendar's cycles that the training rows hold twice, shortest first; or else the values' own."""
    seconds = step_seconds(series)
    lengths = [round(period / seconds) for period in (DAY, WEEK, YEAR)] if seconds else []
    lengths = [5] if _skips_weekends(series) else lengths
    return [n for n in lengths if 1 < n <= min(len(train) // 2, LONGEST_CYCLE)] or _strongest_cycle(train)


def _strongest_cycle(train: np.ndarray) -> list[int]:
    """The first high peak in the autocorrelation of the values, with any straight trend taken out."""
    rows = np.arange(len(train))
    power = np.zeros(len(train) + 1)
    for column in train.T:
        known = ~np.isnan(column)
        if known.sum() > 2:
            rest = np.nan_to_num(column - np.polyval(np.polyfit(rows[known], column[known], 1), rows))
            power += np.abs(np.fft.rfft(rest, 2 * len(train))) ** 2
    correlation = np.fft.irfft(power)[: min(len(train) // 3, LONGEST_CYCLE) + 2] / (power.mean() or 1)
    inner = correlation[1:-1]
    rise = inner - np.minimum.accumulate(inner)
    peaks = (inner > correlation[:-2]) & (inner >= correlation[2:]) & (rise > LEAST_CORRELATION) & (inner > 0)
    return [1 + int(np.argmax(peaks & (inner >= 0.9 * inner[peaks].max())))] if peaks.any() else []


def default_lookback(horizon: int, cycles: list[int], train_rows: int) -> int:
    """Four horizons or two cycles, where the training rows hold that four times over."""
    most = min(max(train_rows // 4, 2), LONGEST_DEFAULT_LOOKBACK)
    if horizon == 0:
        return min(SEGMENTS, most)
    fitting = [n for n in cycles if n <= most] or [1]
    wanted = min(max(4 * horizon, 2 * fitting[-1], 2 * SEGMENTS), most)
    return wanted // fitting[0] * fitting[0]


def segment_length(lookback: int, season: int) -> int:
    """About a sixteenth of the look-back. A length that keeps in step with the season is preferred."""
    ideal = lookback / SEGMENTS
    near = range(max(1, int(np.ceil(ideal / 1.5))), int(1.5 * ideal) + 2)
    in_step = [n for n in near if season % n == 0 or n % season == 0]
    return min(in_step or near, key=lambda n: abs(n - ideal))
