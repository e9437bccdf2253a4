"""`model.keras`, with the format version that it was written in."""

import zipfile
from pathlib import Path
from typing import Any

import keras

from recurra.apps.errors import UserError
from recurra.apps.files import replacing
from recurra.apps.format_version import FORMAT_VERSION, check_format

MODEL_FILE = "model.keras"
STAMP = b"recurra format "  # in the archive's comment, where Keras does not look
LONGEST_REASON = 200


def save_model(model: keras.Model, path: Path) -> None:
    with replacing(path) as partial:
        model.save(partial)
        with zipfile.ZipFile(partial, "a") as archive:
            archive.comment = STAMP + str(FORMAT_VERSION).encode()


def load_model(file: Path) -> tuple[Any, int]:
    """The model and its format. No code from the file is run."""
    version = _format_of(file)
    try:
        return keras.saving.load_model(file.resolve(), compile=False, safe_mode=True), version
    except Exception as error:  # Keras raises many kinds for a bad file, with its whole config inside
        reason = str(error).strip().rpartition("Exception encountered: ")[2].partition(". ")[0]
        raise UserError(f"Cannot load {file} as a model of this app: {reason[:LONGEST_REASON]}") from None


def _format_of(file: Path) -> int:
    try:
        with zipfile.ZipFile(file) as archive:
            stamp = archive.comment
    except OSError, zipfile.BadZipFile:
        stamp = b""
    version = stamp.removeprefix(STAMP)
    if not stamp.startswith(STAMP) or not version.isdigit():
        raise UserError(f"{file} is damaged, or is not a model that Recurra trained.")
    check_format(file, int(version))
    return int(version)
