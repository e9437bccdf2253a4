"""Unlabelled text to predict on: one for each line or row, so that no answer shifts."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any

from recurra.apps.errors import UserError
from recurra.apps.formats.skipped import Skipped, note
from recurra.apps.formats.sources import SAMPLE_ROWS, File, Source, is_files, open_files
from recurra.apps.formats.tables.choices import Choices
from recurra.apps.formats.tables.header import fold, is_figure, looks_like_name
from recurra.apps.formats.tables.opening import BINARY_SUFFIXES, TABLE_SUFFIXES, TableReader
from recurra.apps.formats.tables.table import Table, as_text
from recurra.apps.formats.text.limits import MOST_TEXT_BYTES, within_limit
from recurra.apps.formats.text.text_columns import LABEL_NAMES, SOURCE_NAMES, TEXT_NAMES, find_text_column

# Among several columns these would not single one out, but over a lone column they are its name.
_LONE_NAMES = (
    *(name + plural for name in TEXT_NAMES for plural in ("", "s")),
    *("complaint", "complaints", "description", "subject", "title", "headline", "summary", "feedback"),
    *("ticket", "tickets", "note", "notes", "post", "posts", "phrase", "narrative", "abstract"),
    *SOURCE_NAMES,
)
_MOST_TITLE_ROWS = 3


def read_texts(
    source: Source,
    *,
    text: str | None = None,
    encoding: str = "utf-8",
    skipped: Skipped | None = None,
    choices: Choices | None = None,
    role: str = "text",
    most_bytes: int = MOST_TEXT_BYTES,
) -> Iterator[str]:
    """One string for each line of plain text, or for each row of a table, empty or not.

    From a pipe, each is given as soon as it has arrived.

    Args:
        choices: Those of a model's training, in which the column to read had `role`.
        most_bytes: A longer text is refused.
    """
    choices = choices or Choices()
    skipped = skipped or Skipped()
    known = [*TEXT_NAMES, *LABEL_NAMES, *_LONE_NAMES, *choices.names(), text]
    lone_names = {fold(str(name)) for name in (*TEXT_NAMES, text, choices.known.get(role)) if name} - {"1"}

    def column_of(tables: Iterator[Table]) -> Iterator[str]:
        for table in tables:
            if table.is_lone_column:
                rows = _below_any_header(table, text, choices, role, skipped)
            else:
                column = find_text_column(table, text, choices, role=role)
                if text is None and table.is_file and not table.has_header:
                    _refuse_possible_header(table, table.sample[0][0], table.values(column), column)
                choices.settle(table, {role: column}, by_user=bool(text))
                rows = ((number, as_text(cells[column])) for number, cells in table.rows)
            yield from (within_limit(cell, table.where, number, most_bytes) for number, cell in rows)

    if is_files(source):
        for file in open_files(source, encoding):
            if text is None and file.suffix not in TABLE_SUFFIXES:
                numbered = enumerate(file.lines(), 1)
                yield from (within_limit(line, file.where, number, most_bytes) for number, line in numbered)
            else:
                reader = TableReader(
                    known,
                    encoding,
                    skipped,
                    every_row=True,
                    lone_names=lone_names,
                    look_ahead=_look_ahead(file, text),
                )
                yield from column_of(reader.in_file(file))
    elif isinstance(source, list | tuple) and all(isinstance(item, str) for item in source):
        yield from given_texts(source, most_bytes)
    else:
        yield from column_of(TableReader(known, encoding, skipped).tables(source))


def given_texts(items: Iterable[Any], most_bytes: int = MOST_TEXT_BYTES) -> Iterator[str]:
    """Python values as texts, character for character. A missing value is an empty text."""
    for number, item in enumerate(items, 1):
        if isinstance(item, Mapping | list | tuple) or getattr(item, "shape", ()) != ():
            raise UserError(f"Item {number} is a {type(item).__name__}. Give texts, or a DataFrame.")
        if isinstance(item, bytes):
            item = item.decode(errors="replace")
        elif not isinstance(item, str):
            import pandas as pd

            item = "" if pd.isna(item) else str(item)
        yield within_limit(item, "Item {}".format, number, most_bytes)


def _look_ahead(file: File, text: str | None) -> int:
    """A pipe's layout has to come from the rows up to its header, as later ones may be long in coming."""
    if file.path.is_file() or file.suffix in BINARY_SUFFIXES:
        return SAMPLE_ROWS
    count = 0
    for count, line in enumerate(filter(str.strip, file.peek()), 1):
        cells = [cell.strip(' "{') for cell in re.split("[\t;,|:]", line)]
        if text and not str(text).isdecimal():
            key = str(text).rpartition(".")[2] if line.startswith("{") else str(text)  # of `outer.inner`
            if fold(key) in map(fold, cells):
                break
        elif count > 1 or any(map(is_figure, cells)):
            break
    return count


def _below_any_header(
    table: Table, wanted: str | None, choices: Choices, role: str, skipped: Skipped
) -> Iterator[tuple[int, str]]:
    """The rows of a file with one column, whose first row may be a name or a text."""
    rows = ((number, "".join(map(as_text, cells))) for number, cells in table.rows)
    opening = list(islice(rows, len(table.sample)))
    filled = [index for index, (_, cell) in enumerate(opening) if cell]
    by_name = wanted is not None and not str(wanted).isdecimal()
    asked = [fold(wanted)] if wanted and by_name else ["text", fold(choices.known.get(role, "text"))]
    header = next((i for i in filled[: _MOST_TITLE_ROWS + 1] if fold(opening[i][1]) in asked), None)
    if header is None and wanted and by_name:
        table.column(wanted, "--text")  # raises, with the first row in its message
    if header is None and filled:
        # Lines that start with # may say where the file came from.
        top = next((index for index in filled if not opening[index][1].startswith("# ")), filled[0])
        if fold(opening[top][1]) in _LONE_NAMES or re.fullmatch(r"[^\W_]+(_[^\W_]+)+", opening[top][1]):
            header = top
        elif wanted is None:
            _refuse_possible_header(table, opening[filled[0]][0], [opening[index][1] for index in filled], 0)
    if header is None:
        return chain(opening, rows)
    if wanted is None:
        choices.check_guess(table, role, opening[header][1], "--text")
    for index in filled[: filled.index(header)]:
        skipped.add("above the table", table.where(opening[index][0]))
    note(f"{table.name}: reading the text from column {opening[header][1]!r}.")
    return chain(opening[header + 1 :], rows)


def _refuse_possible_header(table: Table, line: int, values: list[str], column: int) -> None:
    """A header taken for a text, or a text for a header, would shift every answer by a row."""
    has_figures = any(is_figure(as_text(cell)) for cell in table.sample[0][1])
    if values and looks_like_name(values[0], values[1:]) and not has_figures:
        raise UserError(
            f"{table.where(line)}: {values[0]!r} could be a column's name or its first text. "
            f"Say which with --text {values[0]!r}, or with --text {column + 1} if there is no header."
        )
