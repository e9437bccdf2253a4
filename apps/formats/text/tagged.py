"""Sentences with a tag for each token."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, chain, pairwise

from recurra.apps.errors import UserError
from recurra.apps.formats.skipped import Skipped, at_least_one
from recurra.apps.formats.sources import File, Source, describe, is_files, open_files
from recurra.apps.formats.tables.choices import Choices
from recurra.apps.formats.tables.header import fold
from recurra.apps.formats.tables.opening import TABLE_SUFFIXES, TableReader, is_json
from recurra.apps.formats.tables.table import Row, Table, as_text
from recurra.apps.formats.text.conllu import holds_conllu, is_untagged, read_conllu
from recurra.apps.formats.text.spacing import (
    Located,
    Multiword,
    TaggedSentence,
    tagged_sentence,
    text_comment,
)
from recurra.apps.formats.text.tag_checks import TagCensus, with_names
from recurra.apps.formats.text.tag_columns import (
    DEFAULT_COLUMN,
    TAG_NAMES,
    TASK_NAMES,
    TOKEN_NAMES,
    find_columns,
    is_tagset,
    items,
    sentence_starts,
    words,
)

_MOST_SHARE_OF_MISFITS = 0.3  # lines with another number of columns, in a tagged file
_COMMENT = re.compile(r"#\s*\w[\w. ]* = ")
_SLASHED = re.compile(r".+/[^/]+")
LEAST_SLASHED_SHARE = 0.6  # of a sample, for it to be read as word/TAG


def read_tagged(
    source: Source,
    *,
    column: str = DEFAULT_COLUMN,
    tag_names: Sequence[str] | None = None,
    encoding: str = "utf-8",
    skipped: Skipped | None = None,
    choices: Choices | None = None,
    census: TagCensus | None = None,
) -> Iterator[TaggedSentence]:
    """Sentences from CoNLL-U, a token a line in columns, `word/TAG` lines, or a table of tokens and tags.

    `tag_names` stand for the tags 0, 1, 2 and so on. A `census` counts the tags.
    """
    skipped = skipped or Skipped()
    choices = choices or Choices()
    known = [*TOKEN_NAMES, *TAG_NAMES, *TASK_NAMES, *choices.names(), column]
    reader = TableReader(known, encoding, skipped)
    column = str(column)

    def from_tables(tables: Iterable[Table]) -> Iterator[Located]:
        for table in tables:
            yield from _from_table(table, column, skipped, choices)

    def located() -> Iterator[Located]:
        if not is_files(source):
            yield from from_tables(reader.tables(source))
            return
        for file in open_files(source, encoding):
            if holds_conllu(file):
                choices.keep(conllu_field=column.lower())
                choices.say(file.name, f"the tags from CoNLL-U's {column.upper()}")
                yield from read_conllu(file, column, skipped)
            elif _holds_table(file):
                yield from from_tables(reader.in_file(file))
            elif _holds_slashed(file):
                yield from _from_slashed(file)
            else:
                yield from _from_columns(file, column, choices)

    found = with_names(located(), tag_names) if tag_names else located()
    sentences = map(census.add, found) if census else (each.sentence for each in found)
    return at_least_one(sentences, describe(source), skipped)


def _holds_table(file: File) -> bool:
    if file.suffix in TABLE_SUFFIXES - {".tsv"} or is_json(file):
        return True
    cells = file.first_line().split("\t")
    if len(cells) == 2 and len(words(cells[0])) == len(words(cells[1])) > 1:
        return True  # a sentence, then its tags
    return _is_header(re.split("[\t,;]", file.first_line()))


def _is_header(cells: Sequence[str]) -> bool:
    names = set(map(fold, cells))
    return bool(names & {*TOKEN_NAMES} and names & {*TAG_NAMES, *TASK_NAMES})


def _slashed_sample(file: File) -> list[str]:
    return [item for line in file.peek(100) if not _COMMENT.match(line) for item in words(line)]


def _holds_slashed(file: File) -> bool:
    sample = _slashed_sample(file)
    return sum(bool(_SLASHED.fullmatch(item)) for item in sample) > LEAST_SLASHED_SHARE * len(sample)


def _from_slashed(file: File) -> Iterator[Located]:
    sample = [item.split("/") for item in _slashed_sample(file)]
    tag_first = is_tagset([parts[0] for parts in sample]) and not is_tagset([parts[-1] for parts in sample])
    text = ""
    for number, line in enumerate(file.lines(), 1):
        if not line.strip() or _COMMENT.match(line):
            text = text_comment(line) or text
            continue
        pairs = words(line.strip())
        parts = [pair.partition("/")[::-1] if tag_first else pair.rpartition("/") for pair in pairs]
        tokens, _, tags = zip(*parts, strict=True)
        if not all(tokens) or not all(tags):
            pair = next(
                pair for pair, (token, _, tag) in zip(pairs, parts, strict=True) if not (token and tag)
            )
            raise UserError(f"{file.where(number)}: expected word/TAG, received {pair[:60]!r}.")
        yield Located(tagged_sentence(tokens, tags, text=text), file.where, [number] * len(tags))
        text = ""


class _ColumnFile:
    """A token a line. Its layout comes from the opening lines."""

    def __init__(self, file: File) -> None:
        lines = [(number, line.strip()) for number, line in enumerate(file.peek(), 1)]
        filled = [(n, line) for n, line in lines if line and not _COMMENT.match(line)]
        filled = [(number, line) for number, line in filled if not line.startswith("-DOCSTART-")]
        self.tabs = sum("\t" in line for _, line in filled) * 2 > len(filled)
        rows: list[Row] = [(number, self.split(line)) for number, line in filled]
        widths = Counter(len(fields) for _, fields in rows if as_text(fields[0])[0] != "#")  # no comments
        self.width = max(widths, key=widths.__getitem__, default=len(rows[0][1]) if rows else 2)
        misfits = widths.total() - widths[self.width]
        rows = [row for row in rows if len(row[1]) == self.width]
        if self.width < 2 or misfits > _MOST_SHARE_OF_MISFITS * (len(rows) + misfits):
            raise UserError(
                f"{file.name} does not look tagged. Expected CoNLL-U, a token and its tag on each line, "
                "word/TAG lines or JSON Lines."
            )
        self.header_line = 0
        names = [str(number + 1) for number in range(self.width)]
        if rows and _is_header(first := list(map(as_text, rows[0][1]))):
            self.header_line = rows.pop(0)[0]
            names = first
        self.opening = Table(file.name, names, iter(rows), "line", is_file=True)
        self.has_gaps = any(not line for _, line in lines[rows[0][0] : rows[-1][0]]) if rows else False

    def split(self, line: str) -> list[str]:
        if self.tabs and "\t" in line:
            return [field for part in line.split("\t") if (field := part.strip(" "))]
        return words(line)


def _from_columns(file: File, column: str, choices: Choices) -> Iterator[Located]:
    layout = _ColumnFile(file)
    if not layout.opening.sample:
        return
    token_field, tag_field = find_columns(layout.opening, column, choices)
    starts = sentence_starts(layout.opening, (token_field, tag_field), layout.has_gaps)
    rows: list[tuple[str, str, int]] = []
    text = ""
    for number, line in enumerate(chain(file.lines(), [""]), 1):
        fields = layout.split(line) if line.strip() and not line.startswith("-DOCSTART-") else []
        if line[:1] == "#" and (_COMMENT.match(line) or not rows and len(fields) != layout.width):
            text = text_comment(line) or text
            continue
        extra = len(fields) - layout.width  # Between spaces, these are parts of a token like "26 000".
        if fields and (extra < 0 or extra and layout.tabs):
            raise UserError(f"{file.where(number)}: expected {layout.width} columns, received {line[:60]!r}.")
        if extra > 0:
            token = slice(token_field, token_field + extra + 1)
            fields[token] = [" ".join(fields[token])]
        is_token = bool(fields) and number != layout.header_line
        if (not is_token or starts(fields)) and rows:
            yield _located(rows, file.where, text)
            rows = []
            text = ""
        if is_token:
            rows.append((fields[token_field], fields[tag_field], number))


def _located(rows: list[tuple[str, str, int]], where: Callable[[int], str], text: str = "") -> Located:
    tokens, tags, lines = zip(*rows, strict=True)
    return Located(tagged_sentence(tokens, tags, text=text), where, lines)


def _from_table(table: Table, column: str, skipped: Skipped, choices: Choices) -> Iterator[Located]:
    tokens, tags = find_columns(table, column, choices)
    if all(isinstance(cells[tags], str) and len(items(cells[tags])) < 2 for _, cells in table.sample):
        yield from _from_token_rows(table, tokens, tags)
        return
    text = next((found for found in table.named(["text"]) if found != tokens), None)
    treebank = table.named(["head"]) + table.named(["misc"])
    for number, cells in table.rows:
        forms = items(cells[tokens])
        labels = items(cells[tags])
        if not forms or not any(labels) or is_untagged(labels, column):
            skipped.add("no tags" if forms else "no tokens", table.where(number))
        elif len(forms) != len(labels):
            raise UserError(f"{table.where(number)}: {len(forms)} tokens but {len(labels)} tags.")
        elif not all(labels):
            skipped.add("a token with no tag", table.where(number))
        elif not any(forms):
            skipped.add("no tokens", table.where(number))
        else:
            raw = "" if text is None else as_text(cells[text])
            if table.name.startswith("tfds:") and len(treebank) == 2:
                sentence = _from_tfds_treebank(forms, labels, cells[treebank[0]], cells[treebank[1]], raw)
            else:  # Some tokenisers keep runs of spaces as tokens.
                kept = [label for form, label in zip(forms, labels, strict=True) if form]
                sentence = tagged_sentence([form for form in forms if form], kept, text=raw)
            yield Located(sentence, table.where, [number] * len(sentence.tags))


def _from_token_rows(table: Table, token_column: int, tag_column: int) -> Iterator[Located]:
    """A token a row. An empty row starts a sentence, and so may another column."""
    has_gaps = any(below > above + 1 for (above, _), (below, _) in pairwise(table.sample))
    starts = sentence_starts(table, (token_column, tag_column), has_gaps)
    rows: list[tuple[str, str, int]] = []
    for number, cells in table.rows:
        if (starts(cells) or rows and number > rows[-1][2] + 1) and rows:
            yield _located(rows, table.where)
            rows = []
        if not cells[token_column] or not cells[tag_column]:
            raise UserError(f"{table.where(number)}: expected a token and its tag.")
        rows.append((as_text(cells[token_column]), as_text(cells[tag_column]), number))
    yield _located(rows, table.where)


def _from_tfds_treebank(
    forms: Sequence[str], tags: Sequence[str], heads: Sequence[str], notes: Sequence[str], text: str
) -> TaggedSentence:
    """TFDS keeps CoNLL-U's range lines and empty nodes, drops their numbers, and prints fields as Python."""
    spaces = ["'SpaceAfter': 'No'" not in note for note in notes]
    has_heads = any(head != "None" for head in heads)
    is_word = [head != "None" if has_heads else tag != "_" for head, tag in zip(heads, tags, strict=True)]
    rows = [row for row, word in enumerate(is_word) if word]
    tokens = [forms[row] for row in rows]
    multiwords = []
    for row, first in enumerate(accumulate(is_word)):
        if not is_word[row]:
            spellings = list(accumulate(tokens[first : first + 8]))
            if forms[row] in spellings[1:]:
                multiwords.append(Multiword(first, spellings.index(forms[row]) + 1, forms[row], spaces[row]))
    word_tags = [_as_conllu_field(tags[row]) for row in rows]
    # A contraction that its words do not spell is lost here, so only the text can show what was typed.
    is_whole = len(rows) + len(multiwords) == len(forms)
    word_spaces = [spaces[row] for row in rows] if is_whole and not all(spaces) else None
    return tagged_sentence(tokens, word_tags, word_spaces, text, multiwords)


def _as_conllu_field(tag: str) -> str:
    if tag.startswith("{'"):
        return "|".join(map("=".join, re.findall(r"'([^']+)': '([^']*)'", tag)))
    return "_" if tag == "None" else tag
