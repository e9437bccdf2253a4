"""Sentences with their translations."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, zip_longest
from typing import NamedTuple
from unicodedata import normalize

from recurra.apps.errors import UserError
from recurra.apps.formats.skipped import Skipped, at_least_one
from recurra.apps.formats.sources import Source, describe, is_files, open_files
from recurra.apps.formats.tables.choices import Choices
from recurra.apps.formats.tables.opening import BINARY_SUFFIXES, TableReader
from recurra.apps.formats.tables.table import Table, as_text, is_varied
from recurra.apps.formats.text.limits import within_limit
from recurra.apps.formats.text.text_columns import SOURCE_NAMES
from recurra.apps.formats.text.texts import read_texts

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
    choices: Choices | None = None,
    in_nfc: bool = True,
) -> Iterator[Pair]:
    """Pairs from two columns of a table, or from two files whose lines are aligned."""
    skipped = skipped or Skipped()
    choices = choices or Choices()
    if target is not None:
        pairs = _from_aligned(source, target, encoding, skipped)
    else:
        known = [*SOURCE_NAMES, *_TARGET_NAMES, *_LANGUAGES.split(), source_column, target_column]
        tables = TableReader([*known, *choices.names()], encoding, skipped, extra_tabs=True).tables(source)
        pairs = chain.from_iterable(
            _from_table(table, source_column, target_column, skipped, choices) for table in tables
        )
    if in_nfc:
        pairs = (Pair(*(normalize("NFC", side) for side in pair)) for pair in pairs)
    return at_least_one(pairs, describe(source), skipped)


def _pair(source: str, target: str, where: Callable[[int], str], number: int) -> Pair:
    return Pair(*(within_limit(side, where, number) for side in (source, target)))


def _from_aligned(source: Source, target: Source, encoding: str, skipped: Skipped) -> Iterator[Pair]:
    sources = _shards(source, encoding)
    targets = _shards(target, encoding)
    if len(sources) != len(targets):
        raise UserError(f"{source} names {len(sources)} files and {target} names {len(targets)}.")
    for (source_name, source_lines), (target_name, target_lines) in zip(sources, targets, strict=True):
        counts = [0, 0]
        unmatched = False
        where = partial("{} or {}, line {}".format, source_name, target_name)
        for number, (left, right) in enumerate(zip_longest(source_lines, target_lines), 1):
            counts[0] += left is not None
            counts[1] += right is not None
            ended = left is None or right is None
            left = (left or "").strip()
            right = (right or "").strip()
            if left and right:
                yield _pair(left, right, where, number)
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


def _from_table(
    table: Table, source: str | None, target: str | None, skipped: Skipped, choices: Choices
) -> Iterator[Pair]:
    left, right = _find_columns(table, source, target, choices)
    choices.settle(table, {"source": left, "translation": right}, by_user=bool(source or target))
    for number, cells in table.rows:
        if cells[left] and cells[right]:
            yield _pair(as_text(cells[left]), as_text(cells[right]), table.where, number)
        else:
            skipped.add("empty side", table.where(number))


def _find_columns(table: Table, source: str | None, target: str | None, choices: Choices) -> tuple[int, int]:
    if len(table.names) < 2:
        raise UserError(f"{table.name} has one column. Give a table of pairs, or two aligned files.")
    left = choices.column(table, "source", source, "--source-column")
    right = choices.column(table, "translation", target, "--target-column")
    if left is not None and left == right and not (source and target):
        left, right = (left, None) if source else (None, right)  # the user's word counts over the model's
    if left is None and table.supervised[0]:
        left = table.column(table.supervised[0], "--source-column")
    if right is None and table.supervised[1]:
        right = table.column(table.supervised[1], "--target-column")
    guesses_left = left is None
    guesses_right = right is None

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
    if guesses_left:
        choices.check_guess(table, "source", table.names[left], "--source-column")
    if guesses_right:
        choices.check_guess(table, "translation", table.names[right], "--target-column")
    return left, right
