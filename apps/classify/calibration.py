"""Weighs the scores of a classifier's parts, so that their sum gives honest probabilities."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit, log_softmax


def fit_mix(scores: np.ndarray, targets: np.ndarray, multi_label: bool, prior: Sequence[float]) -> np.ndarray:
    """The parts' weights, and an offset, that make the boolean `targets` [texts, classes] likeliest.

    Args:
        scores: [parts, texts, classes].
        prior: The weights that decide where the dev set is too small to.
    """
    terms = np.stack([*scores, np.ones_like(scores[0])], axis=-1).astype(float)
    start = np.array([*prior, 0.0])
    # As in Platt scaling, soft targets keep a dev set with no mistakes from making the weights infinite.
    doubt = 1 / (len(targets) + 2)
    soft = (1 - doubt) * targets + doubt / (2 if multi_label else targets.shape[1])
    if not multi_label:
        known = targets.any(axis=1)  # a label that training never saw says nothing of the weights
        terms = terms[known]
        soft = soft[known]

    def loss(mix: np.ndarray) -> tuple[float, np.ndarray]:
        total, probabilities = likelihood(terms @ mix, soft, multi_label)
        gradient = np.tensordot(probabilities - soft, terms, 2) + mix - start
        return np.square(mix - start).sum() / 2 - total, gradient

    return minimize(loss, start, jac=True, bounds=[(0, None)] * len(prior) + [(None, None)]).x


def likelihood(logits: np.ndarray, targets: np.ndarray, multi_label: bool) -> tuple[float, np.ndarray]:
    """The summed logarithm of the targets' likelihood, and the probabilities."""
    if multi_label:
        logs = targets * log_expit(logits) + (1 - targets) * log_expit(-logits)
        return logs.sum(dtype=float), expit(logits)
    logs = log_softmax(logits, axis=1)
    return (targets * logs).sum(dtype=float), np.exp(logs)
