"""What a report can show."""

import dataclasses
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

MAX_HEATMAP_SIDE = 100
LEAST_WHOLE = 1000  # from here on, a number is shown with no decimals
FAINTEST_COUNT = 0.12  # the shade of the least count above zero
FAINTEST_SHOWN = 0.03


def as_text(value: Any) -> str:
    """Numbers to about four figures, and anything else as it is."""
    if not is_number(value):
        return "" if value is None else str(value)
    return f"{value:,.0f}" if isinstance(value, Integral) or abs(value) >= LEAST_WHOLE else f"{value:.4g}"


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
    def of(cls, title: str, key: str, rows: Mapping[str, Mapping[str, Any]], note: str = "") -> Self:
        """From named rows of named figures. `key` heads the column of names."""
        columns = [key, *next(iter(rows.values()), ())]
        return cls(title, columns, [[name, *row.values()] for name, row in rows.items()], note)


class Shaded(NamedTuple):
    """A heatmap's cell."""

    value: Any
    text: str
    shade: float  # from 0, for an empty cell, to 1


@dataclasses.dataclass(frozen=True)
class Heatmap:
    """A table of `values` [rows, columns] from zero up, such as confusions or attention, shaded by size."""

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

    def cropped(self) -> Self:
        """Past 100 a side, a confusion matrix keeps its most confused classes, and any other its first ones."""
        values = np.asarray(self.values).reshape(len(self.rows), len(self.columns))
        rows, columns = (np.arange(min(side, MAX_HEATMAP_SIDE)) for side in values.shape)
        if list(self.rows) == list(self.columns):
            confused = values.sum(0) + values.sum(1) - 2 * values.diagonal()
            rows = columns = np.sort(np.argsort(-confused, kind="stable")[:MAX_HEATMAP_SIDE])
        return dataclasses.replace(
            self,
            values=values[np.ix_(rows, columns)],
            rows=[self.rows[i] for i in rows.tolist()],
            columns=[self.columns[i] for i in columns.tolist()],
        )

    def cells(self) -> list[list[Shaded]]:
        values = np.asarray(self.values)
        are_counts = values.dtype.kind in "iu"
        # The square root keeps a single mistake visible beside a large diagonal.
        shades = np.sqrt(np.maximum(values, 0) / (values.max(initial=0) or 1))
        if are_counts:
            shades = np.where(values > 0, np.maximum(shades, FAINTEST_COUNT), 0)
        shades = np.where(shades > FAINTEST_SHOWN, shades, 0).round(2)

        def cell(value: Any, shade: float) -> Shaded:
            return Shaded(value, format(value, "d" if are_counts else ".2f"), shade)

        return [
            list(map(cell, *row, strict=True)) for row in zip(values.tolist(), shades.tolist(), strict=True)
        ]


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


Section = Table | Heatmap | LineChart
