"""Ways to print answers and figures."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

_CONTROLS = dict.fromkeys([*range(0x20), *range(0x7F, 0xA0)], " ")


def print_json(value: Any) -> None:
    print(json.dumps(value, ensure_ascii=False))


def print_figures(figures: Mapping[str, Any], as_json: bool) -> None:
    """Plain figures as lines, and then a table for each dict of rows."""
    if as_json:
        print_json(figures)
        return
    print_table([name, value] for name, value in figures.items() if not isinstance(value, Mapping))
    for name, rows in figures.items():
        if isinstance(rows, Mapping) and rows:
            header = [name, *next(iter(rows.values()))]
            print()
            print_table([header, *([key, *row.values()] for key, row in rows.items())])


def print_table(rows: Iterable[Sequence[Any]]) -> None:
    cells = [[f"{v:.4f}" if isinstance(v, float) else one_line(str(v)) for v in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def one_line(text: str) -> str:
    """Users' text with no control character that could break a line or a column, or drive a terminal."""
    return text.translate(_CONTROLS)
