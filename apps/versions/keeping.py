"""What a run keeps of each version, in `run/versions/N`."""

import contextlib
import logging
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import keras

from recurra.apps.files import replacing
from recurra.apps.serving.folders import list_versions, next_version
from recurra.apps.versions.model_file import MODEL_FILE, save_model
from recurra.apps.versions.standing import Unfit

KEPT = "versions"
UNPUBLISHED = "unpublished"


@contextlib.contextmanager
def keeping(out: Path, model: keras.Model, keep_data: Callable[[Path], None]) -> Iterator[None]:
    """Keeps the model and its data for the version that is published inside.

    If that fails, the versions stay as they were, and the model is set aside unless it is `Unfit`.
    """
    run = out / "run"
    versions = list_versions(out)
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
    previous = run / KEPT / str(max(versions, default=0))
    if versions and (run / MODEL_FILE).is_file() and not previous.exists():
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
