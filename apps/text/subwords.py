"""A subword vocabulary that encodes and decodes in the graph."""

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
import tensorflow as tf

from recurra.apps.text.learning import batches, count_words, learn_pieces, sample, shared_pieces
from recurra.apps.text.matching import LONGEST_PIECE, Matcher
from recurra.apps.text.normalise import Normalised, normalise
from recurra.apps.text.splitting import Splitter, count_rows

PADDING, START, END = range(3)
SPECIAL_PIECES = ("<pad>", "<start>", "<end>")
BYTE_PIECES = {f"<0x{byte:X}>": bytes([byte]) for byte in (*range(0x80, 0xC0), *range(0xC2, 0xF5))}
FALLBACK_PIECES = (*map(chr, range(0x20, 0x7F)), *BYTE_PIECES)  # these spell any normalised text
_TEXTS_AT_ONCE = 50_000


class Subwords(tf.Module):
    """Text to ids by greedy longest match, and back. No text is unknown: bytes spell what pieces cannot.

    A piece that starts a word starts with a space. An export must track this object, for its table.

    >>> subwords = Subwords.learn(["the cat sat", "the cats"], 1000, lowercase=False)
    >>> ids, lengths = subwords.encode(tf.constant(["the cats sat"]))
    >>> subwords.decode(pad(ids, lengths))
    """

    PADDING = PADDING
    START = START
    END = END

    def __init__(self, pieces: Sequence[str], splitter: Splitter) -> None:
        """`pieces` starts with `SPECIAL_PIECES`. Any of `FALLBACK_PIECES` that it lacks are appended."""
        super().__init__()
        given = set(pieces)
        pieces = [*pieces, *(piece for piece in FALLBACK_PIECES if piece not in given)]
        spellings = [b""] * len(SPECIAL_PIECES)
        spellings += [BYTE_PIECES.get(piece) or piece.encode() for piece in pieces[len(SPECIAL_PIECES) :]]
        # Arrays, because a module would wrap a list and walk through it on every save.
        self._pieces = np.array(pieces, object)
        self._spellings = np.array(spellings, object)
        self.splitter = splitter
        self._match = Matcher({s: i for i, s in enumerate(spellings) if 0 < len(s) <= LONGEST_PIECE})

    @classmethod
    def learn(cls, texts: Iterable[str], size: int, *, lowercase: bool, keep_rare: bool = False) -> Self:
        """A vocabulary of at most `size` pieces. The same texts always give the same one.

        It has no piece that only one text has, unless `keep_rare`.
        """
        fixed = [*SPECIAL_PIECES, *FALLBACK_PIECES]
        if size < len(fixed):
            raise ValueError(f"Expected a vocabulary size of at least {len(fixed)}, received {size}.")
        splitter = Splitter(lowercase)
        texts = sample(texts)
        pieces = learn_pieces(count_words(texts, splitter), size - len(fixed))
        return cls(fixed + (pieces if keep_rare else shared_pieces(pieces, texts)), splitter)

    def __len__(self) -> int:
        return len(self._pieces)

    @property
    def pieces(self) -> np.ndarray:
        """The `str` for each id."""
        return self._pieces

    def encode(self, text: tf.Tensor | Normalised) -> tuple[tf.Tensor, tf.Tensor]:
        """The ids of [N] texts, flat, and how many each text has. Both are int32."""
        text = normalise(text)
        words, rows = self.splitter(text)
        ids, word = self._match(words)
        return ids, count_rows(tf.gather(rows, word), text.text)

    def decode(self, ids: tf.Tensor) -> tf.Tensor:
        """[N, T] ids as [N] normalised texts. Padding, `START` and `END` spell nothing."""
        return normalise(tf.strings.reduce_join(tf.gather(tf.constant(self._spellings), ids), 1)).text

    def encode_all(self, texts: Iterable[str]) -> list[np.ndarray]:
        """Each text's ids, as `encode` gives them."""
        encoded: list[np.ndarray] = []
        texts = iter(texts)
        while block := list(itertools.islice(texts, _TEXTS_AT_ONCE)):
            encoded += self._encode_block(block)
        return encoded

    def _encode_block(self, texts: list[str]) -> list[np.ndarray]:
        # No piece crosses whitespace, so each distinct chunk between spaces goes through the graph once.
        numbers: defaultdict[str, int] = defaultdict(itertools.count().__next__)
        chunked = [np.fromiter(map(numbers.__getitem__, text.split()), np.int32) for text in texts]
        ids, lengths = map(np.concatenate, zip(*map(self.encode, batches(numbers)), strict=True))
        chunks = np.concatenate(chunked)
        sizes = lengths[chunks]
        bounds = np.concatenate([[0], np.cumsum(sizes)])
        shift = np.repeat(np.cumsum(lengths)[chunks] - bounds[1:], sizes)
        flat = ids[shift + np.arange(len(shift))]
        ends = bounds[np.cumsum([0, *map(len, chunked)])].tolist()
        return [flat[start:end] for start, end in itertools.pairwise(ends)]

    def spell(self, words: Sequence[str]) -> list[np.ndarray]:
        """The ids of each word exactly as written: one without a leading space continues another."""
        ids, word = self._match(tf.constant(list(words), tf.string))
        return np.split(ids.numpy(), np.cumsum(np.bincount(word, minlength=len(words))))[:-1]

    def splits(self) -> np.ndarray:
        """[len, 2] int32: two pieces that spell each piece, or -1 twice. For subword dropout on ids.

        Of several ways, it takes the pair that was learnt first.
        """
        ids = {piece: i for i, piece in enumerate(self._pieces) if i > END and piece not in BYTE_PIECES}
        table = np.full((len(self), 2), -1, np.int32)
        for piece, i in ids.items():
            halves = ((piece[:cut], piece[cut:]) for cut in range(1, len(piece)))
            if pairs := [(ids[left], ids[right]) for left, right in halves if left in ids and right in ids]:
                table[i] = min(pairs, key=max)
        return table

    def to_config(self) -> dict[str, Any]:
        rules = dataclasses.asdict(self.splitter)
        if not self.splitter.compatibility:
            # Format 1 has no such key, and its checkpoints hold the config's digest.
            del rules["compatibility"]
        return {"pieces": self._pieces.tolist(), **rules}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        rules = {name: value for name, value in config.items() if name != "pieces"}
        return cls(config["pieces"], Splitter(**rules))
