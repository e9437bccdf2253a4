"""Pretrained tables, cut down to a size that suits a small model."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from recurra.apps.text import Subwords

WIDEST_TABLE = 384


def pretrained_table(name: str | Path, texts: Sequence[str], format: int) -> tuple[Subwords, np.ndarray]:
    """The vocabulary and table that `--pretrained` names."""
    from recurra.apps.text.pretrained import load_pretrained

    pretrained = load_pretrained(name, texts, format)
    return pretrained.subwords, narrowed(pretrained.table, WIDEST_TABLE)


def narrowed(table: np.ndarray, width: int) -> np.ndarray:
    """At most `width` principal components of a centred table, with unit variance overall."""
    if table.shape[1] <= width:
        return table
    components = table @ np.linalg.eigh(table.T @ table).eigenvectors[:, -width:]
    return components / components.std()
