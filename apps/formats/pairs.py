"""Sentences with their translations."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import NamedTuple
from unicodedata import normalize

from recurra.apps.errors import UserError

from .skipped import Skipped, at_least_one, note_once
from .sources import Source, describe, is_files, open_files
from .table import Table, as_text, is_varied
from .tables import BINARY_SUFFIXES, TableReader
from .texts import SOURCE_NAMES, read_texts

_TARGET_NAMES = ("target", "tgt", "trg", "target_text", "target_sentence", "output", "translation")
# These only help to recognise a header. Codes that are also common words ("no", "hi", "it") are left out.
_LANGUAGES = """en de fr es pt nl ru zh ko ar tr pl cs sv fi hu vi uk eng deu fra spa cmn zho jpn english
german french spanish italian portuguese dutch russian chinese japanese korean arabic hindi turkish vietnamese
deutsch français español 中文 英文 英语 日本語"""


class Pair(NamedTuple):
    source: str
    target: str


def read_pairs(
    source: Source,
    target: Source | None = None,
    *,
    source_column: str | None = None,
    target_column: str | None = None,
    encoding: str = "utf-8",
    skipped: Skipped | None = None,
) -> Iterator[Pair]:
    """Pairs from two columns of a table, or from two files whose lines are aligned."""
    skipped = skipped or Skipped()
    if target is not None:
        pairs = _from_aligned(source, target, encoding, skipped)
    else:
        known = [*SOURCE_NAMES, *_TARGET_NAMES, *_LANGUAGES.split(), source_column, target_column]
        tables = TableReader(known, encoding, skipped, extra_tabs=True).tables(source)
        pairs = (
            pair for table in tables for pair in _from_table(table, source_column, target_column, skipped)
        )
    return at_least_one(pairs, describe(source), skipped)


def _pair(source: str, target: str) -> Pair:
    return Pair(normalize("NFC", source), normalize("NFC", target))


def _from_aligned(source: Source, target: Source, encoding: str, skipped: Skipped) -> Iterator[Pair]:
    sources = _shards(source, encoding)
    targets = _shards(target, encoding)
    if len(sources) != len(targets):
        raise UserError(f"{source} names {len(sources)} files and {target} names {len(targets)}.")
    for (source_name, source_lines), (target_name, target_lines) in zip(sources, targets, strict=True):
        counts, unmatched = [0, 0], False
        for number, (left, right) in enumerate(zip_longest(source_lines, target_lines), 1):
            counts[0] += left is not None
            counts[1] += right is not None
            ended = left is None or right is None
            left, right = (left or "").strip(), (right or "").strip()
            if left and right:
                yield _pair(left, right)
            elif ended:  # Blank lines after the end of the other file shift nothing.
                unmatched = unmatched or bool(left or right)
            else:
                skipped.add("empty side", f"{target_name if left else source_name}, line {number}")
        if unmatched:
            raise UserError(
                f"{source_name} has {counts[0]:,} lines and {target_name} has {counts[1]:,}. "
                "Each line must be the translation of the same line in the other file."
            )


def _shards(source: Source, encoding: str) -> list[tuple[str, Iterator[str]]]:
    if not is_files(source):
        return [(describe(source), read_texts(source))]
    return [
        (file.name, read_texts(file.path) if file.suffix in BINARY_SUFFIXES else file.lines())
        for file in open_files(source, encoding)
    ]


def _from_table(table: Table, source: str | None, target: str | None, skipped: Skipped) -> Iterator[Pair]:
    if len(table.names) < 2:
        raise UserError(f"{table.name} has one column. Give a table of pairs, or two aligned files.")
    source, target = source or table.supervised[0], target or table.supervised[1]
    left = table.column(source, "--source-column") if source else None
    right = table.column(target, "--target-column") if target else None
    texts = table.content_columns(is_varied)
    if len(texts) < 2:
        texts = table.content_columns()
    if right is None:
        right = next(
            (column for column in table.named(_TARGET_NAMES) if column in texts and column != left), None
        )
    if left is None:
        # A column named "source" may also say where a row came from, but then its values repeat.
        named = [column for column in table.named(SOURCE_NAMES) if column in texts]
        others = [column for column in texts if column != right]
        left = table.choose("source text", "--source-column", named, others[:1], taken=right)
    if right is None:
        right = table.choose("translation", "--target-column", [c for c in texts if c != left][:1])
    if left == right:
        raise UserError(f"The source and the translation are both the column {table.names[left]!r}.")
    note_once(f"{table.name}: translating from column {table.names[left]} to column {table.names[right]}.")
    for number, cells in table.rows:
        if cells[left] and cells[right]:
            yield _pair(as_text(cells[left]), as_text(cells[right]))
        else:
            skipped.add("empty side", table.where(number))
