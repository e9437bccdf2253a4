"""Rows of cells from CSV and TSV text: the separator and the quotes."""

import importlib.util
import re
from collections import Counter, deque
from collections.abc import Container, Iterable, Iterator
from itertools import islice
from typing import Any

from recurra.apps.errors import UserError
from recurra.apps.formats.sources import MAX_LINE, File
from recurra.apps.formats.tables.header import fold
from recurra.apps.formats.tables.numerals import is_number

Rows = Iterator[tuple[int, list[str]]]

_SEPARATORS = "\t;,|"  # Ties go to the earlier one: commas turn up inside cells most often.
_QUOTED_CELL = re.compile(r'(?:^|\t)"[^"\t]*"(?:\t|$)')
_ESCAPED_CELL = re.compile(r'"[^"]*(?:""[^"]*""[^"]*)+"')  # "say ""hi""", but not the dialogue "Hi.""Bye."
_NO_SEPARATOR = "\x1f"
_MAX_CELL_LINES = 1000
MOSTLY = 0.6  # of the sampled lines
SELDOM = 0.3
NEARLY_ALL = 0.9


def _own_csv_module() -> Any:
    """The limit on a cell's size belongs to the module, so another instance leaves the caller's as it is."""
    spec = importlib.util.find_spec("_csv")
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(MAX_LINE)
    return module


csv = _own_csv_module()


def read_delimited(
    file: File, look_ahead: int, spaces: bool = False, lone_names: Container[str] = ()
) -> tuple[str, Rows]:
    """The separator, and the stripped cells of every row with the line that it starts on.

    With `spaces`, a file that has no other separator may have its columns laid out with spaces. A CSV whose
    first line is among `lone_names` has one column, whatever its cells hold.
    """
    sample = list(islice((line for line in file.peek() if line.strip(" \t;,|")), look_ahead))
    fits = {separator: _fit(sample, separator) for separator in _SEPARATORS}
    separator = max(fits, key=lambda candidate: fits[candidate][0])
    share, width = fits[separator]
    if file.suffix == ".csv" and sample and fold(sample[0].strip('"')) in lone_names:
        return "", _quoted_rows(file, _NO_SEPARATOR)
    if spaces and share < SELDOM and _is_spaced(sample):
        return " ", ((number, line.split()) for number, line in enumerate(file.lines(), 1))
    if file.suffix not in (".csv", ".tsv") and separator != "\t" and share < MOSTLY and file.path.is_file():
        separator = "\t"  # Plain sentences, some of which have commas.
        width = 1
    elif share < SELDOM and not (sample and separator in sample[0]):
        separator = "," if file.suffix == ".csv" else "\t"
        width = 1
    quotes_every_row = sum(bool(_QUOTED_CELL.search(line)) for line in sample) > NEARLY_ALL * len(sample)
    if separator == "\t" and not quotes_every_row:
        return separator, _tab_rows(file.lines(), width)
    return separator, _quoted_rows(file, separator)


def _fit(lines: list[str], separator: str) -> tuple[float, int]:
    """The share of rows that have the commonest width above one, and that width."""
    if separator == "\t":
        widths = [line.count("\t") + 1 for line in lines]
    else:
        try:
            widths = [len(row) for row in csv.reader(lines, delimiter=separator, skipinitialspace=True)]
        except csv.Error:
            return 0.0, 1
    counts = Counter(width for width in widths if width > 1)
    if not counts:
        return 0.0, 1
    width, count = counts.most_common(1)[0]
    return count / len(widths), width


def _is_spaced(lines: list[str]) -> bool:
    """One column of numbers such as "1 234" or "5 kW" has spaces too."""
    widths = Counter(len(line.split()) for line in lines if not is_number(line.strip()))
    return any(width > 1 and count > MOSTLY * len(lines) for width, count in widths.items())


def _quoted_rows(file: File, separator: str) -> Rows:
    lines = (line.rstrip(" ") + "\n" for line in file.lines())
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    start = 1
    try:
        for cells in reader:
            yield start, [cell.strip() for cell in cells]
            start = reader.line_num + 1
    except csv.Error:
        raise UserError(
            f"{file.where(start)}: a quote opens a cell and does not close at the cell's end. "
            'Put quotes around the whole cell, and write each quote inside it as "".'
        ) from None


def _tab_rows(lines: Iterable[str], width: int) -> Rows:
    """In a TSV a quote is a character, unless only a spreadsheet's quoting explains the row."""
    numbered = enumerate(lines, 1)
    ahead: deque[tuple[int, str]] = deque()
    while item := (ahead.popleft() if ahead else next(numbered, None)):
        number, line = item
        cells = line.split("\t")
        if line.startswith('"') or '\t"' in line:
            cells = _spreadsheet_row(line, ahead, numbered, width) or [
                cell[1:-1].replace('""', '"') if _ESCAPED_CELL.fullmatch(cell) else cell for cell in cells
            ]
        yield number, [cell.strip() for cell in cells]


def _spreadsheet_row(
    line: str, ahead: deque[tuple[int, str]], numbered: Iterator[tuple[int, str]], width: int
) -> list[str] | None:
    """The row that starts at `line`, if its quotes hold tabs or line breaks. Never joins two whole rows."""

    def candidates() -> Iterator[str]:
        yield line + "\n"
        whole_rows = int(line.count("\t") + 1 >= width)
        for index in range(_MAX_CELL_LINES):
            if index == len(ahead):
                if not (item := next(numbered, None)):
                    return
                ahead.append(item)
            whole_rows += ahead[index][1].count("\t") + 1 >= width
            if whole_rows > 1:
                return
            yield ahead[index][1] + "\n"

    reader = csv.reader(candidates(), delimiter="\t", strict=True)
    try:
        cells = next(reader)
    except csv.Error:
        return None
    if len(cells) != width or (reader.line_num == 1 and line.count("\t") + 1 == width):
        return None
    for _ in range(reader.line_num - 1):
        ahead.popleft()
    return cells
