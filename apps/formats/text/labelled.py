"""Texts with their classes."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from unicodedata import normalize

from recurra.apps.errors import UserError
from recurra.apps.formats.skipped import Skipped, at_least_one, note
from recurra.apps.formats.sources import (
    File,
    Source,
    describe,
    folder_entries,
    is_files,
    is_system_entry,
    open_files,
)
from recurra.apps.formats.tables.choices import Choices
from recurra.apps.formats.tables.header import fold
from recurra.apps.formats.tables.opening import BINARY_SUFFIXES, TABLE_SUFFIXES, TableReader
from recurra.apps.formats.tables.table import Table, as_text
from recurra.apps.formats.text.label_columns import find_labels, split_labels
from recurra.apps.formats.text.limits import MOST_TEXT_BYTES, MOST_TREE_BYTES, MOST_TREE_DEPTH, within_limit
from recurra.apps.formats.text.text_columns import LABEL_NAMES, TEXT_NAMES

if TYPE_CHECKING:
    from recurra.layers.trees import Tree

_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)")
_TREE_START = re.compile(r"\([^\s()]*\s*\(|\([^\s()]+( [^()\t]+\))?$")


class LabelledText(NamedTuple):
    text: str
    labels: tuple[str, ...]
    tree: Tree | None = None


# An example as found, and how to name its place; the name is built only for a message.
_Found = tuple[str, Sequence[str], "Tree | None", Callable[[int], str], int]


def read_labelled(
    source: Source,
    *,
    text: str | None = None,
    label: str | None = None,
    multi_label: bool = False,
    encoding: str = "utf-8",
    skipped: Skipped | None = None,
    choices: Choices | None = None,
) -> Iterator[LabelledText]:
    """Examples from a table, `__label__` lines, bracketed trees, or a folder with a folder per class."""
    skipped = skipped or Skipped()
    choices = choices or Choices()
    reader = TableReader([*TEXT_NAMES, *LABEL_NAMES, *choices.names(), text, label], encoding, skipped)

    def from_tables(tables: Iterator[Table]) -> Iterator[_Found]:
        for table in tables:
            yield from _from_table(table, text, label, multi_label, choices)

    def found() -> Iterator[_Found]:
        if not is_files(source):
            yield from from_tables(reader.tables(source))
        elif classes := _class_folders(Path(str(source))):
            yield from _from_folders(classes, encoding)
        else:
            for file in open_files(source, encoding):
                first = "" if file.suffix in BINARY_SUFFIXES else file.first_line()
                if _FASTTEXT_LABEL.search(first) and not re.match(r"__label__\S*,\S", first):
                    yield from _from_fasttext(file)
                elif _TREE_START.match(first) and file.suffix not in TABLE_SUFFIXES:
                    yield from _from_trees(file)
                else:
                    yield from from_tables(reader.in_file(file))

    return at_least_one(_checked(found(), multi_label, skipped), describe(source), skipped)


def _checked(found: Iterable[_Found], multi_label: bool, skipped: Skipped) -> Iterator[LabelledText]:
    composed: dict[str, str] = {}
    spellings: dict[str, str] = {}
    for text, labels, tree, where, number in found:
        if not text:
            skipped.add("no text", where(number))
            continue
        within_limit(text, where, number, MOST_TREE_BYTES if tree else MOST_TEXT_BYTES)
        if not labels and not multi_label:
            skipped.add("no label", where(number))
            continue
        for label in labels:
            if label not in composed:
                composed[label] = normalize("NFC", label)
                earlier = spellings.setdefault(fold(label).rstrip("."), composed[label])
                if earlier != composed[label]:
                    problem = f"the label {label!r} is spelt almost like {earlier!r}, but is another class"
                    note(f"{where(number)}: {problem}.", logging.WARNING)
        unique = (
            (composed[labels[0]],)
            if len(labels) == 1
            else tuple(dict.fromkeys(map(composed.__getitem__, labels)))
        )
        if len(unique) > 1 and not multi_label:
            raise UserError(f"{where(number)} has {len(unique)} labels. To allow several, use --multi-label.")
        yield LabelledText(text if tree else normalize("NFC", text), unique, tree)


def _from_table(
    table: Table, text: str | None, label: str | None, multi_label: bool, choices: Choices
) -> Iterator[_Found]:
    text_column, labels_of = find_labels(table, text, label, multi_label, choices)
    for number, cells in table.rows:
        yield as_text(cells[text_column]), labels_of(number, cells), None, table.where, number


def _from_fasttext(file: File) -> Iterator[_Found]:
    for number, line in enumerate(file.lines(), 1):
        if line.strip():
            parts = _FASTTEXT_LABEL.split(line)
            yield "".join(parts[::2]).strip(), parts[1::2], None, file.where, number


def _from_trees(file: File) -> Iterator[_Found]:
    from recurra.layers.trees import parse_brackets  # loads Keras

    for number, text in _tree_texts(file):
        depths = accumulate((mark == "(") - (mark == ")") for mark in text)
        if text.count("(") > MOST_TREE_DEPTH and max(depths) > MOST_TREE_DEPTH:  # counting is far quicker
            raise UserError(f"{file.where(number)}: the tree is over {MOST_TREE_DEPTH:,} levels deep.")
        try:
            tree = parse_brackets(text)
        except ValueError as error:
            raise UserError(f"{file.where(number)}: {error}") from None
        yield text, split_labels(tree.labels[-1], multi_label=False), tree, file.where, number


def _tree_texts(file: File) -> Iterator[tuple[int, str]]:
    """Each tree on one line. In the file, an open tree may go on over indented lines."""
    start = 0
    depth = 0
    parts = list[str]()
    for number, line in enumerate(file.lines(), 1):
        if not line.strip():
            continue
        if parts and not (depth > 0 and line[0] in " \t)"):
            yield start, " ".join(parts)
            depth = 0
            parts = []
        start = start if parts else number
        depth += line.count("(") - line.count(")")
        parts.append(normalize("NFC", line.strip()))
    if parts:
        yield start, " ".join(parts)


def _class_folders(path: Path) -> list[Path]:
    try:
        entries = folder_entries(path.expanduser())
    except OSError, RuntimeError:  # not a folder
        return []
    folders = [entry for entry in entries if entry.is_dir()]
    # Beside shards, a folder such as `_logs` is no class.
    beside_shards = len(folders) < len(entries) and all(folder.name.startswith("_") for folder in folders)
    return [] if beside_shards else folders


def _from_folders(classes: list[Path], encoding: str) -> Iterator[_Found]:
    for folder in classes:
        for path in sorted(folder.rglob("*")):
            if not path.is_file() or any(map(is_system_entry, path.relative_to(folder).parts)):
                continue
            file = File(path, encoding)
            if file.suffix in TABLE_SUFFIXES:
                raise UserError(
                    f"{path} is a table, but the folder of a class holds one text a file. "
                    f"To read tables, name them: '{folder.parent}/**/*{file.suffix}'."
                )
            yield "\n".join(file.lines()).strip(), (folder.name,), None, file.where, 1
