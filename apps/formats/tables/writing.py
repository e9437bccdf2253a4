"""CSV output that is safe to open in a spreadsheet."""

import csv
import io
import math
import re
from collections.abc import Iterable
from typing import SupportsFloat

_FORMULA = re.compile(r"\s*[=@]|\s*[-+](?!\d+(\.\d+)?$)|[\t\r]")


def csv_line(cells: Iterable[str | SupportsFloat]) -> str:
    """One row with its line end. Text that would run as a formula gets a leading apostrophe; NaN is empty."""
    line = io.StringIO()
    csv.writer(line).writerow(map(_written, cells))
    return line.getvalue().removesuffix("\r\n") + "\n"


def _written(cell: str | SupportsFloat) -> str:
    if isinstance(cell, str):
        return "'" + cell if _FORMULA.match(cell) else cell
    # str() gives the shortest digits for a NumPy number's own precision.
    return "" if math.isnan(cell) else str(cell)
