"""A run's whole state in one file, and the check that a resumed run is the same run."""

import contextlib
import dataclasses
import hashlib
import json
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from recurra.apps.errors import UserError
from recurra.apps.training.files import FORMAT_VERSION, check_format, replacing
from recurra.apps.training.settings import Settings, option_name
from recurra.apps.training.store import Examples, fingerprint
from recurra.apps.training.task import Recipe

Arrays = Mapping[str, list[np.ndarray]]

# These do not change what is learnt, or show up in the data's fingerprint if they do.
FREE_SETTINGS = ("out", "resume", "started", "encoding")
DIGEST = "digest:"
LONGEST_SHOWN = 40


def write(path: Path, state: Mapping[str, Any], arrays: Arrays) -> None:
    """Saves JSON values and groups of arrays, all or nothing."""
    header = {"format": FORMAT_VERSION, "state": state, "groups": {k: len(v) for k, v in arrays.items()}}
    named = {f"{group}.{i}": values for group in arrays for i, values in enumerate(arrays[group])}
    with replacing(path) as partial, partial.open("wb") as file:
        np.savez(file, header=json.dumps(header).encode(), allow_pickle=False, **named)


def read(path: Path) -> tuple[dict[str, Any], Arrays]:
    with _opened(path) as (header, archive):
        groups = header["groups"].items()
        return header["state"], {group: [archive[f"{group}.{i}"] for i in range(n)] for group, n in groups}


def is_unfinished(path: Path) -> bool:
    with contextlib.suppress(UserError), _opened(path) as (header, _):
        return "variables" in header["groups"]
    return False


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[tuple[dict[str, Any], Any]]:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            header = json.loads(archive["header"].item())
            check_format(path, header["format"])
            yield header, archive
    except UserError:
        raise
    except (OSError, EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile):
        raise UserError(f"{path} is damaged. Train without --resume to start again.") from None


def describe_run(
    settings: Settings, recipe: Recipe, model: Any, examples: Examples, dev: Examples | None, replicas: int
) -> dict[str, str]:
    """Everything that decides the trained weights, under names that the user knows. Causes come first."""
    facts = {option_name(k): v for k, v in vars(settings).items() if k not in FREE_SETTINGS}
    facts["the number of devices"] = replicas
    facts["the number of training examples"] = len(examples)
    described = {name: _shorten(value) for name, value in facts.items()}
    described["the training data"] = DIGEST + fingerprint(examples)
    described["the dev data"] = DIGEST + ("" if dev is None else fingerprint(dev))
    facts = {f"the model's {name}": value for name, value in _without_names(model.get_config()).items()}
    facts["the model's size"] = [tuple(variable.shape) for variable in model.variables]
    facts |= {f"the recipe's {name}": value for name, value in dataclasses.asdict(recipe).items()}
    return described | {name: _shorten(value) for name, value in facts.items()}


def require_same_run(path: Path, saved: Mapping[str, str], current: Mapping[str, str]) -> None:
    for name, now in current.items():
        before = saved.get(name, _shorten(None))
        if before != now:
            change = "has changed" if DIGEST in before + now else f"was {before} and is now {now}"
            raise UserError(
                f"Cannot resume from {path}: {name} {change}. "
                "Repeat the first command with --resume, or leave --resume out to start again."
            )


def _shorten(value: Any) -> str:
    text = "not set" if value is None else json.dumps(value, default=str, sort_keys=True)
    return text if len(text) <= LONGEST_SHOWN else DIGEST + hashlib.sha256(text.encode()).hexdigest()


def _without_names(config: Any) -> Any:
    """Drops what Keras numbers by the order in which a process made its objects."""
    if isinstance(config, dict):
        numbered = ("name", "shared_object_id", "keras_history", "input_layers", "output_layers")
        return {key: _without_names(value) for key, value in config.items() if key not in numbered}
    return [_without_names(value) for value in config] if isinstance(config, list | tuple) else config
