"""Saving the trained Keras model, and starting from an earlier one."""

import zipfile
from pathlib import Path
from typing import Any

import keras
import numpy as np

from recurra.apps.errors import UserError
from recurra.apps.serving.versions import list_versions
from recurra.apps.training.files import FORMAT_VERSION, check_format, replacing

MODEL_FILE = "model.keras"
# In the archive's comment, where Keras does not look.
STAMP = b"recurra format "


def save_model(model: keras.Model, path: Path) -> None:
    with replacing(path) as partial:
        model.save(partial)
        with zipfile.ZipFile(partial, "a") as archive:
            archive.comment = STAMP + str(FORMAT_VERSION).encode()


def load_earlier(path: str | Path, kind: type = keras.Model) -> Any:
    """Loads the Keras model that an earlier run left, running no code from the file.

    Args:
        path: That run's `--out` folder, its newest version folder, or its `.keras` file.
        kind: The class that the model must have.
    """
    file = _find_model(Path(path))
    try:
        with zipfile.ZipFile(file) as archive:
            stamp = archive.comment
    except (OSError, zipfile.BadZipFile):
        stamp = b""
    version = stamp.removeprefix(STAMP)
    if not stamp.startswith(STAMP) or not version.isdigit():
        raise UserError(f"{file} is damaged, or is not a model that Recurra trained.")
    check_format(file, int(version))
    try:
        model = keras.saving.load_model(file.resolve(), compile=False, safe_mode=True)
    except Exception as error:  # Keras raises many kinds for a bad file, with its whole config inside
        reason = str(error).strip().rpartition("Exception encountered: ")[2].partition(". ")[0][:200]
        raise UserError(f"Cannot load {file} as a model of this app: {reason}") from None
    if not isinstance(model, kind):
        raise UserError(f"{file} holds a {type(model).__name__}, and this command trains a {kind.__name__}.")
    return model


def copy_weights(source: keras.Model, target: keras.Model) -> None:
    """Copies weights into a model that is the same but for labels added after the old ones.

    Where a weight has grown, its new rows and columns keep their initial values.
    """
    for old, new in zip(source.weights, target.weights, strict=True):
        if len(old.shape) != len(new.shape) or any(a > b for a, b in zip(old.shape, new.shape, strict=True)):
            raise ValueError(f"Expected {new.path} to be at least {old.shape}. Received: {new.shape}")
        values = np.array(new.numpy())
        values[tuple(slice(size) for size in old.shape)] = old.numpy()
        new.assign(values)


def _find_model(path: Path) -> Path:
    for file in (path, path / "run" / MODEL_FILE, path / MODEL_FILE):
        if file.is_file():
            return file
    out = path.resolve().parent
    versions = list_versions(out)
    if path.resolve() in versions.values() and (out / "run" / MODEL_FILE).is_file():
        newest = max(versions)
        if path.resolve() != versions[newest]:
            raise UserError(f"Cannot train from {path}: only the newest version, {newest}, can be continued.")
        return out / "run" / MODEL_FILE
    raise UserError(f"No model to train from at {path}. Give the --out folder of an earlier run.")
