"""Tagged tokens, and the raw sentence that they came from."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

# Han, kana, and the full-width punctuation that goes with them.
_UNSPACED = re.compile(
    "[\u2e80-\u2fdf\u3001-\u30ff\u31f0-\u31ff\u3400-\u9fff\uf900-\ufaff\uff01-\uff9f\U00020000-\U000323af]"
)


class TaggedSentence(NamedTuple):
    tokens: list[str]
    tags: list[str]
    text: str
    spans: list[tuple[int, int]]  # text[start:end] is the token; French "de" and "le" share the span of "du"


class GuessedSentence(TaggedSentence):
    """One whose data does not show how it was typed, so that its `text` is a guess."""

    __slots__ = ()


class Located(NamedTuple):
    """A sentence, and each token's line or row."""

    sentence: TaggedSentence
    where: Callable[[int], str]
    lines: Sequence[int]

    def place_of(self, token: int) -> str:
        return self.where(self.lines[token])


class Multiword(NamedTuple):
    """A token of the text that stands for `size` words, from the one at index `first`."""

    first: int
    size: int
    surface: str
    space_after: bool


class _Written(NamedTuple):
    """A stretch of the text, and how many tokens share it."""

    form: str
    tokens: int
    space_after: bool
    is_joined: bool = False  # to the next, inside a multiword token


def text_comment(line: str) -> str:
    """The raw sentence in a `# text = ...` line, or "" for any other line."""
    match = re.match(r"#\s*text\s*=\s*(.*)", line)
    return match[1] if match else ""


def tagged_sentence(
    tokens: Sequence[str],
    tags: Sequence[str],
    spaces: Sequence[bool] | None = None,
    text: str = "",
    multiwords: Sequence[Multiword] = (),
) -> TaggedSentence:
    """Joins tokens as `spaces` (one flag after each) says, or else as `text` does, or else by a guess."""
    tokens = [unicodedata.normalize("NFC", token) for token in tokens]
    written = _as_written(tokens, spaces or [True] * len(tokens), multiwords)
    forms = [part.form for part in written]
    if spaces:
        known: list[bool] | None = [part.space_after for part in written]
    else:
        known = _spaces_in(unicodedata.normalize("NFC", text), forms)
    parts = []
    spans = []
    start = 0
    for part, space in zip(written, known or _spaces_by_script(forms), strict=True):
        space = space and not part.is_joined
        parts.append(part.form + " " * space)
        spans += [(start, start + len(part.form))] * part.tokens
        start += len(parts[-1])
    kind = TaggedSentence if known else GuessedSentence
    return kind(tokens, list(tags), "".join(parts)[: spans[-1][1]], spans)


def _as_written(tokens: list[str], spaces: Sequence[bool], multiwords: Sequence[Multiword]) -> list[_Written]:
    """Words that spell their multiword token ("do", "n't") touch. Others ("de", "le") give way to it ("du")."""
    starting = {multiword.first: multiword for multiword in multiwords if multiword.size}
    written = []
    place = 0
    while place < len(tokens):
        _, size, surface, space = starting.get(place) or (place, 1, tokens[place], spaces[place])
        parts = tokens[place : place + size]
        surface = unicodedata.normalize("NFC", surface)
        if "".join(parts) == surface:
            written += [_Written(part, 1, False, is_joined=True) for part in parts[:-1]]
            written.append(_Written(parts[-1], 1, space))
        else:
            written.append(_Written(surface, len(parts), space))
        place += size
    return written


def _spaces_in(text: str, tokens: list[str]) -> list[bool] | None:
    """Whether a space follows each token in `text`, or None if they do not spell it."""
    spaces = []
    position = 0
    for token in tokens:
        if not text.startswith(token, position):
            return None
        position += len(token)
        spaces.append(text[position : position + 1].isspace())
        while text[position : position + 1].isspace():
            position += 1
    return spaces


def _spaces_by_script(tokens: list[str]) -> list[bool]:
    if not _UNSPACED.search("".join(tokens)):
        return [True] * len(tokens)
    return [not _touch(left[-1], right[0]) for left, right in pairwise(tokens)] + [True]


def _touch(left: str, right: str) -> bool:
    return bool(_UNSPACED.search(left + right)) and all(
        _UNSPACED.match(character) or unicodedata.category(character).startswith("P")
        for character in (left, right)
    )
