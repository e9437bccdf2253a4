"""The layout of a model folder: numbered versions, each a SavedModel with our metadata beside it."""

import json
from pathlib import Path
from typing import Any

from recurra.apps.errors import UserError
from recurra.apps.format_version import FORMAT_VERSION

METADATA_FILE = Path("assets.extra/recurra.json")
GRAPH_FILE = "saved_model.pb"


def list_versions(folder: Path) -> dict[int, Path]:
    """The numbered folders inside `folder`, oldest first."""
    children = folder.iterdir() if folder.is_dir() else ()
    numbered = (path for path in children if path.name.isascii() and path.name.isdigit() and path.is_dir())
    return dict(sorted((int(path.name), path) for path in numbered))


def next_version(folder: Path) -> int:
    return max(list_versions(folder), default=0) + 1


def find_version(path: Path) -> Path:
    """`path` if it is a SavedModel, or else the latest version inside it."""
    for candidate in (path, *reversed(list_versions(path).values())):
        if (candidate / GRAPH_FILE).is_file():
            return candidate
    raise UserError(f"{path}: no model here. Give the folder that `train --out` wrote, or a version in it.")


def write_metadata(version: Path, metadata: dict[str, Any]) -> None:
    stored = {"format_version": FORMAT_VERSION, "metadata": metadata}
    (version / METADATA_FILE).write_text(json.dumps(stored, ensure_ascii=False), encoding="utf-8")


def read_metadata(version: Path) -> dict[str, Any] | None:
    """What `write_metadata` stored, or None for a SavedModel from elsewhere."""
    path = version / METADATA_FILE
    if not path.exists():
        return None
    try:
        stored = json.loads(path.read_bytes())
        if stored["format_version"] <= FORMAT_VERSION:
            return dict(stored["metadata"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path}: cannot be read ({error}).") from error
    raise UserError(
        f"{version}: the model has format version {stored['format_version']}, and this Recurra reads up to "
        f"{FORMAT_VERSION}. Upgrade Recurra to use it."
    )
