"""A vocabulary and embedding table to start from, extended to cover the user's texts."""

import dataclasses
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from recurra.apps.errors import UserError
from recurra.apps.format_version import FORMAT_VERSION
from recurra.apps.text.hub import ModelFiles
from recurra.apps.text.huggingface import read_model
from recurra.apps.text.learning import count_words, learn_pieces, sample, shared_pieces
from recurra.apps.text.splitting import Splitter
from recurra.apps.text.subwords import BYTE_PIECES, SPECIAL_PIECES, Subwords
from recurra.apps.text.vectors import read_vectors

_MOST_ADDED_PIECES = 8000
_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*(?<!\.txt)(?<!\.vec)(?<!\.bin)(?<!\.gz)")
RESERVED = re.compile(r" ?(\[\w+\]|</?\w+>)")


@dataclasses.dataclass(frozen=True)
class Pretrained:
    subwords: Subwords
    table: np.ndarray  # [len(subwords), width] float32, centred, with unit variance
    known: np.ndarray  # [len(subwords)] bool: which rows came from the model; the others are random

    def vectors_for(self, other: Subwords) -> np.ndarray:
        """A table for another vocabulary: for each piece, the mean of the pieces here that spell it."""
        table = _random_rows(len(other), self.table.shape[1], seed=1)
        ids = [i for i, p in enumerate(other.pieces) if p not in SPECIAL_PIECES and p not in BYTE_PIECES]
        # A digit stands in for the start of the word that a piece may continue.
        found, rows = self.subwords.splitter(["0" + other.pieces[i] for i in ids])
        words = [word.decode() for word in found.numpy()]
        for first in np.unique(rows, return_index=True)[1]:
            words[first] = words[first].removeprefix(" 0")
        spellings = self.subwords.spell(words)
        owners = np.repeat(np.array(ids)[rows], [len(spelling) for spelling in spellings])
        spelt, starts, counts = np.unique(owners, return_index=True, return_counts=True)
        table[spelt] = np.add.reduceat(self.table[np.concatenate(spellings)], starts) / counts[:, None]
        return table


def load_pretrained(
    name_or_path: str | os.PathLike[str],
    texts: Iterable[str],
    format: int = FORMAT_VERSION,
    option: str = "--pretrained",
) -> Pretrained:
    """Reads a Hugging Face model (hub name or folder) or a text file of word vectors.

    Pieces are learnt from `texts` for the words that the vocabulary cannot spell. Nothing is added for a
    word that only one text has, except in `format` 1.
    """
    name = os.path.expanduser(name_or_path)  # noqa: PTH111 (Path.expanduser raises on "~name")
    path = Path(name)
    if not path.exists() and not _HUB_NAME.fullmatch(name):
        raise UserError(f"{option} {name}: no such file or folder.")
    if path.suffix == ".safetensors":
        raise UserError(f"{option} {name}: name the model's folder, which holds its vocabulary too.")
    texts = sample(texts)
    if path.exists() and not path.is_dir():
        words = [word[1:] for word in count_words(texts, Splitter(lowercase=False, isolate="punctuation"))]
        if format > 1:
            in_texts = Counter(word for text in texts for word in set(re.findall(r"\w+|\S", text.lower())))
            words = [word for word in words if in_texts[word.lower()] > 1]
        pieces, vectors, splitter = read_vectors(path, {*words, *map(str.lower, words)})
    else:
        pieces, vectors, splitter = read_model(ModelFiles(name, option), set().union(*texts), format)

    vectors -= vectors.mean(0, dtype=np.float64)
    vectors /= vectors.std() or 1
    # Taking over a model's own reserved rows leaves every other piece with the model's id.
    special = len(SPECIAL_PIECES)
    if all(map(RESERVED.fullmatch, pieces[:special])):
        pieces = pieces[special:]
        vectors = vectors[special:]
    pieces = [*SPECIAL_PIECES, *pieces]
    missing = _missing_pieces(pieces, splitter, count_words(texts, splitter))
    subwords = Subwords(pieces + (shared_pieces(missing, texts) if format > 1 else missing), splitter)

    known = np.zeros(len(subwords), bool)
    known[special : len(pieces)] = True
    table = np.empty((len(subwords), vectors.shape[1]), np.float32)
    table[known] = vectors
    table[~known] = _random_rows(len(subwords) - len(vectors), vectors.shape[1], seed=0)
    return Pretrained(subwords, table, known)


def _missing_pieces(pieces: list[str], splitter: Splitter, counts: Mapping[str, int]) -> list[str]:
    """Pieces for what `pieces` cannot spell. Words that they can spell keep their spelling."""
    subwords = Subwords(pieces, splitter)

    def unspelt(words: list[str]) -> list[str]:
        return [w for w, ids in zip(words, subwords.spell(words), strict=True) if ids.max() >= len(pieces)]

    missing = {word: counts[word] for word in unspelt(list(counts))}
    # Room for each character, alone and starting a word, and for as many merges as the text can teach.
    size = 3 * len(set().union(*missing)) + sum(len(word) * count for word, count in missing.items()) // 50
    return unspelt(learn_pieces(missing, min(size, _MOST_ADDED_PIECES)))


def _random_rows(count: int, width: int, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal((count, width), np.float32)
