"""Tagged tokens, and the raw sentence that they came from."""

import re
import unicodedata
from collections.abc import Sequence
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
    spans: list[tuple[int, int]]  # text[start:end] is the token


def text_comment(line: str) -> str:
    """The raw sentence in a `# text = ...` line, or "" for any other line."""
    match = re.match(r"#\s*text\s*=\s*(.*)", line)
    return match[1] if match else ""


def tagged_sentence(
    tokens: Sequence[str], tags: Sequence[str], spaces: Sequence[bool] | None = None, text: str = ""
) -> TaggedSentence:
    """Joins tokens as `spaces` (one flag after each) says, or else as `text` does, or else by script."""
    tokens = [unicodedata.normalize("NFC", token) for token in tokens]
    spaces = spaces or _spaces_in(unicodedata.normalize("NFC", text), tokens) or _spaces_by_script(tokens)
    parts, spans, start = [], [], 0
    for token, space in zip(tokens, spaces, strict=True):
        parts.append(token + " " if space else token)
        spans.append((start, start + len(token)))
        start += len(token) + space
    return TaggedSentence(tokens, list(tags), "".join(parts)[: spans[-1][1]], spans)


def _spaces_in(text: str, tokens: list[str]) -> list[bool] | None:
    """Whether a space follows each token in `text`, or None if they do not spell it."""
    spaces, position = [], 0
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
