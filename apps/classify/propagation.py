"""Improves a teacher's answers from the shape of the unlabelled text: near neighbours tend to share a class."""

from typing import NamedTuple

import numpy as np
import scipy.sparse
from sklearn.neighbors import NearestNeighbors

NEIGHBOURS = 7  # a text that is in the pool is one of its own
MOST_POOLED = 20_000  # of the taught texts
PASSES = 5
SHARES = (0.0, 0.4, 0.75)  # of an answer that its neighbours may give; the dev examples choose


class Answers(NamedTuple):
    """One model's probabilities [texts, classes]."""

    taught: np.ndarray
    dev: np.ndarray  # for the examples that it holds out
    dev_rows: slice  # where those are among all dev examples


class Neighbourhoods:
    """From vectors of length one: those of the texts to teach, of the labelled ones, and of the dev examples."""

    def __init__(self, taught: np.ndarray, labelled: np.ndarray, dev: np.ndarray) -> None:
        self._pooled = min(len(taught), MOST_POOLED)
        pool = np.concatenate([taught[: self._pooled], labelled])
        search = NearestNeighbors(n_neighbors=min(NEIGHBOURS, len(pool)), algorithm="brute").fit(pool)
        self._of_taught = scipy.sparse.csr_array(search.kneighbors_graph(taught), dtype="float32")
        self._of_dev = scipy.sparse.csr_array(search.kneighbors_graph(dev), dtype="float32")

    def spread(self, own: Answers, labels: np.ndarray, is_known: np.ndarray, share: float) -> Answers:
        """Each answer takes a `share` from its neighbours: other answers, and those `labels` that the model knows."""
        has_vote = np.concatenate([np.ones(self._pooled), is_known], dtype="float32")[:, None]

        def blended(
            neighbours: scipy.sparse.csr_array, answers: np.ndarray, taught: np.ndarray
        ) -> np.ndarray:
            votes = neighbours @ (has_vote * np.concatenate([taught[: self._pooled], labels]))
            voters = neighbours @ has_vote
            return np.where(
                voters > 0, (1 - share) * answers + share * votes / np.maximum(voters, 1), answers
            )

        taught = own.taught
        for _ in range(PASSES):
            taught = blended(self._of_taught, own.taught, taught)
        return Answers(taught, blended(self._of_dev[own.dev_rows], own.dev, taught), own.dev_rows)
