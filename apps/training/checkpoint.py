"""A run's whole state in one file, and the check that a resumed run is the same run."""

import contextlib
import dataclasses
import hashlib
import json
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from recurra.apps.data.store import Examples, fingerprint
from recurra.apps.errors import UserError
from recurra.apps.files import replacing
from recurra.apps.format_version import check_format
from recurra.apps.training.settings import Settings, TextSettings, option_name
from recurra.apps.training.task import Recipe

Arrays = Mapping[str, list[np.ndarray]]

# These do not change what is learnt, or show up in the data's fingerprint if they do.
FREE_SETTINGS = ("out", "resume", "started", "encoding")
DATA_FACTS = ("the training data", "the dev data")
DIGEST = "digest:"
LONGEST_SHOWN = 40


class Summary(NamedTuple):
    """What a checkpoint's header says. `facts` are those of `describe_run`."""

    path: Path
    format: int
    facts: Mapping[str, str]
    progress: float
    finished: bool

    def differing_fact(self, facts: Mapping[str, str]) -> str | None:
        # Format 1's digests of the data depend on how examples were held. Its model's config follows the data.
        compared = (name for name in facts if self.format > 1 or name not in DATA_FACTS)
        return next((name for name in compared if self.facts.get(name, _shorten(None)) != facts[name]), None)

    def refusal(self, facts: Mapping[str, str]) -> UserError:
        """For a run with other `facts` that was asked to resume from here."""
        name = self.differing_fact(facts) or "its format"
        before = self.facts.get(name, _shorten(None))
        now = facts.get(name, DIGEST)
        change = "has changed" if DIGEST in before + now else f"was {before} and is now {now}"
        return UserError(
            f"Cannot resume from {self.path}: {name} {change}. "
            "Repeat the first command with --resume, or leave --resume out to start again."
        )


def write(path: Path, format: int, state: Mapping[str, Any], arrays: Arrays) -> None:
    """Saves JSON values and groups of arrays, all or nothing."""
    header = {"format": format, "state": state, "groups": {k: len(v) for k, v in arrays.items()}}
    named = {f"{group}.{i}": values for group in arrays for i, values in enumerate(arrays[group])}
    with replacing(path) as partial, partial.open("wb") as file:
        np.savez(file, header=json.dumps(header).encode(), allow_pickle=False, **named)


def read(path: Path) -> tuple[dict[str, Any], Arrays]:
    with _opened(path) as (header, archive):
        groups = header["groups"].items()
        return header["state"], {group: [archive[f"{group}.{i}"] for i in range(n)] for group, n in groups}


def summary(path: Path) -> Summary:
    with _opened(path) as (header, _):
        state = header["state"]
        finished = "variables" not in header["groups"]
        return Summary(path, header["format"], state["run"], state["position"]["progress"], finished)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[tuple[dict[str, Any], Any]]:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            header = json.loads(archive["header"].item())
            check_format(path, header["format"])
            yield header, archive
    except UserError:
        raise
    except OSError, EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile:
        raise UserError(f"{path} is damaged. Train without --resume to start again.") from None


def describe_options(settings: Settings) -> dict[str, str]:
    """An app's own options are left out, as they show in the model's config or in the data."""
    names = (field.name for field in dataclasses.fields(TextSettings) if field.name not in FREE_SETTINGS)
    return {option_name(name): _shorten(getattr(settings, name, None)) for name in names}


def describe_run(
    settings: Settings, recipe: Recipe, model: Any, examples: Examples, dev: Examples | None, replicas: int
) -> dict[str, str]:
    """Everything that decides the trained weights, under names that the user knows. Causes come first."""
    described = describe_options(settings)
    described["the number of devices"] = _shorten(replicas)
    described["the number of training examples"] = _shorten(len(examples))
    for name, data in zip(DATA_FACTS, (examples, dev), strict=True):
        described[name] = DIGEST + ("" if data is None else fingerprint(data))
    facts = {f"the model's {name}": value for name, value in _without_names(model.get_config()).items()}
    facts["the model's size"] = [tuple(variable.shape) for variable in model.variables]
    facts |= {f"the recipe's {name}": value for name, value in dataclasses.asdict(recipe).items()}
    return described | {name: _shorten(value) for name, value in facts.items()}


def _shorten(value: Any) -> str:
    text = "not set" if value is None else json.dumps(value, default=str, sort_keys=True)
    return text if len(text) <= LONGEST_SHOWN else DIGEST + hashlib.sha256(text.encode()).hexdigest()


def _without_names(config: Any) -> Any:
    """Drops what Keras numbers by the order in which a process made its objects."""
    if isinstance(config, dict):
        numbered = ("name", "shared_object_id", "keras_history", "input_layers", "output_layers")
        return {key: _without_names(value) for key, value in config.items() if key not in numbered}
    return [_without_names(value) for value in config] if isinstance(config, list | tuple) else config
