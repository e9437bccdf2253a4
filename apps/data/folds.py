"""Cross-validation, for corpora too small to spare a dev set."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

FOLDS = 5
NEVER = -1  # the fold of an example that training cannot do without
FEW_EXAMPLES = 2000


def assign_folds(groups: np.ndarray, labels: Sequence[Sequence[str]]) -> np.ndarray:
    """Each example's fold. A class is dealt out evenly, whatever the order of the rows.

    Args:
        groups: A hash for each example. Those with equal ones stay together.
        labels: Each example's classes.
    """
    classes: dict[int, set[str]] = {}
    for group, names in zip(groups.tolist(), labels, strict=True):
        classes.setdefault(group, set()).update(names)
    counts = Counter(name for names in classes.values() for name in names)
    spare = [group for group, names in classes.items() if all(counts[name] > 1 for name in names)]
    spare.sort(key=lambda group: (sorted(classes[group]), group))
    folds = {group: turn % FOLDS for turn, group in enumerate(spare)}
    return np.array([folds.get(group, NEVER) for group in groups.tolist()], int)


def folds_for(folds: np.ndarray, wanted: int) -> int:
    """How many of the first folds it takes to hold out `wanted` examples, or as many as there are."""
    sizes = np.bincount(folds[folds != NEVER])
    return min(int(np.searchsorted(np.cumsum(sizes), wanted)) + 1, len(sizes))
