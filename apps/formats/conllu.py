"""CoNLL-U: reading it, changing its tags, and writing it."""

import codecs
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from recurra.apps.errors import UserError

from .skipped import Skipped
from .sources import File, Source, bare, is_files, keep_for_next_reader, open_files
from .spacing import TaggedSentence, tagged_sentence, text_comment
from .tables import BINARY_SUFFIXES

_TAG_FIELDS = {"upos": 3, "xpos": 4, "feats": 5}
_ID = re.compile(r"[0-9]{1,9}([-.][0-9]{1,9})?")
_BATCH_SENTENCES = 4096


class Multiword(NamedTuple):
    """A token of the text that stands for `size` words, from the one at index `first`."""

    first: int
    size: int
    surface: str
    space_after: bool


class _Block(NamedTuple):
    """A sentence with its comments and the blank line after it."""

    start: int
    lines: list[str]  # exactly as in the file
    word_lines: list[int]  # indices into `lines`
    words: list[list[str]]  # the ten fields of each
    multiwords: list[Multiword]


def is_conllu(source: Source, encoding: str = "utf-8") -> bool:
    """Whether a source holds CoNLL-U. Standard input can still be read in full afterwards."""
    if not is_files(source):
        return False
    file = next(open_files(source, encoding))
    keep_for_next_reader(file)
    return holds_conllu(file)


def holds_conllu(file: File) -> bool:
    if file.suffix == ".conllu" or file.suffix in BINARY_SUFFIXES:
        return file.suffix == ".conllu"
    first = next((line for line in file.peek() if line.strip() and not line.startswith("#")), "")
    # With spaces for tabs it is still meant as CoNLL-U, and the reader will say what is wrong.
    fields = first.rstrip().split("\t" if "\t" in first else None)
    return len(fields) == 10 and bool(_ID.fullmatch(fields[0])) and ("\t" in first or "_" in fields)


def read_conllu(file: File, column: str, skipped: Skipped) -> Iterator[TaggedSentence]:
    field = _tag_field(column)
    for block in _blocks(file):
        if not block.words:
            continue
        tags = [word[field] for word in block.words]
        if is_untagged(tags, column):
            skipped.add(f"no {column} tags", file.where(block.start))
            continue
        text = max((text_comment(bare(line)) for line in block.lines[: block.word_lines[0]]), default="")
        spaces = ["SpaceAfter=No" not in word[9] for word in block.words]
        yield treebank_sentence([word[1] for word in block.words], tags, spaces, block.multiwords, text)


def is_untagged(tags: Sequence[str], column: str) -> bool:
    return column.lower() != "feats" and all(tag == "_" for tag in tags)


def treebank_sentence(
    words: list[str], tags: list[str], spaces: list[bool], multiwords: list[Multiword], text: str
) -> TaggedSentence:
    """Words that spell their multiword token ("do", "n't") touch; others ("de", "le" for "du") do not.

    Run together, the second kind would teach a segmenter to split "dele", which no text holds.
    """
    for first, size, surface, space_after in multiwords:
        if parts := words[first : first + size]:
            inner = ["".join(parts) != surface] * (len(parts) - 1)
            spaces[first : first + size] = [*inner, space_after]
    return tagged_sentence(words, tags, None if all(spaces) else spaces, text)


def conllu_words(source: Source, encoding: str = "utf-8") -> Iterator[list[str]]:
    """Each sentence's words, tagged or not."""
    blocks = (block for file in open_files(source, encoding) for block in _blocks(file))
    return ([word[1] for word in block.words] for block in blocks if block.words)


def retag_conllu(
    source: Source,
    tagger: Callable[[list[list[str]]], list[list[str]]],
    column: str = "upos",
    encoding: str = "utf-8",
) -> Iterator[bytes]:
    """The file, a batch of sentences at a time, with `tagger`'s tags in one column and no other change."""
    field = _tag_field(column)
    for file in open_files(source, encoding):
        blocks = _blocks(file)
        encoder = None
        while batch := list(islice(blocks, _BATCH_SENTENCES)):
            sentences = [block for block in batch if block.words]
            tagged = tagger([[word[1] for word in block.words] for block in sentences]) if sentences else []
            for block, tags in zip(sentences, tagged, strict=True):
                for index, tag in zip(block.word_lines, tags, strict=True):
                    fields = block.lines[index].split("\t")
                    fields[field] = tag
                    block.lines[index] = "\t".join(fields)
            encoder = encoder or codecs.getincrementalencoder(encoding)()
            try:
                yield encoder.encode("".join(line for block in batch for line in block.lines))
            except UnicodeEncodeError:
                raise UserError(f"The model's tags cannot be written in {encoding}.") from None


def format_conllu(
    text: str, spans: Sequence[tuple[int, int]], tags: Sequence[str], column: str, sentence_id: int | str
) -> str:
    """One sentence with its closing blank line, or "" if it has no tokens, which CoNLL-U cannot express.

    Tags from a column that CoNLL-U lacks go under XPOS.
    """
    if len(spans) == 0:
        return ""
    field = _TAG_FIELDS.get(column.lower(), _TAG_FIELDS["xpos"])
    lines = [f"# sent_id = {sentence_id}", f"# text = {' '.join(text.split())}"]
    for number, ((start, end), tag) in enumerate(zip(spans, tags, strict=True), 1):
        fields = [str(number), " ".join(text[start:end].split()) or "_", *"________"]
        fields[field] = tag
        if number < len(spans) and not text[end : end + 1].isspace():
            fields[9] = "SpaceAfter=No"
        lines.append("\t".join(fields))
    return "\n".join(lines) + "\n\n"


def _tag_field(column: str) -> int:
    if column.lower() not in _TAG_FIELDS:
        raise UserError(f"For CoNLL-U, --column is one of {', '.join(_TAG_FIELDS)}; received {column!r}.")
    return _TAG_FIELDS[column.lower()]


def _blocks(file: File) -> Iterator[_Block]:
    block = _Block(1, [], [], [], [])
    for number, raw in enumerate(file.raw_lines(), 1):
        line = raw.lstrip("\ufeff").strip(" \t\r\n")
        if line and line[0] != "#":
            fields = line.split("\t")
            if len(fields) != 10 or raw[0] == "\t" or not fields[1] or not _ID.fullmatch(fields[0]):
                raise UserError(
                    f"{file.where(number)}: expected CoNLL-U (a word's number, the word and eight more "
                    f"fields, with tabs between), received {line[:60]!r}."
                )
            if "-" in fields[0]:
                first, last = map(int, fields[0].split("-"))
                space_after = "SpaceAfter=No" not in fields[9]
                block.multiwords.append(
                    Multiword(len(block.words), max(0, last - first + 1), fields[1], space_after)
                )
            elif "." not in fields[0]:
                if fields[0] == "1" and block.words:
                    raise UserError(f"{file.where(number)}: a sentence starts with no blank line before it.")
                block.word_lines.append(len(block.lines))
                block.words.append(fields)
        block.lines.append(raw)
        if not line:
            yield block
            block = _Block(number + 1, [], [], [], [])
    if block.lines:
        yield block
