"""What is fitted after the network: the blend of forecasts, the interval's width and a floor."""

import itertools

import numpy as np

COVERAGE = 0.8
BLEND_PARTS = 20
LEAST_ZEROS = 0.005
MOST_DIP = 0.01  # below zero, in deviations


def best_blend(forecasts: np.ndarray, truth: np.ndarray, trials: float) -> np.ndarray:
    """Shares that add up to 1, for the least squared error of `forecasts` [members, ...].

    The fewer the independent `trials` behind them, the closer to equal the shares are kept.
    """
    errors = (forecasts - truth)[:, ~np.isnan(truth)].astype(float)
    products = errors @ errors.T
    products += np.eye(len(errors)) * products.diagonal().min() / trials
    grid = np.array(list(itertools.product(range(BLEND_PARTS + 1), repeat=len(errors))))
    shares = grid[grid.sum(axis=1) == BLEND_PARTS] / BLEND_PARTS
    return shares[np.einsum("si,ij,sj->s", shares, products, shares).argmin()]


def best_stretch(forecast: np.ndarray, below: np.ndarray, above: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """For each target, the factor at which the interval holds `COVERAGE` of the truth (split conformal)."""
    needed = np.abs(truth - forecast) / np.maximum(np.where(truth < forecast, below, above), 1e-9)
    level = min(1.0, COVERAGE * (1 + 1 / len(truth)))
    known = (column[~np.isnan(column)] for column in needed.reshape(-1, truth.shape[-1]).T)
    return np.array([np.quantile(column, level) if len(column) else 1.0 for column in known])


def settled_stretch(on_dev: np.ndarray, on_train: np.ndarray) -> np.ndarray:
    """Dev rows that are easier than those that the model was fitted on are a calm spell, so they count half."""
    return np.maximum(on_dev, np.sqrt(on_dev * on_train))


def floors(train: np.ndarray) -> np.ndarray:
    """Its least value for a column that rests at zero and hardly goes below, such as power or sales."""
    least = np.nanmin(train, axis=0)
    rests = (train == 0).sum(axis=0) >= np.maximum(LEAST_ZEROS * (~np.isnan(train)).sum(axis=0), 3)
    return np.where(rests & (least >= -MOST_DIP * np.nanstd(train, axis=0)), least, np.finfo("float32").min)
