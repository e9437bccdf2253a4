"""The vocabulary and input embeddings of a Hugging Face model, from the hub or a folder."""

import json
import logging
import re
from http import HTTPStatus
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import safetensors

from recurra.apps.errors import UserError, only_errors_from
from recurra.apps.text.splitting import Splitter
from recurra.apps.text.tokenizer_rules import unigram_rules, word_start, wordpiece_rules

_EMBEDDINGS = re.compile(r"(^|\.)(word_embeddings|shared|embed_tokens)\.weight$")


def read_model(name: str, characters: set[str], format: int) -> tuple[list[str], np.ndarray, Splitter]:
    """A model's pieces, their vectors and its rules. A Unigram model keeps pieces that `characters` can make."""
    try:
        rows, splitter = _vocabulary(name, characters, format)
        table = _embeddings(name)
        return list(rows), table[list(rows.values())].astype(np.float32), splitter
    except UserError:
        raise
    except (
        OSError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        safetensors.SafetensorError,
    ) as error:
        raise UserError(f"--pretrained {name}: cannot read the model's files ({_summary(error)}).") from None


def _vocabulary(name: str, characters: set[str], format: int) -> tuple[dict[str, int], Splitter]:
    tokenizer = {} if _has_only(name, "vocab.txt", "tokenizer.json") else _json(name, "tokenizer.json")
    model = tokenizer.get("model", {})
    # Older files do not name their kind.
    kind = model.get("type") or (
        "BPE" if "merges" in model else "Unigram" if "unk_id" in model else "WordPiece"
    )
    if kind == "Unigram":
        pieces = [piece.replace(word_start(tokenizer), " ") for piece, _ in model["vocab"]]
        # A run that began in format 1 goes on with the rules that it began with.
        splitter = Splitter(lowercase=False) if format == 1 else unigram_rules(name, tokenizer, pieces)
        spelt, _ = splitter(sorted(characters))
        usable = characters.union(*(word.decode() for word in spelt.numpy()))
        return {piece: row for row, piece in enumerate(pieces) if usable.issuperset(piece.strip())}, splitter
    if kind != "WordPiece":
        level = "byte-level " if "ByteLevel" in str(tokenizer.get("pre_tokenizer")) else ""
        raise UserError(
            f"--pretrained {name} has a {level}{kind} vocabulary. "
            "Use a WordPiece model, such as sentence-transformers/all-MiniLM-L6-v2, or a Unigram one."
        )
    if model:
        tokens = sorted(model["vocab"].items(), key=lambda item: item[1])
    elif path := _fetch(name, "vocab.txt"):
        tokens = [(token, row) for row, token in enumerate(path.read_text("utf-8").rstrip("\n").split("\n"))]
    else:
        raise UserError(f"--pretrained {name}: found neither tokenizer.json nor vocab.txt under that name.")
    prefix = model.get("continuing_subword_prefix", "##")
    if not prefix:
        raise UserError(
            f"--pretrained {name}: its tokenizer has no continuing_subword_prefix, and one is needed."
        )
    rows = {
        token.removeprefix(prefix) if token.startswith(prefix) else " " + token: row for token, row in tokens
    }
    return rows, wordpiece_rules(name, tokenizer, _json(name, "tokenizer_config.json"), list(rows))


def _embeddings(name: str) -> np.ndarray:
    file = "model.safetensors"
    index = f"{file}.index.json"
    if _has_only(name, index, file) or not (path := _fetch(name, file)):
        shards = _json(name, index).get("weight_map", {})
        file = next((shard for key, shard in shards.items() if _EMBEDDINGS.search(key)), file)
        if not (path := _fetch(name, file)):
            raise UserError(f"--pretrained {name} has no {file}. Only safetensors weights can be read.")
    with safetensors.safe_open(path, "numpy") as weights:
        if key := next(filter(_EMBEDDINGS.search, weights.keys()), None):
            return weights.get_tensor(key)
    raise UserError(f"--pretrained {name}: {file} holds no word embeddings.")


def _json(name: str, file: str) -> dict[str, Any]:
    path = _fetch(name, file)
    return json.loads(path.read_bytes()) if path else {}


def _has_only(name: str, file: str, usual: str) -> bool:
    """Whether the cache has `file`, and not the `usual` one. Asking the hub for that would fail offline."""
    if Path(name).is_dir():
        return False
    try:
        found = [huggingface_hub.try_to_load_from_cache(name, each) for each in (file, usual)]
    except ValueError:  # no model has such a name, which `_fetch` explains
        return False
    return isinstance(found[0], str) and not isinstance(found[1], str)


def _fetch(name: str, file: str) -> Path | None:
    """Where one of the model's files is on this machine, or None if the model has no such file."""
    if Path(name).is_dir():
        return path if (path := Path(name, file)).is_file() else None
    try:
        # Cache first, so that a second run needs no network and sees the same revision.
        cached = huggingface_hub.try_to_load_from_cache(name, file)
        if cached is not None:
            return Path(cached) if isinstance(cached, str) else None
        if file.endswith(".safetensors"):
            logging.getLogger("recurra").info("Downloading %s.", name)
        with huggingface_hub.utils.disable_progress_bars(), only_errors_from("huggingface_hub"):
            return Path(huggingface_hub.hf_hub_download(name, file))
    except huggingface_hub.errors.RemoteEntryNotFoundError:
        return None
    except Exception as error:  # the hub's client passes on the errors of its several transports
        cause = error.__cause__
        if (
            isinstance(cause, huggingface_hub.errors.HfHubHTTPError)
            and cause.response.status_code == HTTPStatus.NOT_FOUND
        ):
            return None  # how a mirror of the hub reports a missing file
        raise UserError(
            f"--pretrained {name} is not a file or folder, and the Hugging Face hub did not supply it "
            f"({_summary(error)})."
        ) from None


def _summary(error: Exception) -> str:
    first_sentence = re.split(r"\.\s|\n", str(error), maxsplit=1)[0]
    return f"{type(error).__name__}: {first_sentence[:160]}"
