"""Refuses a long table of several series, which would otherwise be averaged or joined end to end."""

import re
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from recurra.apps.errors import UserError
from recurra.apps.formats.series.time_columns import mostly
from recurra.apps.formats.tables.header import fold
from recurra.apps.formats.tables.numerals import is_number
from recurra.apps.formats.tables.table import Cell, Table, as_text

ADVICE = "Give each series its own column or file."
LEAST_CLASHES = 3
LEAST_SHARE_EXPLAINED = 0.9

_PLACES = "site|store|shop|station|location|branch|region|city|country|plant|sku|id"
_THINGS = "sensor|meter|device|turbine|series|item|product|symbol|ticker"
_ID_NAME = re.compile(rf"({_PLACES}|{_THINGS})(_?(id|no|nr|nbr|number|name|code))?|.*_id")
_THING_NAME = re.compile(_THINGS)


class SeriesIds:
    """Watches the columns that are named as ids are, such as `site`, for a second value."""

    def __init__(self, table: Table, free: Sequence[int]) -> None:
        self._table = table
        self.columns = [column for column in free if _identifies_series(table, column)]
        self.first: dict[str, str] = {}  # by the column's name

    def check(self, number: int, cells: Sequence[Cell]) -> None:
        for column in self.columns:
            name = self._table.names[column]
            value = as_text(cells[column])
            if value and fold(self.first.setdefault(name, value)) != fold(value):
                raise several_series(self._table.where(number), name, self.first[name], value)


def several_series(where: str, column: str, first: str, second: str) -> UserError:
    return UserError(
        f"{where}: the column {column!r} has {second!r} as well as {first!r}, "
        f"so the data holds several series. {ADVICE}"
    )


def _identifies_series(table: Table, column: int) -> bool:
    name = fold(table.names[column])
    values = table.values(column)
    if not _ID_NAME.fullmatch(name) or not values:
        return False
    is_generic = name == "id" or name.endswith("_id")
    if len(values) == 1:  # as from a pipe
        return not is_generic and not (is_number(values[0]) and _THING_NAME.fullmatch(name))
    if 2 * len(set(values)) > len(values):
        return False  # It identifies rows.
    if not mostly(is_number, values):
        return True
    # Numbers under "sensor" or "store" may be readings. Ids are whole, and come in blocks or take turns.
    runs = [value for value, _ in groupby(values)]
    period = len(set(values))
    takes_turns = values[period:] == values[:-period]
    is_whole = all(value.isdecimal() for value in values)
    return is_whole and not _THING_NAME.fullmatch(name) and (len(runs) == period or takes_turns)


def find_second_series(steps: Sequence[int], labels: Sequence[Any]) -> tuple[int, int] | None:
    """Two rows that a column of `labels` puts in different series, given each row's step.

    It does so if it tells apart the rows that share a step, or if time starts again wherever it changes.
    """
    rows = range(len(steps))
    if not 1 < len(set(labels)) <= len(labels) / 2:
        return None
    by_time = sorted(rows, key=steps.__getitem__)
    shared = [(a, b) for a, b in zip(by_time, by_time[1:], strict=False) if steps[a] == steps[b]]
    told_apart = [(a, b) for a, b in shared if labels[a] != labels[b]]
    if len(told_apart) >= max(LEAST_CLASHES, LEAST_SHARE_EXPLAINED * len(shared)):
        return told_apart[0]
    blocks = [list(block) for _, block in groupby(rows, labels.__getitem__)]
    if len(blocks) == len(set(labels)):
        one, other = ([steps[row] for row in block] for block in blocks[:2])
        overlap = min(max(one), max(other)) - max(min(one), min(other))
        if overlap >= LEAST_CLASHES:
            return blocks[0][0], blocks[1][0]
    return None
