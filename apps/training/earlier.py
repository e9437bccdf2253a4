"""What a run keeps of each version in `run/versions/N`, and starting from that with `--from`."""

import contextlib
import filecmp
import logging
import shutil
import zipfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from recurra.apps.errors import UserError
from recurra.apps.format_version import FORMAT_VERSION
from recurra.apps.serving.versions import GRAPH_FILE, list_versions, next_version
from recurra.apps.training.files import check_format, replacing
from recurra.apps.training.standing import Unfit

MODEL_FILE = "model.keras"
KEPT = "versions"
UNPUBLISHED = "unpublished"
# In the archive's comment, where Keras does not look.
STAMP = b"recurra format "


class Earlier(NamedTuple):
    model: Any
    format: int
    kept: Path  # the folder that has its training data, if any was kept


def save_model(model: keras.Model, path: Path) -> None:
    with replacing(path) as partial:
        model.save(partial)
        with zipfile.ZipFile(partial, "a") as archive:
            archive.comment = STAMP + str(FORMAT_VERSION).encode()


@contextlib.contextmanager
def keeping(out: Path, model: keras.Model, keep_data: Callable[[Path], None]) -> Iterator[None]:
    """Keeps the model and its data for the version that is published inside.

    If that fails, the versions stay as they were, and the model is set aside unless it is `Unfit`.
    """
    run, versions = out / "run", list_versions(out)
    folder = run / KEPT / str(next_version(out))
    with _in_place_of(folder, is_needed=(out / folder.name).exists):
        save_model(model, folder / MODEL_FILE)
        keep_data(folder)
        try:
            yield
        except Unfit:
            raise
        except Exception:
            if not (out / folder.name).exists():
                _set_aside(folder, run / UNPUBLISHED)
            raise
    shutil.rmtree(run / UNPUBLISHED, ignore_errors=True)
    if (
        versions
        and (run / MODEL_FILE).is_file()
        and not (previous := run / KEPT / str(max(versions))).exists()
    ):
        previous.mkdir()  # Format 1 kept only the newest model, which is about to be replaced.
        shutil.copyfile(run / MODEL_FILE, previous / MODEL_FILE)
    with replacing(run / MODEL_FILE) as partial:
        shutil.copyfile(folder / MODEL_FILE, partial)
    published = list_versions(out)
    for number, kept in list_versions(run / KEPT).items():
        if number not in published:
            shutil.rmtree(kept)


def _set_aside(folder: Path, aside: Path) -> None:
    shutil.rmtree(aside, ignore_errors=True)
    folder.rename(aside)
    logging.getLogger("recurra").warning(f"The export failed. The trained model is {aside / MODEL_FILE}.")


@contextlib.contextmanager
def _in_place_of(folder: Path, is_needed: Callable[[], bool]) -> Iterator[None]:
    """Makes `folder` anew. What a removed version left there comes back on failure."""
    removed = folder.with_name("replaced")
    shutil.rmtree(removed, ignore_errors=True)
    if folder.exists():
        folder.rename(removed)
    folder.mkdir(parents=True)
    try:
        yield
    except BaseException:
        if not is_needed():  # a signal may come just after publishing
            shutil.rmtree(folder, ignore_errors=True)
            if removed.exists():
                removed.rename(folder)
        raise
    shutil.rmtree(removed, ignore_errors=True)


def load_earlier(path: str | Path, kind: type = keras.Model) -> Earlier:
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


def _of_version(version: Path, kind: type) -> Earlier:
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
        return all(exported.get_tensor(name).tobytes() in own for name in names)
    except tf.errors.OpError, ValueError:
        raise UserError(f"Cannot train from {version}: its variables are damaged.") from None


def _load(file: Path, kind: type) -> Earlier:
    try:
        with zipfile.ZipFile(file) as archive:
            stamp = archive.comment
    except OSError, zipfile.BadZipFile:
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
    _check_kind(file, model, kind)
    return Earlier(model, int(version), _kept_with(file))


def _check_kind(file: Path, model: keras.Model, kind: type) -> None:
    if not isinstance(model, kind):
        raise UserError(f"{file} holds a {type(model).__name__}, and this command trains a {kind.__name__}.")


def _kept_with(file: Path) -> Path:
    """`run/model.keras` is a copy of one version's."""
    for folder in reversed(list_versions(file.parent / KEPT).values()):
        if (folder / MODEL_FILE).is_file() and filecmp.cmp(file, folder / MODEL_FILE, shallow=False):
            return folder
    return file.parent


def copy_weights(source: keras.Model, target: keras.Model, but: Sequence[keras.Variable] = ()) -> None:
    """Copies weights into a model that is the same but for labels added after the old ones.

    Where a weight has grown, its new rows and columns keep their initial values. So do those listed in `but`.
    """
    for old, new in zip(source.weights, target.weights, strict=True):
        if any(new is weight for weight in but):
            continue
        if len(old.shape) != len(new.shape) or any(a > b for a, b in zip(old.shape, new.shape, strict=True)):
            raise ValueError(f"Expected {new.path} to be at least {old.shape}. Received: {new.shape}")
        values = np.array(new.numpy())
        values[tuple(slice(size) for size in old.shape)] = old.numpy()
        new.assign(values)
