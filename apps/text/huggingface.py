"""The vocabulary and input embeddings of a Hugging Face model."""

import re
from typing import Any, NamedTuple

import numpy as np
import safetensors

from recurra.apps.errors import UserError
from recurra.apps.text.hub import ModelFiles
from recurra.apps.text.splitting import Splitter
from recurra.apps.text.tokenizer_rules import unigram_rules, word_start, wordpiece_rules

_EMBEDDINGS = re.compile(r"(^|\.)(word_embeddings|shared|embed_tokens)\.weight$")


class Vocabulary(NamedTuple):
    """A piece that starts a word starts with a space."""

    rows: dict[str, int]
    splitter: Splitter
    scores: list[float] | None  # by row, of a Unigram model
    tokenizer: dict[str, Any]  # its `tokenizer.json`, if it has one


def read_model(
    files: ModelFiles, characters: set[str], format: int
) -> tuple[list[str], np.ndarray, Splitter]:
    """A model's pieces, their vectors and its rules. A Unigram model keeps pieces that `characters` can make."""
    with files.explaining_errors():
        rows, splitter, scores, _ = read_vocabulary(files, format)
        if scores is not None:
            spelt, _ = splitter(sorted(characters))
            usable = characters.union(*(word.decode() for word in spelt.numpy()))
            rows = {piece: row for piece, row in rows.items() if usable.issuperset(piece.strip())}
        return list(rows), _embeddings(files)[list(rows.values())].astype(np.float32), splitter


def read_vocabulary(files: ModelFiles, format: int) -> Vocabulary:
    tokenizer = {} if files.has_only("vocab.txt", "tokenizer.json") else files.json("tokenizer.json")
    model = tokenizer.get("model", {})
    kind = model.get("type") or _unnamed_kind(model)
    if kind == "Unigram":
        mark = word_start(tokenizer)
        pieces = [piece.replace(mark, " ") for piece, _ in model["vocab"]]
        # A run that began in format 1 goes on with the rules that it began with.
        splitter = Splitter(lowercase=False) if format == 1 else unigram_rules(files.label, tokenizer, pieces)
        rows = {piece: row for row, piece in enumerate(pieces)}
        return Vocabulary(rows, splitter, [score for _, score in model["vocab"]], tokenizer)
    if kind != "WordPiece":
        level = "byte-level " if "ByteLevel" in str(tokenizer.get("pre_tokenizer")) else ""
        raise UserError(
            f"{files.label} has a {level}{kind} vocabulary. "
            "Use a WordPiece model, such as sentence-transformers/all-MiniLM-L6-v2, or a Unigram one."
        )
    rows = _wordpiece_rows(files, model)
    splitter = wordpiece_rules(files.label, tokenizer, files.json("tokenizer_config.json"), list(rows))
    return Vocabulary(rows, splitter, None, tokenizer)


def _unnamed_kind(model: dict[str, Any]) -> str:
    """Older files do not name theirs."""
    if "merges" in model:
        return "BPE"
    return "Unigram" if "unk_id" in model else "WordPiece"


def _wordpiece_rows(files: ModelFiles, model: dict[str, Any]) -> dict[str, int]:
    if model:
        tokens = sorted(model["vocab"].items(), key=lambda item: item[1])
    elif path := files.fetch("vocab.txt"):
        tokens = [(token, row) for row, token in enumerate(path.read_text("utf-8").rstrip("\n").split("\n"))]
    else:
        raise UserError(f"{files.label}: found neither tokenizer.json nor vocab.txt under that name.")
    prefix = model.get("continuing_subword_prefix", "##")
    if not prefix:
        raise UserError(f"{files.label}: its tokenizer has no continuing_subword_prefix, and one is needed.")
    return {
        token.removeprefix(prefix) if token.startswith(prefix) else " " + token: row for token, row in tokens
    }


def _embeddings(files: ModelFiles) -> np.ndarray:
    path, *_ = files.weight_files(_EMBEDDINGS)
    with safetensors.safe_open(path, "numpy") as weights:
        if key := next(filter(_EMBEDDINGS.search, weights.keys()), None):
            return weights.get_tensor(key)
    raise UserError(f"{files.label}: {path.name} holds no word embeddings.")
