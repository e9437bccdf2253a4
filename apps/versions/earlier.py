"""Finds the Keras model that `--from` names, and the data that was kept with it."""

import filecmp
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from recurra.apps.errors import UserError
from recurra.apps.serving.folders import GRAPH_FILE, list_versions
from recurra.apps.text.encoders.transformer import ENCODER_SCOPE
from recurra.apps.versions.keeping import KEPT
from recurra.apps.versions.model_file import MODEL_FILE, load_model


class Earlier[Model](NamedTuple):
    model: Model
    format: int
    kept: Path  # the folder that has its training data, if any was kept


def load_earlier[Model](path: str | Path, kind: type[Model] = keras.Model) -> Earlier[Model]:
    """Loads the Keras model that an earlier run left, running no code from the file.

    Args:
        path: That run's `--out` folder, a version folder in it, or its `.keras` file.
        kind: The class that the model must have.
    """
    path = Path(path)
    versions = [
        version for version in (*list_versions(path).values(), path) if (version / GRAPH_FILE).is_file()
    ]
    if versions:
        return _of_version(versions[-1].resolve(), kind)
    for file in (path, path / "run" / MODEL_FILE, path / MODEL_FILE):
        if file.is_file():
            return _load(file, kind)
    raise UserError(f"No model to train from at {path}. Give the --out folder of an earlier run.")


def _of_version(version: Path, kind: type) -> Earlier[Any]:
    """Versions get removed and renumbered, so the model is the one that has the export's weights."""
    run = version.parent / "run"
    folders = [run / KEPT / version.name, run, *reversed(list_versions(run / KEPT).values())]
    for file in filter(Path.is_file, (folder / MODEL_FILE for folder in dict.fromkeys(folders))):
        earlier = _load(file, keras.Model)
        if _has_weights_of(earlier.model, version):
            _check_kind(file, earlier.model, kind)
            return earlier
    raise UserError(f"Cannot train from {version}: {run} does not hold that version's Keras model.")


def _has_weights_of(model: keras.Model, version: Path) -> bool:
    own = {np.asarray(weight.numpy()).tobytes() for weight in model.weights}
    try:
        exported = tf.train.load_checkpoint(str(version / "variables" / "variables"))
        names = [name for name, dtype in exported.get_variable_to_dtype_map().items() if dtype.is_floating]
        return all(
            exported.get_tensor(name).tobytes() in own for name in names if not name.startswith(ENCODER_SCOPE)
        )
    except tf.errors.OpError, ValueError:
        raise UserError(f"Cannot train from {version}: its variables are damaged.") from None


def _load(file: Path, kind: type) -> Earlier[Any]:
    model, version = load_model(file)
    _check_kind(file, model, kind)
    return Earlier(model, version, _kept_with(file))


def _check_kind(file: Path, model: keras.Model, kind: type) -> None:
    if not isinstance(model, kind):
        raise UserError(f"{file} holds a {type(model).__name__}, and this command trains a {kind.__name__}.")


def _kept_with(file: Path) -> Path:
    """`run/model.keras` is a copy of one version's."""
    for folder in reversed(list_versions(file.parent / KEPT).values()):
        if (folder / MODEL_FILE).is_file() and filecmp.cmp(file, folder / MODEL_FILE, shallow=False):
            return folder
    return file.parent
