"""Which column of a table holds the text."""

from statistics import fmean

from recurra.apps.formats.tables.choices import Choices
from recurra.apps.formats.tables.header import word_count
from recurra.apps.formats.tables.table import Table, is_varied

TEXT_NAMES = (
    *("text", "texts", "sentence", "review", "content", "body", "message", "utterance", "tweet", "comment"),
    *("comment_text", "review_text", "question", "query", "document", "文本", "内容", "评论"),
)
LABEL_NAMES = (
    *("label", "labels", "class", "category", "categories", "intent", "sentiment", "target", "topic"),
    *("tag", "tags", "polarity", "emotion", "标签", "类别"),
)
SOURCE_NAMES = ("source", "src", "source_text", "source_sentence", "input", "original")


def find_text_column(
    table: Table, wanted: str | None, choices: Choices, taken: int | None = None, role: str = "text"
) -> int:
    column = choices.column(table, role, wanted, "--text")
    if column is not None and (wanted or column != taken):
        return column
    if table.supervised[0]:
        return table.column(table.supervised[0], "--text")
    varied = table.content_columns(is_varied)
    labels = table.named(LABEL_NAMES)
    column = table.choose(
        "text",
        "--text",
        table.named(["text"]),
        table.named(TEXT_NAMES),
        [column for column in table.named(SOURCE_NAMES) if column in varied],
        [column for column in table.content_columns(_is_prose) if column not in labels],
        [column for column in varied if column not in labels],
        [column for column in table.content_columns() if column not in labels],
        [0] if len(table.names) == 1 else [],
        taken=taken,
    )
    choices.check_guess(table, role, table.names[column], "--text")
    return column


def _is_prose(values: list[str]) -> bool:
    return fmean(map(word_count, values)) >= 2 and is_varied(values)
