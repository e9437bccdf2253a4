"""A series' cycles and drift, and the look-back and segment length that follow from them."""

from datetime import timedelta

import numpy as np

from recurra.apps.formats import Series

DAY = 86_400
WEEK = 7 * DAY
YEAR = 365.25 * DAY
LONGEST_CYCLE = 1500
LEAST_CALENDAR_RISE = 0.05
LEAST_PEAK = 0.3
STRETCHES = 10
MOST_STEADY_SHARE = 0.2
LONGEST_DEFAULT_LOOKBACK = 1024
SEGMENTS = 16
NEARLY_HIGHEST = 0.9  # an earlier peak wins with this share of the highest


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


def find_cycles(series: Series, train: np.ndarray) -> tuple[int, list[int]]:
    """The season for seasonal naive, and the cycles that show in `train`, shortest first.

    The calendar's day, week and year are tried first, and then the autocorrelation's first high peak.
    """
    seconds = step_seconds(series)
    correlation = _autocorrelation(train)
    lengths = [round(period / seconds) for period in (DAY, WEEK, YEAR)] if seconds else []
    lengths = [n for n in ([5] if _skips_weekends(series) else lengths) if 1 < n < len(correlation)]
    # A week is held against half a week of whole days, so that a daily cycle does not pass for a weekly one.
    cycles = [
        n
        for n, shorter in zip(lengths, [1, *lengths], strict=False)
        if correlation[n] > correlation[n // 2 // shorter * shorter] + LEAST_CALENDAR_RISE
    ]
    cycles = cycles or _first_high_peak(correlation)
    return [*cycles, *lengths, 1][0], cycles


def _autocorrelation(train: np.ndarray) -> np.ndarray:
    """Of all columns together, with any straight trend taken out."""
    rows = np.arange(len(train))
    power = np.zeros(len(train) + 1)
    for column in train.T:
        known = ~np.isnan(column)
        if known.sum() > 2:
            rest = np.nan_to_num(column - np.polyval(np.polyfit(rows[known], column[known], 1), rows))
            power += np.abs(np.fft.rfft(rest, 2 * len(train))) ** 2
    return np.fft.irfft(power)[: min(len(train) // 2, LONGEST_CYCLE) + 1] / max(power.mean(), 1e-9)


def _first_high_peak(correlation: np.ndarray) -> list[int]:
    inner = correlation[1:-1]
    rise = inner - np.minimum.accumulate(inner)
    peaks = (inner > correlation[:-2]) & (inner >= correlation[2:]) & (np.minimum(rise, inner) > LEAST_PEAK)
    return [1 + int(np.argmax(peaks & (inner >= NEARLY_HIGHEST * inner[peaks].max())))] if peaks.any() else []


def drifts(train: np.ndarray) -> bool:
    """Whether much of the standardised columns' variance lies between their means over long stretches."""
    parts = np.array_split(train, STRETCHES)
    between = sum(
        np.nansum(part, axis=0) ** 2 / np.maximum((~np.isnan(part)).sum(axis=0), 1) for part in parts
    )
    return bool(np.mean(between / (~np.isnan(train)).sum(axis=0)) > MOST_STEADY_SHARE)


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
