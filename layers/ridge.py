"""Ridge regression in closed form, from sums that grow a block of rows at a time."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np


class Fit(NamedTuple):
    penalty: float
    weights: np.ndarray  # [features + 1, outputs]; the last row is the intercept
    error: float


class Moments:
    """The sums of x'x and x'y, where x ends in a column of ones for the intercept."""

    def __init__(self, features: int, outputs: int) -> None:
        self.xx = np.zeros((features + 1, features + 1))
        self.xy = np.zeros((features + 1, outputs))

    @property
    def rows(self) -> int:
        return round(self.xx[-1, -1])

    def add(self, parts: list[np.ndarray], y: np.ndarray) -> None:
        """`parts` are the columns of x."""
        x = np.concatenate([*parts, np.ones((len(y), 1))], axis=1)  # in float64, which small penalties need
        self.xx += x.T @ x
        self.xy += x.T @ y

    def __iadd__(self, other: Moments) -> Moments:
        self.xx += other.xx
        self.xy += other.xy
        return self

    def solve(self, penalty: float) -> np.ndarray:
        """[features + 1, outputs], for least mean squared error + `penalty` * |w|^2, intercept aside."""
        diagonal = np.append(np.full(len(self.xx) - 1, penalty * self.rows), 0)
        # Not Cholesky, which fails once the penalty is as small as the sums' rounding.
        return np.linalg.solve(self.xx + np.diag(diagonal), self.xy)

    def search(self, penalties: Iterable[float], error: Callable[[np.ndarray], float]) -> Fit:
        """The first of the fits whose weights have the least `error`."""

        def fit(penalty: float) -> Fit:
            weights = self.solve(penalty)
            return Fit(float(penalty), weights, error(weights))

        return min(map(fit, penalties), key=lambda each: each.error)

    def excess_error(self, weights: np.ndarray) -> float:
        """The sum of squared errors, less y'y, which is the same for all weights."""
        return float(np.sum(weights * (self.xx @ weights - 2 * self.xy)))
