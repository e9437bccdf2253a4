"""A dev set that training has not seen: held out for users who bring none, and checked for those who do."""

import hashlib
import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np

from recurra.apps.data.store import ExampleStore

DEV_SHARE = 0.1
MAX_DEV_EXAMPLES = 2000
MAX_SHARE_OF_ONE_TEXT = 0.25  # of the dev set


def identities(examples: ExampleStore, text: Callable[[Any], str]) -> np.ndarray:
    """A number for each example. Texts that differ only in case, spacing or final punctuation share one."""

    def folded(example: Any) -> str:
        letters = "".join(unicodedata.normalize("NFKC", text(example)).casefold().split())
        return letters.rstrip(".!?。") or letters

    return np.fromiter(map(_hash, map(folded, examples)), np.uint64, len(examples))


def choose_dev(
    examples: ExampleStore,
    key: Callable[[Any], Any],
    label: Callable[[Any], Any] | None = None,
    groups: np.ndarray | None = None,
) -> np.ndarray:
    """Which examples to hold out: a tenth, or 2,000 if that is fewer, or none if none can be spared.

    The choice goes by a hash of each key, so it does not depend on the seed or the order of the rows.

    Args:
        examples: What to split.
        key: Gives an example's text, or a list of strings. Examples with equal keys stay together.
        label: Gives an example's class, or a list of classes. Each class keeps an example in train.
        groups: A number for each example. Those with equal numbers stay together too.
    """
    hashes = np.fromiter(map(_hash, map(key, examples)), np.uint64, len(examples))
    if groups is not None:
        distinct, group = np.unique(groups, return_inverse=True)
        least = np.full(len(distinct), np.iinfo(np.uint64).max, np.uint64)
        np.minimum.at(least, group, hashes)
        hashes = least[group]
    last_of_class: dict[Any, int] = {}
    labels = map(label, examples) if label else [None] * len(hashes)
    for code, classes in zip(hashes.tolist(), labels, strict=True):
        for name in classes if isinstance(classes, list | tuple | set | np.ndarray) else [classes]:
            last_of_class[name] = max(code, last_of_class.get(name, 0))

    wanted = max(1, min(round(DEV_SHARE * len(examples)), MAX_DEV_EXAMPLES))
    codes, counts = np.unique(hashes, return_counts=True)
    spare = ~np.isin(codes, np.array(list(last_of_class.values()), np.uint64))
    if not spare.any():
        return np.zeros(len(examples), bool)
    spare &= counts <= max(int(MAX_SHARE_OF_ONE_TEXT * wanted), int(counts[spare].min()))
    codes = codes[spare]
    counts = counts[spare]
    return np.isin(hashes, codes[: np.searchsorted(np.cumsum(counts), wanted) + 1])


def _hash(key: Any) -> int:
    text = ascii(key.tolist() if isinstance(key, np.ndarray | np.generic) else key)
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())
