"""A table whose rows stream, and how its columns are chosen."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from recurra.apps.errors import UserError
from recurra.apps.formats.sources import SAMPLE_ROWS
from recurra.apps.formats.tables.header import fold, is_figure

Cell = str | tuple[str, ...]
Row = tuple[int, Sequence[Cell]]  # its line or row number, and one cell for each column

_ROW_NAMES = {"id", "idx", "index", "file", "filename", "url", "unnamed:_0"}
MOST_LISTED_COLUMNS = 40


class Number(str):
    """A cell that was stored as a number, so that its dot is a decimal mark whatever the locale."""


@dataclass
class Table:
    name: str
    names: list[str]  # A column with no name has its number, from "1".
    rows: Iterator[Row]
    unit: str = "row"
    look_ahead: int = SAMPLE_ROWS
    supervised: tuple[str | None, str | None] = (None, None)  # input and output, where the source says
    is_file: bool = False
    separator: str = ""
    is_lone_column: bool = False  # then no row has been taken for a header

    def __post_init__(self) -> None:
        self.sample = list(islice(self.rows, self.look_ahead))
        self.rows = chain(self.sample, self.rows)

    @property
    def has_header(self) -> bool:
        return any(name != str(number) for number, name in enumerate(self.names, 1))

    def where(self, number: int) -> str:
        return f"{self.name}, {self.unit} {number}"

    def values(self, column: int) -> list[str]:
        """The cells of a column that are not empty, from the opening rows."""
        return [as_text(cells[column]) for _, cells in self.sample if cells[column]]

    def named(self, names: Collection[str]) -> list[int]:
        return [index for index, name in enumerate(self.names) if fold(name) in names]

    def column(self, wanted: str, option: str) -> int:
        """The column with a name, in any letter case, or with a number."""
        wanted = str(wanted)
        if self.names.count(wanted) == 1:
            return self.names.index(wanted)
        found = self.named([fold(wanted)])
        if len(found) == 1:
            return found[0]
        if not found and wanted.isdecimal() and 1 <= int(wanted) <= len(self.names):
            return int(wanted) - 1
        problem = "several columns" if found else "no column"
        raise UserError(f"{self.name} has {problem} named {wanted!r} ({option}). {self.listing()}")

    def choose(self, role: str, option: str, *tiers: Sequence[int], taken: int | None = None) -> int:
        """The one column in the first tier of candidates that has any."""
        for tier in tiers:
            candidates = [column for column in tier if column != taken]
            if len(candidates) == 1:
                return candidates[0]
            if candidates:
                break
        raise UserError(
            f"{self.name}: cannot tell which column holds the {role}. Name it with {option}. "
            + self.listing()
        )

    def content_columns(self, test: Callable[[list[str]], bool] = bool) -> list[int]:
        """The columns whose values pass a test, apart from empty ones and those that identify rows."""
        return [
            index
            for index, name in enumerate(self.names)
            if (values := self.values(index)) and not _identifies_rows(name, values) and test(values)
        ]

    def listing(self) -> str:
        first = self.sample[0][1] if self.sample else [""] * len(self.names)
        shown = [f"{name} ({as_text(cell)[:30]!r})" for name, cell in zip(self.names, first, strict=True)]
        more = ", ..." if len(shown) > MOST_LISTED_COLUMNS else ""
        return f"Its columns are: {', '.join(shown[:MOST_LISTED_COLUMNS])}{more}."


def _identifies_rows(name: str, values: list[str]) -> bool:
    return (fold(name) in _ROW_NAMES or fold(name).endswith("_id")) and len(set(values)) == len(values)


def is_varied(values: list[str]) -> bool:
    """Whether values are mostly different from one another, and not numbers."""
    return len(set(values)) * 2 > len(values) and sum(map(is_figure, values)) * 2 < len(values)


def as_text(cell: Cell) -> str:
    return cell if isinstance(cell, str) else " ".join(cell)


def to_cell(value: Any) -> Cell:
    """A value from JSON, Parquet, a spreadsheet or Python, as the text that a CSV would hold."""
    if isinstance(value, str):
        return value.strip()
    if hasattr(value, "tolist"):  # NumPy
        value = value.tolist()
    if isinstance(value, list | tuple):
        return tuple(as_text(to_cell(item)) for item in value)
    if isinstance(value, bytes):
        try:
            return value.decode().strip()
        except UnicodeDecodeError:
            return ""  # an image or other binary column
    if value is None or value != value:
        return ""
    return Number(value) if isinstance(value, float) else str(value)
