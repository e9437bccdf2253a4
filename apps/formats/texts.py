"""Unlabelled text to predict on, and how a table's text column is found."""

from collections.abc import Iterator
from statistics import fmean

from .skipped import Skipped
from .sources import Source, is_files, open_files
from .table import Table, as_text, is_varied
from .tables import TABLE_SUFFIXES, TableReader

TEXT_NAMES = (
    *("text", "texts", "sentence", "review", "content", "body", "message", "utterance", "tweet", "comment"),
    *("comment_text", "review_text", "question", "query", "document", "文本", "内容", "评论"),
)
LABEL_NAMES = (
    *("label", "labels", "class", "category", "categories", "intent", "sentiment", "target", "topic"),
    *("tag", "tags", "polarity", "emotion", "标签", "类别"),
)
SOURCE_NAMES = ("source", "src", "source_text", "source_sentence", "input", "original")


def read_texts(
    source: Source, *, text: str | None = None, encoding: str = "utf-8", skipped: Skipped | None = None
) -> Iterator[str]:
    """One string for each line of plain text, blank or not, or for each row of a table."""
    reader = TableReader([*TEXT_NAMES, *LABEL_NAMES, *SOURCE_NAMES, text], encoding, skipped or Skipped())
    if is_files(source):
        for file in open_files(source, encoding):
            if text is None and file.suffix not in TABLE_SUFFIXES:
                yield from file.lines()
            else:
                yield from _column(reader.in_file(file), text)
    elif isinstance(source, list | tuple) and all(isinstance(item, str) for item in source):
        yield from source
    else:
        yield from _column(reader.tables(source), text)


def _column(tables: Iterator[Table], text: str | None) -> Iterator[str]:
    for table in tables:
        column = find_text_column(table, text)
        for _, cells in table.rows:
            yield as_text(cells[column])


def find_text_column(table: Table, wanted: str | None, taken: int | None = None) -> int:
    if wanted := wanted or table.supervised[0]:
        return table.column(wanted, "--text")
    varied = table.content_columns(is_varied)
    labels = table.named(LABEL_NAMES)
    return table.choose(
        "text",
        "--text",
        table.named(["text"]),
        table.named(TEXT_NAMES),
        [column for column in table.named(SOURCE_NAMES) if column in varied],
        [column for column in table.content_columns(_is_prose) if column not in labels],
        [column for column in varied if column not in labels],
        [column for column in table.content_columns() if column not in labels],
        taken=taken,
    )


def _is_prose(values: list[str]) -> bool:
    # Chinese, Japanese and Thai have no spaces to count, but take three bytes a character.
    words = fmean(v.count(" ") + 1 + (len(v.encode(errors="replace")) - len(v)) / 4 for v in values)
    return words >= 2 and is_varied(values)
