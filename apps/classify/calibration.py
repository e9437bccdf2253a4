"""Weighs the recurrent and the n-gram scores, so that their sum gives honest probabilities."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit, log_softmax

PRIOR = np.array([0.5, 1.5, 0.0])  # decides when the dev set is too small to


def fit_mix(recurrent: np.ndarray, linear: np.ndarray, targets: np.ndarray, multi_label: bool) -> np.ndarray:
    """The two weights and the offset that make the boolean `targets` [texts, classes] likeliest."""
    terms = np.stack([recurrent, linear, np.ones_like(linear)], axis=-1).astype(float)
    # As in Platt scaling, soft targets keep a dev set with no mistakes from making the weights infinite.
    doubt = 1 / (len(targets) + 2)
    soft = (1 - doubt) * targets + doubt / (2 if multi_label else targets.shape[1])
    if not multi_label:
        known = targets.any(axis=1)  # a label that training never saw says nothing of the weights
        terms = terms[known]
        soft = soft[known]

    def loss(mix: np.ndarray) -> tuple[float, np.ndarray]:
        logits = terms @ mix
        if multi_label:
            likelihood = soft * log_expit(logits) + (1 - soft) * log_expit(-logits)
            probabilities = expit(logits)
        else:
            logs = log_softmax(logits, axis=1)
            likelihood = soft * logs
            probabilities = np.exp(logs)
        gradient = np.tensordot(probabilities - soft, terms, 2) + mix - PRIOR
        return np.square(mix - PRIOR).sum() / 2 - likelihood.sum(), gradient

    return minimize(loss, PRIOR, jac=True, bounds=[(0, None), (0, None), (None, None)]).x
