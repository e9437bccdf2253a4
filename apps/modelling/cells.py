"""What `--cell` may name. The command line checks it before TensorFlow is imported."""

import importlib.util
import re
from collections.abc import Sequence
from pathlib import Path

from recurra.apps.errors import UserError

STOCK_CELLS = ("keras-lstm", "keras-gru")
CUDNN_CELLS = ("lstm", "gru", *STOCK_CELLS)


def cell_names() -> list[str]:
    """A name for each file in `recurra.layers.cells`, and Keras's own two."""
    package = importlib.util.find_spec("recurra.layers")  # found, but not imported
    assert package and package.origin
    files = Path(package.origin).with_name("cells").glob("[a-z]*.py")
    return [*sorted(file.stem.replace("_", "-") for file in files if file.stem != "base"), *STOCK_CELLS]


def find_cell(typed: str, others: Sequence[str] = ()) -> str:
    """The cell that `typed` names, in any letter case, or that it is the first word of."""
    names = [*cell_names(), *others]
    matches = [name for name in names if plain(name) == plain(typed)]
    matches = matches or [name for name in names if name.startswith(typed.lower() + "-")]
    if len(matches) != 1:
        raise UserError(f"--cell must be one of {', '.join(names)}. Got {typed!r}.")
    return matches[0]


def plain(name: str) -> str:
    return re.sub("[-_]", "", name.lower())
