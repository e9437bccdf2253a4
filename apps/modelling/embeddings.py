"""Pretrained tables, cut down to a size that suits a small model."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from recurra.apps.text import Subwords
from recurra.apps.text.subwords import FALLBACK_PIECES, SPECIAL_PIECES

WIDEST_TABLE = 384
STUDENT_ROWS = 22_000


def pretrained_table(name: str | Path, texts: Sequence[str], format: int) -> tuple[Subwords, np.ndarray]:
    """The vocabulary and table that `--pretrained` names."""
    from recurra.apps.text.pretrained import load_pretrained

    pretrained = load_pretrained(name, texts, format)
    return pretrained.subwords, narrowed(pretrained.table, WIDEST_TABLE)


def student_table(name: str | Path, texts: Sequence[str], width: int) -> tuple[Subwords, np.ndarray]:
    """A teacher's, cut down to the pieces that two texts or more use and then to its own commonest."""
    from recurra.apps.text.pretrained import RESERVED, load_pretrained

    pretrained = load_pretrained(name, texts, option="--teacher")
    pieces = pretrained.subwords.pieces
    used = np.concatenate([np.unique(ids) for ids in pretrained.subwords.encode_all(texts)])
    counts = np.bincount(used, minlength=len(pieces))
    priority = np.where(counts > 1, counts, 0).astype(float)
    priority[[RESERVED.fullmatch(piece) is not None for piece in pieces]] = -1
    priority[np.isin(pieces, [*SPECIAL_PIECES, *FALLBACK_PIECES])] = np.inf
    # A vocabulary lists its commoner pieces first, which settles ties.
    kept = np.sort(np.argsort(-priority, kind="stable")[:STUDENT_ROWS])
    table = pretrained.table[kept]
    return Subwords(pieces[kept].tolist(), pretrained.subwords.splitter), narrowed(
        table - table.mean(axis=0), width
    )


def narrowed(table: np.ndarray, width: int) -> np.ndarray:
    """At most `width` principal components of a centred table, with unit variance overall."""
    if table.shape[1] <= width:
        return table
    components = table @ np.linalg.eigh(table.T @ table).eigenvectors[:, -width:]
    return components / components.std()
