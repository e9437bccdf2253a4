"""Sentences with a tag for each token."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain

from recurra.apps.errors import UserError

from .conllu import Multiword, holds_conllu, is_untagged, read_conllu, treebank_sentence
from .header import fold
from .skipped import Skipped, at_least_one
from .sources import File, Source, describe, is_files, open_files
from .spacing import TaggedSentence, tagged_sentence, text_comment
from .table import Cell, Table, as_text
from .tables import TABLE_SUFFIXES, TableReader, is_json

_DEFAULT_COLUMN = "upos"
_TOKEN_NAMES = ("tokens", "words", "token", "word", "form")
_TAG_NAMES = ("tags", "tag", "labels", "label")
_TASK_NAMES = ("upos", "pos", "pos_tags", "ner", "ner_tags")
_SENTENCE_NAMES = ("sentence", "sentence_id", "sent_id", "sentence_#")
_COMMENT = re.compile(r"#\s*\w[\w. ]* = ")
_SLASHED = re.compile(r".+/[^/]+")


def read_tagged(
    source: Source, *, column: str = _DEFAULT_COLUMN, encoding: str = "utf-8", skipped: Skipped | None = None
) -> Iterator[TaggedSentence]:
    """Sentences from CoNLL-U, a token a line in columns, `word/TAG` lines, or a table of tokens and tags."""
    skipped = skipped or Skipped()
    reader = TableReader([*_TOKEN_NAMES, *_TAG_NAMES, *_TASK_NAMES, column], encoding, skipped)

    def sentences() -> Iterator[TaggedSentence]:
        if not is_files(source):
            for table in reader.tables(source):
                yield from _from_table(table, column, skipped)
            return
        for file in open_files(source, encoding):
            if holds_conllu(file):
                yield from read_conllu(file, column, skipped)
            elif _holds_table(file):
                for table in reader.in_file(file):
                    yield from _from_table(table, column, skipped)
            elif _holds_slashed(file):
                yield from _from_slashed(file)
            else:
                yield from _from_columns(file, column)

    return at_least_one(sentences(), describe(source), skipped)


def _holds_table(file: File) -> bool:
    if file.suffix in TABLE_SUFFIXES - {".tsv"} or is_json(file):
        return True
    cells = file.first_line().split("\t")
    if len(cells) == 2 and len(_words(cells[0])) == len(_words(cells[1])) > 1:
        return True  # a sentence, then its tags
    names = set(map(fold, cells))
    return bool(names & {*_TOKEN_NAMES} and names & {*_TAG_NAMES, *_TASK_NAMES})


def _words(line: str) -> list[str]:
    # Not str.split(): a no-break space belongs to its token.
    return [word for word in line.replace("\t", " ").split(" ") if word]


def _holds_slashed(file: File) -> bool:
    items = [item for line in file.peek(100) if not _COMMENT.match(line) for item in _words(line)]
    return sum(bool(_SLASHED.fullmatch(item)) for item in items) > 0.6 * len(items)


def _from_slashed(file: File) -> Iterator[TaggedSentence]:
    text = ""
    for number, line in enumerate(file.lines(), 1):
        if not line.strip() or _COMMENT.match(line):
            text = text_comment(line) or text
            continue
        items = _words(line.strip())
        tokens, _, tags = zip(*(item.rpartition("/") for item in items), strict=True)
        if not all(tokens) or not all(tags):
            item = next(item for item in items if not _SLASHED.fullmatch(item))
            raise UserError(f"{file.where(number)}: expected word/TAG, received {item[:60]!r}.")
        yield tagged_sentence(tokens, tags, text=text)


def _from_columns(file: File, column: str) -> Iterator[TaggedSentence]:
    sample = [line.strip() for line in file.peek() if line.strip() and not _COMMENT.match(line)]
    if not sample:
        return
    tabs = sum("\t" in line for line in sample) * 2 > len(sample)

    def split(line: str) -> list[str]:
        if tabs and "\t" in line:
            return [field for part in line.split("\t") if (field := part.strip(" "))]
        return _words(line)

    rows = [fields for fields in map(split, sample) if not fields[0].startswith("#")] or [split(sample[0])]
    width, count = Counter(map(len, rows)).most_common(1)[0]
    if width < 2 or count < 0.7 * len(rows):
        raise UserError(
            f"{file.name} does not look tagged. Expected CoNLL-U, a token and its tag on each line, "
            "word/TAG lines or JSON Lines."
        )
    token_field = int(width > 2 and sum(row[0].isdecimal() for row in rows) > 0.9 * len(rows))
    tag_field = _tag_field(file, column, width)
    tokens: list[str] = []
    tags: list[str] = []
    text = ""
    for number, line in enumerate(chain(file.lines(), [""]), 1):
        if not line.strip() or line.startswith("-DOCSTART-"):
            if tokens:
                yield tagged_sentence(tokens, tags, text=text)
                tokens, tags = [], []
            continue
        fields = split(line)
        if line[0] == "#" and (_COMMENT.match(line) or not tokens and len(fields) != width):
            text = text_comment(line) or text
            continue
        extra = len(fields) - width  # Between spaces, the extra fields are parts of a token like "26 000".
        if extra < 0 or extra and tabs:
            raise UserError(f"{file.where(number)}: expected {width} columns, received {line[:60]!r}.")
        tokens.append(" ".join(fields[token_field : token_field + extra + 1]))
        tags.append(fields[tag_field + extra])


def _tag_field(file: File, column: str, width: int) -> int:
    if column.isdecimal() and 2 <= int(column) <= width:
        return int(column) - 1
    if column == _DEFAULT_COLUMN or width == 2 and not column.isdecimal():
        return width - 1
    raise UserError(f"{file.name} has no column names. For --column, give a number from 2 to {width}.")


def _from_table(table: Table, column: str, skipped: Skipped) -> Iterator[TaggedSentence]:
    tokens = table.choose(
        "tokens",
        'the header "tokens"',
        table.named(["tokens", "words"]),
        table.named(_TOKEN_NAMES),
        table.named(["text", "sentence"]),
        [0] if len(table.names) == 2 else [],
    )
    if column != _DEFAULT_COLUMN:
        tags = table.column(column, "--column")
    else:
        named = map(table.named, [[column], _TAG_NAMES, _TASK_NAMES])
        tags = table.choose("tags", "--column", *named, table.content_columns(), taken=tokens)
    if all(isinstance(cells[tags], str) and " " not in cells[tags] for _, cells in table.sample):
        yield from _from_token_rows(table, tokens, tags)
        return
    text = next(iter(table.named(["text"])), None)
    treebank = table.named(["head"]) + table.named(["misc"])
    for number, cells in table.rows:
        words, labels = _items(cells[tokens]), _items(cells[tags])
        if not words or not any(labels) or is_untagged(labels, column):
            skipped.add("no tags" if words else "no tokens", table.where(number))
        elif len(words) != len(labels):
            raise UserError(f"{table.where(number)}: {len(words)} tokens but {len(labels)} tags.")
        elif not all(labels):
            skipped.add("a token with no tag", table.where(number))
        elif not any(words):
            skipped.add("no tokens", table.where(number))
        else:
            raw = "" if text is None else as_text(cells[text])
            if table.name.startswith("tfds:") and len(treebank) == 2:
                yield _from_tfds_treebank(words, labels, cells[treebank[0]], cells[treebank[1]], raw)
            else:  # Some tokenisers keep runs of spaces as tokens.
                kept = [label for word, label in zip(words, labels, strict=True) if word]
                yield tagged_sentence([word for word in words if word], kept, text=raw)


def _items(cell: Cell) -> Sequence[str]:
    if not isinstance(cell, str):
        return cell
    if re.fullmatch(r"\[['\"\d].*['\"\d]\]", cell, re.DOTALL):  # a list, as pandas writes one to a CSV
        quoted = re.findall(r"""'((?:\\.|[^'\\])*)'|"((?:\\.|[^"\\])*)"|(\d+)""", cell)
        return [re.sub(r"""\\(['"\\])""", r"\1", "".join(groups)) for groups in quoted]
    return _words(cell)


def _from_token_rows(table: Table, token_column: int, tag_column: int) -> Iterator[TaggedSentence]:
    """A token a row. An empty row, or a new value in the sentence column, starts a sentence."""
    id_column = next(iter(table.named(_SENTENCE_NAMES)), None)
    tokens: list[str] = []
    tags: list[str] = []
    last_number, last_id = 0, ""
    for number, cells in table.rows:
        sentence_id = last_id if id_column is None else as_text(cells[id_column]) or last_id
        if tokens and (number > last_number + 1 or sentence_id != last_id):
            yield tagged_sentence(tokens, tags)
            tokens, tags = [], []
        if not cells[token_column] or not cells[tag_column]:
            raise UserError(f"{table.where(number)}: expected a token and its tag.")
        last_number, last_id = number, sentence_id
        tokens.append(as_text(cells[token_column]))
        tags.append(as_text(cells[tag_column]))
    yield tagged_sentence(tokens, tags)


def _from_tfds_treebank(
    forms: Sequence[str], tags: Sequence[str], heads: Sequence[str], notes: Sequence[str], text: str
) -> TaggedSentence:
    """TFDS keeps CoNLL-U's range lines and empty nodes, drops their numbers, and prints fields as Python."""
    spaces = ["'SpaceAfter': 'No'" not in note for note in notes]
    has_heads = any(head != "None" for head in heads)
    is_word = [head != "None" if has_heads else tag != "_" for head, tag in zip(heads, tags, strict=True)]
    rows = [row for row, word in enumerate(is_word) if word]
    words = [forms[row] for row in rows]
    multiwords = []
    for row, first in enumerate(accumulate(is_word)):
        if not is_word[row]:
            spellings = list(accumulate(words[first : first + 8]))
            if forms[row] in spellings[1:]:
                multiwords.append(Multiword(first, spellings.index(forms[row]) + 1, forms[row], spaces[row]))
    word_tags = [_as_conllu_field(tags[row]) for row in rows]
    return treebank_sentence(words, word_tags, [spaces[row] for row in rows], multiwords, text)


def _as_conllu_field(tag: str) -> str:
    if tag.startswith("{'"):
        return "|".join(map("=".join, re.findall(r"'([^']+)': '([^']*)'", tag)))
    return "_" if tag == "None" else tag
