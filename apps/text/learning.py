"""Choosing a vocabulary's pieces from a sample of texts."""

import io
import random
import unicodedata
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate

import sentencepiece
import tensorflow as tf

from recurra.apps.text.splitting import Splitter

WORD_START = "\u2581"  # how SentencePiece writes a space
_SAMPLE_CHARACTERS = 40_000_000
_LEARNING_CHARACTERS = 1_000_000  # of distinct words
_LONGEST_WORD = 256
_BATCH_BYTES = 200_000
_LEAST_SAMPLE_TEXTS = 100


def count_words(texts: Iterable[str], splitter: Splitter) -> Counter[str]:
    """How often each word occurs in `texts`, or in a seeded sample of them when they are very many."""
    chunks: Counter[str] = Counter()
    for text in sample(texts):
        chunks.update(text.split())
    counts: Counter[str] = Counter()
    repeats = list(chunks.values())
    done = 0
    for batch in batches(chunks):
        found, rows = splitter(batch)
        for word, row in zip(found.numpy(), rows.numpy().tolist(), strict=True):
            counts[word.decode()] += repeats[done + row]
        done += len(batch)
    return counts


def batches(texts: Iterable[str]) -> Iterator[tf.Tensor]:
    """Texts as string tensors small enough to keep the graph's temporaries in bounds."""
    batch: list[bytes] = []
    size = 0
    for text in texts:
        batch.append(text.encode(errors="replace"))
        size += len(batch[-1])
        if size >= _BATCH_BYTES:
            yield tf.constant(batch, tf.string)
            batch = []
            size = 0
    yield tf.constant(batch, tf.string)


def learn_pieces(counts: Mapping[str, int], size: int) -> list[str]:
    """At most `size` pieces, besides single ASCII characters: common characters, then byte-pair merges."""
    common: Counter[str] = Counter()
    characters: Counter[str] = Counter()
    budget = _LEARNING_CHARACTERS
    for word, count in Counter(counts).most_common():
        for character in word:
            characters[character] += count
        if budget > 0:
            for start in range(0, len(word), _LONGEST_WORD):
                common[word[start : start + _LONGEST_WORD]] += count
            budget -= len(word)
    # SentencePiece keeps these two for itself. They and the rarest characters are left to byte pieces.
    wide = [c for c, _ in characters.most_common() if not c.isascii() and c not in WORD_START + "\u2585"]
    alphabet = wide[: size * 3 // 4]
    spelt = {*alphabet, *filter(str.isascii, characters)}
    breaks = {ord(c): "\n" for c in characters if c not in spelt} | {ord(" "): WORD_START}
    lines = [
        f"{part}\t{count}"
        for word, count in common.items()
        for part in word.translate(breaks).split("\n")
        if len(part) > 1
    ]
    if not lines:
        return alphabet
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        input_format="tsv",
        model_writer=model,
        model_type="bpe",
        vocab_size=size + 128 + 3,
        hard_vocab_limit=False,
        character_coverage=1.0,
        normalization_rule_name="identity",
        add_dummy_prefix=False,
        remove_extra_whitespaces=False,
        num_threads=1,
        minloglevel=2,
    )
    learnt = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    pieces = (learnt.id_to_piece(i).replace(WORD_START, " ") for i in range(3, len(learnt)))
    return [*alphabet, *(piece for piece in pieces if len(piece) > 1)][:size]


def shared_pieces(pieces: Iterable[str], texts: Sequence[str]) -> list[str]:
    """The pieces that occur in two texts or more. An export must not give away what one example said."""
    folded = [_folded(text) + "\n" for text in texts]
    ends = list(accumulate(map(len, folded)))
    joined = "".join(folded)

    def is_shared(piece: str) -> bool:
        first = joined.find(piece)
        return first >= 0 and joined.find(piece, ends[bisect_right(ends, first)]) >= 0

    return [piece for piece in pieces if is_shared(_folded(piece).strip())]


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def sample(texts: Iterable[str]) -> list[str]:
    """Keeps each text with the same chance, which is halved whenever the sample outgrows its bound."""
    rng = random.Random(0)
    kept: list[str] = []
    size = 0
    chance = 1.0
    for text in texts:
        if rng.random() < chance:
            kept.append(text)
            size += len(text) + 1
            if size > _SAMPLE_CHARACTERS and len(kept) > _LEAST_SAMPLE_TEXTS:
                kept = [text for text in kept if rng.random() < 0.5]
                size = sum(map(len, kept)) + len(kept)
                chance = chance / 2
    return kept
