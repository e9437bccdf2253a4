"""The files of a Hugging Face model, from the hub or a folder."""

import contextlib
import json
import logging
import os
import re
from collections.abc import Iterator
from http import HTTPStatus
from pathlib import Path
from typing import Any

import huggingface_hub
import safetensors

from recurra.apps.errors import UserError, only_errors_from

WEIGHTS_FILE = "model.safetensors"
INDEX_FILE = f"{WEIGHTS_FILE}.index.json"
LONGEST_REASON = 160


class ModelFiles:
    """`option` is the one that named the model, for messages.

    Attributes:
        used: Where each file that has been asked for is.
    """

    def __init__(self, name: str | Path, option: str) -> None:
        self.name = os.path.expanduser(name)  # noqa: PTH111 (Path.expanduser raises on "~name")
        self.label = f"{option} {self.name}"
        self.used: dict[str, Path] = {}

    @contextlib.contextmanager
    def explaining_errors(self) -> Iterator[None]:
        """Around the reading of files that may hold anything."""
        try:
            yield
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
            raise UserError(f"{self.label}: cannot read the model's files ({_summary(error)}).") from None

    def json(self, file: str) -> dict[str, Any]:
        """Empty if the model has no such file."""
        path = self.fetch(file)
        return json.loads(path.read_bytes()) if path else {}

    def weight_files(self, keys: re.Pattern[str]) -> list[Path]:
        """The model's one file of weights, or those of its shards that have one of the `keys`."""
        if not self.has_only(INDEX_FILE, WEIGHTS_FILE) and (whole := self.fetch(WEIGHTS_FILE)):
            return [whole]
        shards = self.json(INDEX_FILE).get("weight_map", {})
        paths = []
        for file in sorted({shard for key, shard in shards.items() if keys.search(key)}) or [WEIGHTS_FILE]:
            if Path(file).name != file or not (path := self.fetch(file)):
                raise UserError(f"{self.label} has no {file}. Only safetensors weights can be read.")
            paths.append(path)
        return paths

    def has_only(self, file: str, usual: str) -> bool:
        """Whether the cache has `file`, and not the `usual` one. Asking the hub for that would fail offline."""
        if Path(self.name).is_dir():
            return False
        try:
            found = [huggingface_hub.try_to_load_from_cache(self.name, each) for each in (file, usual)]
        except ValueError:  # no model has such a name, which `fetch` explains
            return False
        return isinstance(found[0], str) and not isinstance(found[1], str)

    def fetch(self, file: str) -> Path | None:
        """Where one of the model's files is on this machine, or None if the model has no such file."""
        path = Path(self.name, file) if Path(self.name).is_dir() else self._from_hub(file)
        if path is None or not path.is_file():
            return None
        self.used[file] = path
        return path

    def _from_hub(self, file: str) -> Path | None:
        try:
            # Cache first, so that a second run needs no network and sees the same revision.
            cached = huggingface_hub.try_to_load_from_cache(self.name, file)
            if cached is not None:
                return Path(cached) if isinstance(cached, str) else None
            if file.endswith(".safetensors"):
                logging.getLogger("recurra").info("Downloading %s.", self.name)
            with only_errors_from("huggingface_hub"):
                return Path(huggingface_hub.hf_hub_download(self.name, file))
        except huggingface_hub.errors.RemoteEntryNotFoundError:
            return None
        except Exception as error:  # the hub's client passes on the errors of its several transports
            cause = error.__cause__
            is_http = isinstance(cause, huggingface_hub.errors.HfHubHTTPError)
            if is_http and cause.response.status_code == HTTPStatus.NOT_FOUND:  # type: ignore[union-attr]
                return None  # how a mirror of the hub reports a missing file
            raise UserError(
                f"{self.label} is not a file or folder, and the Hugging Face hub did not supply it "
                f"({_summary(error)})."
            ) from None


def _summary(error: Exception) -> str:
    first_sentence = re.split(r"\.\s|\n", str(error), maxsplit=1)[0]
    return f"{type(error).__name__}: {first_sentence[:LONGEST_REASON]}"
