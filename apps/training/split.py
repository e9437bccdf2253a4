"""A dev set for users who bring none."""

import hashlib
import logging
from collections.abc import Callable
from typing import Any

import numpy as np

from recurra.apps.training.store import ExampleStore

DEV_SHARE = 0.1
MAX_DEV_EXAMPLES = 2000


def split_dev(
    examples: ExampleStore, key: Callable[[Any], Any], label: Callable[[Any], Any] | None = None
) -> tuple[ExampleStore, ExampleStore]:
    """Returns (train, dev), with a tenth of the examples in dev, or 2,000 if that is fewer.

    The choice goes by a hash of each key, so it does not depend on the seed or the order of the rows.
    Where no example can be spared, the training examples serve as dev too.

    Args:
        examples: What to split.
        key: Gives an example's text, or a list of strings. Examples with equal keys stay together.
        label: Gives an example's class, or a list of classes. Each class keeps an example in train.
    """
    hashes = np.empty(len(examples), np.uint64)
    last_of_class: dict[Any, int] = {}
    for index, example in enumerate(examples):
        hashes[index] = code = _hash(key(example))
        classes = label(example) if label else None
        for name in classes if isinstance(classes, list | tuple | set | np.ndarray) else [classes]:
            last_of_class[name] = max(code, last_of_class.get(name, 0))

    wanted = max(1, min(round(DEV_SHARE * len(examples)), MAX_DEV_EXAMPLES))
    groups, counts = np.unique(hashes, return_counts=True)
    spare = ~np.isin(groups, np.array(list(last_of_class.values()), np.uint64))
    if not spare.any():
        logging.getLogger("recurra").warning("Too few examples to hold any out: dev scores are on train.")
        return examples, examples.subset(np.arange(min(len(examples), MAX_DEV_EXAMPLES)))
    # One much repeated text must not become most of the dev set.
    spare &= counts <= max(wanted // 4, counts[spare].min())
    groups, counts = groups[spare], counts[spare]
    in_dev = np.isin(hashes, groups[: np.searchsorted(np.cumsum(counts), wanted) + 1])
    return examples.subset(np.flatnonzero(~in_dev)), examples.subset(np.flatnonzero(in_dev))


def _hash(key: Any) -> int:
    text = ascii(key.tolist() if isinstance(key, np.ndarray | np.generic) else key)
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())
