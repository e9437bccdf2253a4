"""What a report can show, and the geometry of its drawings. `report.html` turns that into markup."""

import dataclasses
import math
import unicodedata
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np

MAX_HEATMAP_SIDE = 100
LABEL_COLUMNS = 32
CHARACTER_WIDTH = 6.8  # pixels, at the size of a drawing's text


def as_text(value: Any) -> str:
    """Numbers to about four figures, and anything else as it is."""
    if not is_number(value):
        return "" if value is None else str(value)
    return f"{value:,.0f}" if isinstance(value, Integral) or abs(value) >= 1000 else f"{value:.4g}"


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


@dataclasses.dataclass(frozen=True)
class Table:
    """Rows of text and numbers."""

    kind: ClassVar[str] = "table"
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]
    note: str = ""

    @classmethod
    def of(cls, title: str, key: str, rows: Mapping[str, Mapping[str, Any]]) -> Self:
        """From named rows of named figures. `key` heads the column of names."""
        columns = [key, *next(iter(rows.values()), ())]
        return cls(title, columns, [[name, *row.values()] for name, row in rows.items()])


@dataclasses.dataclass(frozen=True)
class Heatmap:
    """A grid of `values` [rows, columns] from zero up, such as confusions or attention.

    Past 100 a side, a confusion matrix keeps its most confused classes, and any other its first ones.
    """

    kind: ClassVar[str] = "heatmap"
    title: str
    values: Any
    rows: Sequence[str]
    columns: Sequence[str]
    note: str = ""

    @classmethod
    def of_confusions(cls, counts: Mapping[tuple[str, str], int]) -> Self:
        """From how often each (true, predicted) pair occurred."""
        places = {name: i for i, name in enumerate(sorted({name for pair in counts for name in pair}))}
        values = np.zeros((len(places), len(places)), np.int32)
        for (true, predicted), count in counts.items():
            values[places[true], places[predicted]] = count
        return cls("Confusions", values, list(places), list(places), "Rows are true, and columns predicted.")

    def layout(self) -> dict[str, Any]:
        values = np.asarray(self.values).reshape(len(self.rows), len(self.columns))
        kept_rows, kept_columns = (np.arange(min(side, MAX_HEATMAP_SIDE)) for side in values.shape)
        if list(self.rows) == list(self.columns):
            confused = values.sum(0) + values.sum(1) - 2 * values.diagonal()
            kept_rows = kept_columns = np.sort(np.argsort(-confused, kind="stable")[:MAX_HEATMAP_SIDE])
        shown = values[np.ix_(kept_rows, kept_columns)]
        rows = [str(self.rows[i]) for i in kept_rows.tolist()]
        columns = [str(self.columns[i]) for i in kept_columns.tolist()]
        cell = int(np.clip(880 // max(1, *shown.shape), 11, 40))
        left, top = (18 + round(CHARACTER_WIDTH * _widest(names)) for names in (rows, columns))
        # The square root keeps a single mistake visible beside a large diagonal.
        shades = np.sqrt(np.maximum(shown, 0) / (shown.max(initial=0) or 1))
        counts = shown.dtype.kind in "iu"
        cells = [
            {
                "x": left + cell * column,
                "y": top + cell * row,
                "shade": round(max(0.12 * counts, float(shades[row, column])), 2),
                "tip": f"{rows[row]} → {columns[column]}: {as_text(shown[row, column])}",
                "text": _fitting(f"{shown[row, column]:{'d' if counts else '.2f'}}", cell),
            }
            for row, column in np.argwhere(shades > (0 if counts else 0.03))
        ]
        return {
            "cell": cell,
            "left": left,
            "top": top,
            "width": left + cell * len(columns),
            "height": top + cell * len(rows),
            "rows": [(name, _shortened(name)) for name in rows],
            "columns": [(name, _shortened(name)) for name in columns],
            "cells": cells,
            "cropped": shown.shape != values.shape,
        }


@dataclasses.dataclass(frozen=True)
class LineChart:
    """Named `series` over `x` (numbers or `numpy.datetime64`), with an optional `band` (lower, upper).

    A NaN leaves a gap.
    """

    kind: ClassVar[str] = "lines"
    title: str
    x: Any
    series: Mapping[str, Any]
    band: tuple[Any, Any] | None = None
    x_label: str = ""
    note: str = ""

    def layout(self) -> dict[str, Any]:
        left, right, top, bottom = 62, 520, 10, 230
        given = np.asarray(self.x)
        dated = given.dtype.kind == "M"
        x = (given.astype("datetime64[s]") if dated else given).astype(float)
        series = [np.asarray(values, float) for values in self.series.values()]
        band = [np.asarray(values, float) for values in self.band or ()]
        across, up = _Axis(x, left, right), _Axis(np.concatenate([*series, *band, []]), bottom - 6, top + 6)

        def points(run: np.ndarray, values: np.ndarray) -> str:
            return " ".join(f"{a:.1f},{b:.1f}" for a, b in zip(across(x[run]), up(values[run]), strict=True))

        bands = _unbroken(band[0] + band[1]) if band else []
        return {
            "box": (left, right, top, bottom),
            "x_ticks": _date_ticks(given, x, across) if dated else across.ticks(),
            "y_ticks": up.ticks(),
            # "h0" draws a point that has no neighbour.
            "lines": ["".join(f"M{points(run, y)}h0" for run in _unbroken(y)) for y in series],
            "band": "".join(f"M{points(run, band[0])} {points(run[::-1], band[1])}Z" for run in bands),
            "dots": [points(np.flatnonzero(np.isfinite(y)), y) if len(x) <= 12 else "" for y in series],
        }


class _Axis:
    """Maps the range of some values onto pixels."""

    def __init__(self, values: np.ndarray, start: float, end: float) -> None:
        known = values[np.isfinite(values)]
        self.low, self.high = (float(known.min()), float(known.max())) if known.size else (0.0, 1.0)
        if math.isclose(self.low, self.high):
            margin = abs(self.low) / 10 or 1.0
            self.low, self.high = self.low - margin, self.high + margin
        self.start, self.end = start, end

    def __call__(self, values: Any) -> Any:
        return self.start + (values - self.low) / (self.high - self.low) * (self.end - self.start)

    def ticks(self) -> list[tuple[float, str]]:
        """Round values, as (pixel, label)."""
        least = (self.high - self.low) / 6
        power = 10.0 ** math.floor(math.log10(least))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
        marks = range(math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9) + 1)
        form = ",.8g" if max(-self.low, self.high) < 1e7 else ".3g"
        return [(round(self(mark * step), 1), format(mark * step, form)) for mark in marks]


def _date_ticks(dates: np.ndarray, x: np.ndarray, axis: _Axis) -> list[tuple[float, str]]:
    unit: Any = next((u for u in "Dm" if (dates == dates.astype(f"datetime64[{u}]")).all()), "s")
    chosen = np.unique(np.searchsorted(x, np.linspace(axis.low, axis.high, 4)).clip(max=len(x) - 1))
    return [(round(axis(x[i]), 1), np.datetime_as_string(dates[i], unit).replace("T", " ")) for i in chosen]


def _unbroken(values: np.ndarray) -> list[np.ndarray]:
    """The indices of each stretch that has no gap."""
    known = np.flatnonzero(np.isfinite(values))
    return [run for run in np.split(known, np.flatnonzero(np.diff(known) > 1) + 1) if run.size]


def _columns(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


def _shortened(name: str) -> str:
    if _columns(name) <= LABEL_COLUMNS:
        return name
    # Long class names often share a beginning, so the end stays.
    keep = LABEL_COLUMNS * len(name) // _columns(name) // 2 - 1
    return f"{name[:keep]}…{name[-keep:]}"


def _widest(names: Sequence[str]) -> float:
    """In columns. Capitals are wider than the average letter."""
    return max(
        (_columns(name) + 0.3 * sum(map(str.isupper, name)) for name in map(_shortened, names)), default=0
    )


def _fitting(text: str, pixels: int) -> str:
    return text if len(text) * 5.4 <= pixels else ""
