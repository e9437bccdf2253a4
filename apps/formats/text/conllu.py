"""CoNLL-U: reading it, changing its tags, and writing it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from recurra.apps.errors import UserError
from recurra.apps.formats.skipped import Skipped
from recurra.apps.formats.sources import File, Source, bare, is_files, keep_for_next_reader, open_files
from recurra.apps.formats.tables.opening import BINARY_SUFFIXES
from recurra.apps.formats.text.spacing import Located, Multiword, tagged_sentence, text_comment
from recurra.apps.formats.text.tag_schemes import marks_spans

# CONJ is the first edition's name for CCONJ.
UNIVERSAL_TAGS = {
    *("ADJ", "ADP", "ADV", "AUX", "CCONJ", "CONJ", "DET", "INTJ", "NOUN", "NUM", "PART", "PRON", "PROPN"),
    *("PUNCT", "SCONJ", "SYM", "VERB", "X"),
}
TAG_FIELDS = {"upos": 3, "xpos": 4, "feats": 5}
_MISC = 9
_ID = re.compile(r"[0-9]{1,9}([-.][0-9]{1,9})?")
_NO_SPACE = re.compile(r"(?:^|[\t|])SpaceAfter=No(?:\s*$|\|)")
FIELD_COUNT = 10


class Block(NamedTuple):
    """A sentence with its comments and the blank line after it."""

    start: int
    lines: list[str]  # exactly as in the file
    word_lines: list[int]  # indices into `lines`
    words: list[list[str]]  # the ten fields of each
    multiwords: list[Multiword]

    @property
    def forms(self) -> list[str]:
        return [word[1] for word in self.words]

    def retagged(self, tags: Sequence[str], place: str) -> str:
        """The lines with `tags` in the `place` that `place_for` gave, and no other change."""
        lines = list(self.lines)
        for index, tag in zip(self.word_lines, tags, strict=True):
            content = lines[index].rstrip(" \t\r\n")
            fields = content.split("\t")
            if place in TAG_FIELDS:
                fields[TAG_FIELDS[place]] = tag
            else:
                kept = [
                    item for item in fields[_MISC].split("|") if item != "_" and not item.startswith(place)
                ]
                fields[_MISC] = "|".join([*kept, place + tag.replace("|", "/")])
            lines[index] = "\t".join(fields) + lines[index][len(content) :]
        return "".join(lines)


def place_for(tags: Iterable[str], field: str | None) -> str:
    """Where a model's tags belong: the `field` that it learnt them from, UPOS, or a key of MISC."""
    tags = set(tags)
    if field in TAG_FIELDS:
        return field
    if tags <= UNIVERSAL_TAGS | {"_"}:
        return "upos"
    return "NER=" if marks_spans(dict.fromkeys(tags, 1)) else "Tag="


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
    return len(fields) == FIELD_COUNT and bool(_ID.fullmatch(fields[0])) and ("\t" in first or "_" in fields)


def read_conllu(file: File, column: str, skipped: Skipped) -> Iterator[Located]:
    field = _tag_field(column)
    # A word with no SpaceAfter=No has a space after it only in a file that uses the mark.
    marks_spaces = any(map(_NO_SPACE.search, file.peek()))
    for block in _blocks(file):
        if not block.words:
            continue
        tags = [word[field] for word in block.words]
        if is_untagged(tags, column):
            skipped.add(f"no {column} tags", file.where(block.start))
            continue
        text = max((text_comment(bare(line)) for line in block.lines[: block.word_lines[0]]), default="")
        spaces = [not _NO_SPACE.search(word[_MISC]) for word in block.words]
        is_marked = not all(spaces) or not all(multiword.space_after for multiword in block.multiwords)
        marks_spaces = marks_spaces or is_marked
        recorded = spaces if is_marked or (marks_spaces and not text) else None
        sentence = tagged_sentence(block.forms, tags, recorded, text, block.multiwords)
        yield Located(sentence, file.where, [block.start + index for index in block.word_lines])


def is_untagged(tags: Sequence[str], column: str) -> bool:
    return column.lower() != "feats" and all(tag == "_" for tag in tags)


def conllu_blocks(source: Source, encoding: str = "utf-8") -> Iterator[Block]:
    """All of a source's lines, a sentence at a time, tagged or not."""
    return (block for file in open_files(source, encoding) for block in _blocks(file))


def format_conllu(
    text: str, spans: Sequence[tuple[int, int]], tags: Sequence[str], column: str, sentence_id: int | str
) -> str:
    """One sentence with its closing blank line, or "" if it has no tokens, which CoNLL-U cannot express.

    Tags from a column that CoNLL-U lacks go under XPOS.
    """
    if len(spans) == 0:
        return ""
    field = TAG_FIELDS.get(column.lower(), TAG_FIELDS["xpos"])
    lines = [f"# sent_id = {sentence_id}", f"# text = {' '.join(text.split())}"]
    for number, ((start, end), tag) in enumerate(zip(spans, tags, strict=True), 1):
        fields = [str(number), " ".join(text[start:end].split()) or "_", *"________"]
        fields[field] = tag
        if number < len(spans) and not text[end : end + 1].isspace():
            fields[_MISC] = "SpaceAfter=No"
        lines.append("\t".join(fields))
    return "\n".join(lines) + "\n\n"


def _tag_field(column: str) -> int:
    if column.lower() not in TAG_FIELDS:
        raise UserError(f"For CoNLL-U, --column is one of {', '.join(TAG_FIELDS)}; received {column!r}.")
    return TAG_FIELDS[column.lower()]


def _blocks(file: File) -> Iterator[Block]:
    block = Block(1, [], [], [], [])
    for number, raw in enumerate(file.raw_lines(), 1):
        line = raw.lstrip("\ufeff").strip(" \t\r\n")
        if line and line[0] != "#":
            fields = line.split("\t")
            if len(fields) != FIELD_COUNT or raw[0] == "\t" or not fields[1] or not _ID.fullmatch(fields[0]):
                raise UserError(
                    f"{file.where(number)}: expected CoNLL-U (a word's number, the word and eight more "
                    f"fields, with tabs between), received {line[:60]!r}."
                )
            if "-" in fields[0]:
                first, last = map(int, fields[0].split("-"))
                space_after = not _NO_SPACE.search(fields[_MISC])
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
            block = Block(number + 1, [], [], [], [])
    if block.lines:
        yield block
