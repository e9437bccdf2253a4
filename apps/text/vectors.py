"""Word vectors in the text format of GloVe, word2vec and fastText."""

import re
import unicodedata
from collections.abc import Container
from pathlib import Path

import numpy as np

from recurra.apps.errors import UserError
from recurra.apps.formats.sources import File
from recurra.apps.text.splitting import Splitter

FREQUENT_WORDS = 30_000  # these files list the most frequent words first
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff]")  # Thai, Khmer, Han...
_SEPARATOR = re.compile("[ \t]")  # a word may hold other kinds of space


def read_vectors(path: Path, wanted: Container[str]) -> tuple[list[str], np.ndarray, Splitter]:
    """The file's frequent and `wanted` words as pieces, their vectors, and the rules that suit them."""
    if ".bin" in path.suffixes:
        raise UserError(f"--pretrained {path} is a binary file. Use the text version (.vec or .txt).")
    file = File(path, "utf-8", advice="Save it as UTF-8.")
    vectors: dict[str, np.ndarray] = {}
    width = 0
    for number, line in enumerate(file.lines(), 1):
        if not line.strip() or (not width and re.fullmatch(r"\d+\s+\d+\s*", line)):  # the header
            continue
        word = _SEPARATOR.split(line, maxsplit=1)[0]
        numbers = line[len(word) :]
        word = unicodedata.normalize("NFC", word)
        if word in vectors or (len(vectors) >= FREQUENT_WORDS and word not in wanted):
            continue
        fields = numbers.split()
        width = width or len(fields)
        if len(fields) > width > 0 and _parse(fields[:-width]) is None:
            continue  # GloVe has a few words with spaces in them
        if not 0 < len(fields) == width or (vector := _parse(fields)) is None:
            expected = f"{width} numbers" if vectors else "its vector's numbers"
            raise UserError(f"{file.where(number)}: expected a word and then {expected}.")
        vectors[word] = vector
    if not vectors:
        raise UserError(f"--pretrained {path} holds no word vectors.")

    cased = sum(word != word.lower() for word in vectors) > len(vectors) / 100
    pieces = {" " + word: vector for word, vector in vectors.items()}
    pieces |= {word: vector for word, vector in vectors.items() if _UNSPACED.match(word)}
    return list(pieces), np.stack(list(pieces.values())), Splitter(not cased, isolate="punctuation")


def _parse(fields: list[str]) -> np.ndarray | None:
    try:
        vector = np.array(fields, np.float32)
    except ValueError:
        return None
    return vector if np.isfinite(vector).all() else None
