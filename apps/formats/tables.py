"""Any tabular source, opened as a `Table`."""

import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import orjson

from recurra.apps.errors import UserError

from .delimited import Rows, read_delimited
from .header import find_header, fold
from .skipped import Skipped, note
from .sources import SAMPLE_ROWS, File, Source, describe, is_files, is_tfds, open_bytes, open_files
from .table import Row, Table, as_text, to_cell
from .tfds import open_tfds

_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
_EXCEL_SUFFIXES = {".xlsx", ".xlsm"}
_PARQUET_SUFFIXES = {".parquet", ".pq"}
_OTHER_SPREADSHEETS = {".xls", ".ods", ".numbers"}
BINARY_SUFFIXES = _EXCEL_SUFFIXES | _PARQUET_SUFFIXES | _OTHER_SPREADSHEETS
TABLE_SUFFIXES = {".csv", ".tsv"} | _JSON_SUFFIXES | BINARY_SUFFIXES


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
        table = open_tfds(str(source)) if is_tfds(source) else _from_python(source)
        if table.sample:
            yield table

    def in_file(self, file: File) -> Iterator[Table]:
        """The file's table, unless it has no rows."""
        if file.suffix in _OTHER_SPREADSHEETS:
            raise UserError(f"{file.name}: {file.suffix} files cannot be read. Save it as .xlsx or CSV.")
        if file.suffix in _PARQUET_SUFFIXES:
            table = _from_records(file.name, enumerate(_parquet_records(file), 1))
        elif file.suffix in _EXCEL_SUFFIXES:
            table = self._from_grid(file.name, self._excel_rows(file), "row", ignore_extra=True)
        elif is_json(file):
            table = _from_json(file, self.look_ahead)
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
        is_fence = len(cells) == 1 and cells[0].startswith("```") and len(cells[0]) < 10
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


def _from_json(file: File, look_ahead: int) -> Table:
    def parse(text: str, first_line: int) -> Any:
        try:
            return orjson.loads(text)
        except orjson.JSONDecodeError as error:
            where = file.where(first_line + error.lineno - 1)
            raise UserError(f"{where}: not valid JSON ({error.msg}).") from None

    first = file.first_line()
    if first in ("[", "{") or first[1:].lstrip().startswith(("{", "[")) and first.startswith("["):
        document = parse("\n".join(file.lines()), 1)
        if not isinstance(document, list):
            raise UserError(f"{file.name}: expected one JSON object a line, or one array of objects.")
        return _from_records(file.name, enumerate(document, 1), "item")
    records = ((number, parse(line, number)) for number, line in enumerate(file.lines(), 1) if line.strip())
    return _from_records(file.name, records, "line", look_ahead)


def _parquet_records(file: File) -> Iterator[dict[str, Any]]:
    import pyarrow
    import pyarrow.parquet

    with open_bytes(file.path) as stream:
        try:
            for batch in pyarrow.parquet.ParquetFile(stream).iter_batches(batch_size=4096):
                yield from batch.to_pylist()
        except pyarrow.ArrowException as error:
            raise UserError(f"Cannot read {file.name} as Parquet: {error}") from None


def _from_python(source: Any) -> Table:
    if hasattr(source, "to_frame"):  # a pandas Series
        source = source.to_frame(source.name or "1")
    if hasattr(source, "itertuples"):
        import pandas as pd

        frame = (
            source if source.index.name is None and source.index.dtype.kind == "i" else source.reset_index()
        )
        # A gap turns a column of whole numbers into floats, and the label 1 into "1.0".
        values = frame.convert_dtypes().itertuples(index=False, name=None)
        rows = ([to_cell(None if value is pd.NA else value) for value in row] for row in values)
        return Table(describe(source), [str(name) for name in frame.columns], enumerate(rows, 1))
    if isinstance(source, Mapping | bytes) or not isinstance(source, Iterable):
        raise UserError(f"Expected a path, a list or a DataFrame as data, received {type(source).__name__}.")
    items = source.tolist() if hasattr(source, "tolist") else source
    return _from_records(describe(source), enumerate(items, 1), "item")


def _from_records(
    name: str, records: Iterator[tuple[int, Any]], unit: str = "row", look_ahead: int = SAMPLE_ROWS
) -> Table:
    flat = ((number, _fields(record)) for number, record in records)
    head = list(islice(flat, look_ahead))
    keys = list(dict.fromkeys(key for _, fields in head for key in fields))
    rows = ((number, [to_cell(fields.get(key)) for key in keys]) for number, fields in chain(head, flat))
    return Table(name, [str(key) for key in keys], rows, unit, look_ahead)


def _fields(record: Any) -> Mapping[Any, Any]:
    """A record's values by name or number. Those of a nested object are named `outer.inner`."""
    if not isinstance(record, dict):
        if hasattr(record, "_asdict"):
            return record._asdict()
        return dict(enumerate(record if isinstance(record, list | tuple) else [record], 1))
    if dict not in map(type, record.values()):
        return record
    fields = {}
    for key, value in record.items():
        fields.update(
            {f"{key}.{k}": v for k, v in value.items()} if isinstance(value, dict) else {key: value}
        )
    return fields
