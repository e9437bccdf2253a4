"""Keeps the newest working version of each model in a folder loaded."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tensorflow as tf

from recurra.apps.server.batching import Batcher
from recurra.apps.server.protocol import Field
from recurra.apps.serving.folders import GRAPH_FILE, list_versions
from recurra.apps.serving.load import Export, describe
from recurra.apps.serving.warmup import read_warmup

logger = logging.getLogger("recurra")

Stamp = frozenset[tuple[Path, int, int]]  # each file's path, size and time of change


class Model:
    """One version, loaded and warmed up."""

    def __init__(self, version: int, path: Path, stamp: Stamp) -> None:
        self.version = version
        self.stamp = stamp
        self.export = Export(path)
        self.batchers = {
            name: Batcher(self.export, name)
            for name, signature in self.export.signatures.items()
            if all(
                spec.dtype != tf.variant for spec in (*signature.inputs.values(), *signature.outputs.values())
            )
        }
        self.inputs = {
            name: {key: _field(spec) for key, spec in self.export.signatures[name].inputs.items()}
            for name in self.batchers
        }
        for signature, inputs in read_warmup(path):
            self.export.run(signature, **inputs)


def _field(spec: tf.TensorSpec) -> Field:
    shape = None if spec.shape.rank is None else tuple(spec.shape.as_list())
    return Field(shape, np.dtype(spec.dtype.as_numpy_dtype) if spec.dtype.is_numpy_compatible else None)


@dataclass(frozen=True)
class Failure:
    stamp: Stamp
    message: str


class Catalog:
    """One thread refreshes it while others read it. A request keeps the `Model` that it started with."""

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self.models: dict[str, Model] = {}
        self.failures: dict[str, dict[int, Failure]] = {}

    def refresh(self) -> None:
        try:
            stamped = {name: _stamp_versions(folder) for name, folder in self._folders().items()}
        except OSError as error:  # such as a file removed while it was being listed
            logger.warning("%s: not read this time. %s", self.root, error)
            return
        for name, versions in stamped.items():
            self._update(name, versions)
        self.models = {name: model for name, model in self.models.items() if stamped.get(name)}
        self.failures = {name: failed for name, failed in self.failures.items() if stamped.get(name)}

    def _folders(self) -> dict[str, Path]:
        if any((path / GRAPH_FILE).is_file() for path in _versions(self.root).values()):
            is_version = (self.root / GRAPH_FILE).is_file() and self.root.name.isdigit()
            return {(self.root.parent if is_version else self.root).name: self.root}
        return {path.name: path for path in sorted(self.root.iterdir()) if not path.name.startswith(".")}

    def _update(self, name: str, versions: dict[int, tuple[Path, Stamp]]) -> None:
        current = self.models.get(name)
        known = self.failures.get(name, {})
        failures = {}
        for version, (path, stamp) in reversed(versions.items()):
            if current and (current.version, current.stamp) == (version, stamp):
                break
            if version in known and known[version].stamp == stamp:  # tried again once its files change
                failures[version] = known[version]
                continue
            try:
                self.models = self.models | {name: Model(version, path, stamp)}
            except Exception as error:  # whatever is wrong with it, the other models go on
                failures[version] = Failure(stamp, describe(error))
                logger.warning("Not serving version %d of %s. %s", version, name, describe(error))
            else:
                logger.info("Serving version %d of %s.", version, name)
                break
        self.failures = self.failures | {name: failures}


def _versions(folder: Path) -> dict[int, Path]:
    """A model's versions. A bare SavedModel is its own only version."""
    if (folder / GRAPH_FILE).is_file():
        return {int(folder.name) if folder.name.isdecimal() else 1: folder}
    return list_versions(folder)


def _stamp_versions(folder: Path) -> dict[int, tuple[Path, Stamp]]:
    def stamp(version: Path) -> Stamp:
        files = ((path, path.stat()) for path in version.rglob("*") if path.is_file())
        return frozenset((path, status.st_size, status.st_mtime_ns) for path, status in files)

    try:
        return {number: (path, stamp(path)) for number, path in _versions(folder).items()}
    except PermissionError:  # such as lost+found
        return {}
