"""Any tabular source, opened as a `Table`."""

import warnings
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from recurra.apps.errors import UserError
from recurra.apps.formats.skipped import Skipped, note
from recurra.apps.formats.sources import SAMPLE_ROWS, File, Source, is_files, is_tfds, open_bytes, open_files
from recurra.apps.formats.tables.delimited import Rows, read_delimited
from recurra.apps.formats.tables.header import find_header, fold
from recurra.apps.formats.tables.records import from_json, from_python, from_records, parquet_records
from recurra.apps.formats.tables.table import Row, Table, as_text, to_cell
from recurra.apps.formats.tables.tfds import open_tfds

_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
_EXCEL_SUFFIXES = {".xlsx", ".xlsm"}
_PARQUET_SUFFIXES = {".parquet", ".pq"}
_OTHER_SPREADSHEETS = {".xls", ".ods", ".numbers"}
BINARY_SUFFIXES = _EXCEL_SUFFIXES | _PARQUET_SUFFIXES | _OTHER_SPREADSHEETS
TABLE_SUFFIXES = {".csv", ".tsv"} | _JSON_SUFFIXES | BINARY_SUFFIXES
LONGEST_FENCE = 10  # of a Markdown code block, with its language


@dataclass
class TableReader:
    """Opens tables for a reader that looks for columns with the `known` names."""

    known: Collection[str | None]
    encoding: str
    skipped: Skipped
    extra_tabs: bool = False  # whether a TSV row may have more cells than the rest
    spaces: bool = False  # whether runs of spaces may separate the cells
    every_row: bool = False  # whether an empty row counts, as it does when each row gets an answer
    lone_names: Collection[str] = ()  # alone on the first line, one of these means a single column
    look_ahead: int = SAMPLE_ROWS

    def __post_init__(self) -> None:
        for name in self.known:
            if not isinstance(name, str | int | None):
                raise UserError(f"Name one column, by its name or number. Received: {name!r}")
        self._known = {fold(name) for name in self.known if isinstance(name, str) and not name.isdecimal()}

    def tables(self, source: Source) -> Iterator[Table]:
        """A table for each shard that has rows."""
        if is_files(source):
            for file in open_files(source, self.encoding):
                yield from self.in_file(file)
            return
        table = open_tfds(str(source)) if is_tfds(source) else from_python(source)
        if table.sample:
            yield table

    def in_file(self, file: File) -> Iterator[Table]:
        """The file's table, unless it has no rows."""
        if file.suffix in _OTHER_SPREADSHEETS:
            raise UserError(f"{file.name}: {file.suffix} files cannot be read. Save it as .xlsx or CSV.")
        if file.suffix in _PARQUET_SUFFIXES:
            table = from_records(file.name, enumerate(parquet_records(file), 1))
        elif file.suffix in _EXCEL_SUFFIXES:
            table = self._from_grid(file.name, self._excel_rows(file), "row", ignore_extra=True)
        elif is_json(file):
            table = from_json(file, self.look_ahead)
        else:
            separator, rows = read_delimited(file, self.look_ahead, self.spaces, self.lone_names)
            table = self._from_grid(file.name, rows, "line", self.extra_tabs and separator == "\t")
            table.separator = separator
        table.is_file = True
        if table.sample:
            yield table

    def _from_grid(self, name: str, rows: Rows, unit: str, ignore_extra: bool) -> Table:
        rows = (row for row in _outside_code_fence(rows) if self.every_row or any(row[1]))
        head = _opening(rows, self.look_ahead)
        places = [index for index, (_, cells) in enumerate(head) if any(cells)]
        grid = [head[index][1] for index in places]
        in_sheet = unit == "row"
        if self.every_row and all(
            sum(map(bool, cells)) == 1 if in_sheet else len(cells) == 1 for cells in grid
        ):
            lone = ((number, [_lone_cell(cells, name, unit, number)]) for number, cells in chain(head, rows))
            return Table(name, ["1"], lone, unit, max(1, len(head)), is_lone_column=True)
        if not grid:
            return Table(name, [], iter(()))
        header, start = find_header(grid, self._known)
        titles = [] if header is None else grid[header]
        extents = Counter(map(_extent, grid[start:] or [titles]))
        width = max(extents) if ignore_extra and header is None else extents.most_common(1)[0][0]
        if header is not None:  # its last columns may have no names
            width = max(_extent(titles), min(width, len(titles)))
        names = [title or str(number) for number, title in enumerate((titles + [""] * width)[:width], 1)]

        first = places[start] if header is None else places[header] + 1
        while self.every_row and header is None and first and len(head[first - 1][1]) >= width:
            first -= 1  # With no header, a row with empty cells is no title.
        for number, cells in head[: first if header is None else first - 1]:
            if any(cells):
                self.skipped.add("above the table", f"{name}, {unit} {number}")

        def fitted() -> Iterator[Row]:
            for number, cells in chain(head[first:], rows):
                if not (in_sheet or len(cells) > 1 or any(cells)):
                    continue  # a blank line, which has no cells at all
                if titles and cells == titles:
                    self.skipped.add("repeated header", f"{name}, {unit} {number}")
                    continue
                if len(cells) != width:
                    if any(cells[width:]) and not ignore_extra:
                        raise _too_many_cells(f"{name}, {unit} {number}", cells, width)
                    cells = (cells + [""] * width)[:width]
                yield number, cells

        return Table(name, names, fitted(), unit, max(1, len(head) - first))

    def _excel_rows(self, file: File) -> Rows:
        """The rows of the visible sheet that looks most like the data."""
        import openpyxl

        def rows_of(sheet: Any) -> Rows:
            sheet.reset_dimensions()  # Some programs record a wrong size.
            last_filled = 0
            for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
                if any(cells := [as_text(to_cell(value)) for value in values]):
                    # Empty rows count only up to a filled one: formatting can run on for a million more.
                    yield from ((empty, []) for empty in range(last_filled + 1, number))
                    yield number, cells
                    last_filled = number

        def merit(sheet: Any) -> tuple[bool, int]:
            grid = [cells for _, cells in islice(rows_of(sheet), SAMPLE_ROWS) if any(cells)]
            named = any(fold(cell) in self._known for cells in grid[:10] for cell in cells)
            return named, sum(_extent(cells) > 1 for cells in grid)

        with open_bytes(file.path) as stream:
            try:
                with warnings.catch_warnings(action="ignore"):  # about styles, which are not read
                    book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
                    sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
                    sheet = max(sheets, key=merit) if len(sheets) > 1 else sheets[0]
                if len(sheets) > 1:
                    note(f"{file.name}: reading the sheet {sheet.title!r}.")
                yield from rows_of(sheet)
            except Exception as error:  # A damaged workbook fails in zip, XML or openpyxl's own code.
                raise UserError(f"Cannot read {file.name} as an Excel workbook: {error}.") from None


def _outside_code_fence(rows: Rows) -> Rows:
    """A table that was pasted from Markdown starts with a fence, and ends with one."""
    fenced = started = False
    for number, cells in rows:
        is_fence = len(cells) == 1 and cells[0].startswith("```") and len(cells[0]) < LONGEST_FENCE
        fenced = fenced or (is_fence and not started)
        started = started or any(cells)
        if not (is_fence and fenced):
            yield number, cells


def _opening(rows: Rows, count: int) -> list[tuple[int, list[str]]]:
    """The rows up to the `count`th that is not empty."""
    head = []
    while count and (row := next(rows, None)):
        head.append(row)
        count -= any(row[1])
    return head


def _lone_cell(cells: list[str], name: str, unit: str, number: int) -> str:
    if sum(map(bool, cells)) > 1:
        raise _too_many_cells(f"{name}, {unit} {number}", cells, 1)
    return "".join(cells)


def _too_many_cells(where: str, cells: list[str], width: int) -> UserError:
    return UserError(
        f"{where}: {_extent(cells)} cells, where the table has {width}. "
        "Put quotes around a cell that holds the separator."
    )


def _extent(cells: list[str]) -> int:
    return max((number for number, cell in enumerate(cells, 1) if cell), default=0)


def is_json(file: File) -> bool:
    return file.suffix in _JSON_SUFFIXES or file.first_line().startswith('{"')
