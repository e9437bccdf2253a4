"""Which row of a grid names its columns."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import zip_longest

_MAX_TITLE_ROWS = 30
_LEAST_SHARE_LONGER = 0.8
_NAME = re.compile(r"[^\W\d][\w ]*")
_FIGURE = re.compile(r"[-+−(]?[.,]?\d[\d\s.,:/'eETZ+-]*[)%]?")
LONGEST_NAME = 100
MOST_ONE_OFFS = 0.02  # of a column whose values otherwise repeat


def fold(name: str) -> str:
    """A name without the differences of case, spacing and accents' encoding that people overlook."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", name).strip().casefold())


def is_figure(cell: str) -> bool:
    """Whether a cell looks like a number or a numeric date."""
    return bool(_FIGURE.fullmatch(cell))


def word_count(text: str) -> float:
    # Chinese, Japanese and Thai have no spaces to count, but take three bytes a character.
    return text.count(" ") + 1 + (len(text.encode(errors="replace")) - len(text)) / 4


def looks_like_name(cell: str, below: Sequence[str]) -> bool:
    """Whether a cell is a word or two, at the top of a column whose other cells are nearly all longer."""
    words = word_count(cell)
    longer = sum(word_count(other) > words for other in below)
    return words < 3 and bool(_NAME.fullmatch(cell)) and longer > _LEAST_SHARE_LONGER * len(below)


def find_header(rows: Sequence[list[str]], known: Collection[str]) -> tuple[int | None, int]:
    """The index of the header, if there is one, and of the first row of data.

    `rows` are a table's first non-empty rows, and `known` the folded names that its reader looks for.
    """
    filled = [sum(map(bool, row)) for row in rows]
    usual_length = Counter(map(len, rows)).most_common(1)[0][0]
    wide = sum(count > 1 for count in filled) * 2 >= len(rows)
    top = range(min(len(rows), _MAX_TITLE_ROWS))
    start = next((i for i in top if filled[i] > wide and len(rows[i]) >= usual_length - 1), 0)
    columns = [Counter(filter(None, cells)) for cells in zip_longest(*rows[start:], fillvalue="")]

    def known_names(index: int) -> int:
        counts = [
            column[cell]
            for cell, column in zip(rows[index], columns, strict=False)
            if len(cell) < LONGEST_NAME and fold(cell) in known
        ]
        # A lone name that comes again in its column, such as the class "question", is data.
        return 0 if len(counts) == 1 and counts[0] > rows.count(rows[index]) else len(counts)

    def merit(index: int) -> tuple[int, int, int]:
        return known_names(index), len(set(rows[index]) - {""}), -index

    first_figures = _first_row_of_figures(rows, start)
    last_named = start + 1 if first_figures is None else first_figures - 1
    named = [i for i in top if known_names(i) >= (1 if i <= max(start, last_named) else 2)]
    above_figures = range(start, first_figures or 0)
    if first_figures == start > 0 and len(rows[start - 1]) > 1 and not is_figure(rows[start - 1][0]):
        # pandas leaves its index unnamed, so a header may fill one cell alone, as a title does.
        above_figures = range(start - 1, start)
    if candidates := [*named, *above_figures]:
        header = max(candidates, key=merit)
        return header, header + 1
    if first_figures is None and any(map(_stands_out, rows[start], columns, strict=False)):
        return start, start + 1
    return None, start


def _first_row_of_figures(rows: Sequence[list[str]], start: int) -> int | None:
    """Where the columns of numbers and dates begin, if there are such columns."""
    tail = rows[max(start, len(rows) // 2) :][-50:]
    numeric = [
        index
        for index, cells in enumerate(zip_longest(*tail, fillvalue=""))
        if sum(map(is_figure, cells)) * 2 > sum(map(bool, cells))
    ]
    for index in range(start, min(len(rows), _MAX_TITLE_ROWS) if numeric else 0):
        cells = [rows[index][column] for column in numeric if column < len(rows[index])]
        if sum(map(is_figure, cells)) * 2 >= max(1, sum(map(bool, cells))):
            return index
    return None


def _stands_out(cell: str, column: Counter[str]) -> bool:
    """Whether a cell is a one-off at the top of a column whose values repeat."""
    one_offs = sum(count == 1 for count in column.values())
    return column[cell] == 1 and column.total() > 3 and one_offs - 1 <= MOST_ONE_OFFS * column.total()
