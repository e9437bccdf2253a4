"""Where a table keeps its labels, and in what form."""

import re
from collections.abc import Callable, Sequence

from recurra.apps.errors import UserError
from recurra.apps.formats.skipped import note
from recurra.apps.formats.tables.choices import Choices
from recurra.apps.formats.tables.header import fold
from recurra.apps.formats.tables.table import Cell, Table, as_text
from recurra.apps.formats.text.text_columns import LABEL_NAMES, find_text_column

_FLAGS = {"0": False, "0.0": False, "false": False, "": False, "1": True, "1.0": True, "true": True}

LabelReader = Callable[[int, Sequence[Cell]], Sequence[str]]  # from a row's number and cells


def find_labels(
    table: Table, text: str | None, label: str | None, multi_label: bool, choices: Choices
) -> tuple[int, LabelReader]:
    """The text column, and how to read a row's labels."""
    flags = _chosen_flags(table, label, choices) if multi_label else []
    column = None if flags else choices.column(table, "label", label, "--label")
    if column is None and table.supervised[1] and not flags:
        column = table.column(table.supervised[1], "--label")
    text_column = find_text_column(table, text, choices, taken=column)
    if column == text_column and not label:
        column = None  # the user's word counts over the model's
    if column is None and multi_label and not flags:
        flags = _found_flags(table, text_column)
    if flags:
        names = [table.names[flag] for flag in flags]
        choices.settle(table, {"text": text_column}, by_user=bool(text), flags=names)
        note(f"{table.name}: reading a label from each of the columns {', '.join(map(repr, names))}.")
        return text_column, lambda number, cells: _flagged(table, number, names, [cells[f] for f in flags])

    if column is None:
        column = _label_column(table, text_column)
        choices.check_guess(table, "label", table.names[column], "--label")
    if column == text_column:
        raise UserError(f"--text and --label both name the column {table.names[text_column]!r}.")
    choices.settle(table, {"text": text_column, "label": column}, by_user=bool(text or label))
    return text_column, _cell_reader(table, column, multi_label)


def split_labels(cell: Cell, multi_label: bool) -> Sequence[str]:
    if not isinstance(cell, str):
        return [label for label in cell if label]
    if not multi_label:
        return (cell,) if cell else ()
    if cell.startswith("[") and cell.endswith("]"):  # a list, as pandas writes one to a CSV
        cell = re.sub(r"""['"]\s+['"]|(?<=[\d.])\s+(?=\d)""", ",", cell[1:-1])
    separator = next((mark for mark in "|;" if mark in cell), ",")
    return [label for part in cell.split(separator) if (label := part.strip().strip("'\""))]


def _label_column(table: Table, text_column: int) -> int:
    return table.choose(
        "label",
        "--label",
        table.named(["label", "labels"]),
        table.named(LABEL_NAMES),
        table.content_columns(lambda values: len(set(values)) < len(values)),
        table.content_columns(),
        taken=text_column,
    )


def _chosen_flags(table: Table, label: str | None, choices: Choices) -> list[int]:
    """The columns of 0 and 1 that `--label a,b` names, or that the model was trained on."""
    if label:
        several = "," in str(label) and not table.named([fold(str(label))])
        return [table.column(name.strip(), "--label") for name in label.split(",")] if several else []
    remembered = [table.named([fold(name)]) for name in choices.known.get("flags", ())]
    return [found[0] for found in remembered] if all(remembered) else []


def _found_flags(table: Table, text_column: int) -> list[int]:
    """A column of 0 and 1 for each class, unless another column is plainly the labels'."""
    flags = table.content_columns(lambda values: all(value.lower() in _FLAGS for value in values))
    named = [c for c in table.named(LABEL_NAMES) if c not in (*flags, text_column) and table.values(c)]
    if len(flags) < 2 or set(named) & set(table.named(["label", "labels", "categories", "tags"])):
        return []
    if named:
        listed = ",".join(table.names[flag] for flag in flags)
        raise UserError(
            f"{table.name}: the labels could be in one column or in several of 0 and 1. Say which with "
            f"--label {table.names[named[0]]!r} or --label {listed!r}."
        )
    return flags


def _cell_reader(table: Table, column: int, multi_label: bool) -> LabelReader:
    """A list of 0 and 1, as long in every row, has a place for each class."""

    def items(cell: Cell) -> Sequence[str]:
        return split_labels(cell, multi_label or as_text(cell).startswith("["))

    lists = [items(cells[column]) for _, cells in table.sample if cells[column]]
    size = len(lists[0]) if lists else 0
    if size < 2 or not all(
        len(row) == size and all(_flag(item) is not None for item in row) for row in lists
    ):
        return lambda _, cells: split_labels(cells[column], multi_label)

    names = [str(place) for place in range(size)]
    note(f"{table.name}: each list of 0 and 1 marks classes by place. They are named 0 to {size - 1}.")

    def by_place(number: int, cells: Sequence[Cell]) -> Sequence[str]:
        row = items(cells[column])
        if row and len(row) != size:
            raise UserError(f"{table.where(number)}: expected a list of {size} zeros and ones, as above.")
        return _flagged(table, number, names, row)

    return by_place


def _flag(cell: Cell) -> bool | None:
    return _FLAGS.get(as_text(cell).lower().removesuffix("."))


def _flagged(table: Table, number: int, names: list[str], cells: Sequence[Cell]) -> list[str]:
    """The names whose cells hold 1."""
    labels = []
    for name, cell in zip(names, cells, strict=False):
        flag = _flag(cell)
        if flag is None:
            raise UserError(f"{table.where(number)}: expected 0 or 1 for {name!r}, received {cell!r}.")
        if flag:
            labels.append(name)
    return labels
