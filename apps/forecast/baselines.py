"""The forecasts that a model has to beat. Each maps origins to [windows, steps, targets], in users' units."""

import importlib.util
import logging
import warnings
from collections.abc import Callable

import numpy as np

from recurra.apps.errors import only_errors_from
from recurra.apps.forecast.windows import Windows

Method = Callable[[np.ndarray], np.ndarray]

LAST_VALUE = "last value"
ARMA_ORDER = (2, 0, 1)
HMM_STATES = 8
HMM_ROWS_A_STATE = 20
MOST_FITTED_ROWS = 3000
LEAST_FITTED_ROWS = 50
log = logging.getLogger("recurra")


def naive_methods(windows: Windows) -> dict[str, Method]:
    """Last value and seasonal naive. A missing value gives way to the latest one of its kind."""
    layout = windows.layout
    if layout.horizon == 0:
        return {}
    values = windows.values[:, layout.target_places]
    latest = _carried(values, 1)
    latest = np.where(np.isnan(latest), np.take(layout.mean, layout.target_places), latest)
    seasonal = _carried(values, layout.season)

    def last_value(origins: np.ndarray) -> np.ndarray:
        return np.repeat(latest[origins - 1, None], layout.steps, axis=1)

    def seasonal_naive(origins: np.ndarray) -> np.ndarray:
        rows = origins[:, None] - layout.season + np.arange(layout.steps) % layout.season
        found = seasonal[np.maximum(rows, 0)]
        return np.where(np.isnan(found) | (rows < 0)[..., None], last_value(origins), found)

    return {LAST_VALUE: last_value} | ({"seasonal naive": seasonal_naive} if layout.season > 1 else {})


def _carried(values: np.ndarray, period: int) -> np.ndarray:
    import pandas as pd

    return pd.DataFrame(values).groupby(np.arange(len(values)) % period).ffill().to_numpy()


def fitted_methods(windows: Windows, first: int) -> dict[str, Method]:
    """The baselines that are fitted here, on the rows before `first`."""
    layout = windows.layout
    known = ~np.isnan(windows.values[:first, layout.target_places])
    if known[-MOST_FITTED_ROWS if layout.horizon else 0 :].sum(axis=0).min() < LEAST_FITTED_ROWS:
        names = "ARMA and the HMM need" if layout.horizon else "Gradient boosting needs"
        log.info(f"{names} {LEAST_FITTED_ROWS} values before the scored rows, and the data has fewer.")
        return {}
    if layout.horizon == 0:
        return {"gradient boosting": _boosting(windows, first)}
    if not all(map(importlib.util.find_spec, ("statsmodels", "hmmlearn"))):
        log.info("For ARMA and a Gaussian HMM as well, install Recurra with its `baselines` extra.")
        return {}
    return {"ARMA": _state_space(_arma, windows, first), "Gaussian HMM": _state_space(_hmm, windows, first)}


def _boosting(windows: Windows, first: int) -> Method:
    from sklearn.ensemble import HistGradientBoostingRegressor

    layout = windows.layout
    rows = windows.values[:, layout.visible]
    models = []
    rows = rows[:, ~np.isnan(rows[:first]).all(axis=0)]
    for target in windows.values[:first, layout.target_places].T:
        known = ~np.isnan(target)
        models.append(HistGradientBoostingRegressor(random_state=0).fit(rows[:first][known], target[known]))
    return lambda origins: np.stack([model.predict(rows[origins]) for model in models], axis=1)[:, None]


# Each row's state as the rows before it predict it [rows, states], the transition, and each state's value.
StateSpace = tuple[np.ndarray, np.ndarray, np.ndarray]


def _state_space(fit: Callable[[np.ndarray, int], StateSpace], windows: Windows, first: int) -> Method:
    start = max(first - MOST_FITTED_ROWS, 0)
    parts = []
    for target in windows.values[start:, windows.layout.target_places].T.astype(float):
        mean = np.nanmean(target[: first - start])
        deviation = np.nanstd(target[: first - start])
        with warnings.catch_warnings(record=True):  # a fit that did not converge is still a baseline
            states, transition, value = (
                fit((target - mean) / deviation, first - start)
                if deviation
                else (np.zeros((len(target), 1)), np.eye(1), np.zeros(1))
            )
        ahead = [value]
        for _ in range(windows.layout.steps - 1):
            ahead.append(transition @ ahead[-1])
        parts.append((states, deviation * np.transpose(ahead), mean))
    return lambda origins: np.stack(
        [states[origins - start] @ to + mean for states, to, mean in parts], axis=2
    )


def _arma(values: np.ndarray, fitted: int) -> StateSpace:
    from statsmodels.tsa.arima.model import ARIMA

    fit = ARIMA(values[:fitted], order=ARMA_ORDER, trend="n").fit(cov_type="none")
    filtered = fit.apply(values).filter_results
    return filtered.predicted_state.T, filtered.transition[..., 0].T, filtered.design[0, :, 0]


def _hmm(values: np.ndarray, fitted: int) -> StateSpace:
    from hmmlearn.hmm import GaussianHMM

    known = np.flatnonzero(~np.isnan(values[:fitted]))
    runs = [len(run) for run in np.split(known, np.flatnonzero(np.diff(known) > 1) + 1)]
    count = min(HMM_STATES, len(np.unique(values[known])), len(known) // HMM_ROWS_A_STATE)
    model = GaussianHMM(count, n_iter=30, transmat_prior=1.01, means_weight=1e-3, random_state=0)
    with only_errors_from("hmmlearn"):
        model.fit(values[known, None], runs)
    means = model.means_[:, 0]
    variances = model.covars_[:, 0, 0]
    # The library's own posteriors look at later rows too, so the filter is run here.
    scores = np.nan_to_num(-0.5 * ((values[:, None] - means) ** 2 / variances + np.log(variances)))
    likelihoods = np.exp(scores - scores.max(axis=1, keepdims=True)) + 1e-100
    states = np.empty_like(likelihoods)
    belief = np.full(count, 1 / count)
    for row, likelihood in enumerate(likelihoods):
        states[row] = belief
        belief = (belief * likelihood) @ model.transmat_
        belief /= belief.sum()
    return states, model.transmat_, means
