"""A rolling backtest: a forecast from every origin, by the model and by its baselines."""

from collections import defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from recurra.apps.forecast.baselines import Method, naive_methods
from recurra.apps.forecast.windows import Windows

if TYPE_CHECKING:
    from recurra.apps.serving.load import Export

MODEL = "model"


class Backtest:
    """Sums the errors at `origins`. Every method is scored on the same values: those that were measured."""

    def __init__(
        self,
        export: Export,
        windows: Windows,
        origins: np.ndarray,
        more: Mapping[str, Method] | None = None,
    ) -> None:
        self.export = export
        self.windows = windows
        self.origins = origins
        layout = windows.layout
        linear = "linear autoregression" if layout.horizon else "linear regression"
        baselines = naive_methods(windows) | {linear: lambda chunk: self.run("linear", chunk)["forecast"]}
        baselines |= more or {}
        shape = (layout.steps, len(layout.targets))
        self.counts = np.zeros(shape)
        self.covered = np.zeros(shape)
        self.absolute: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(shape))
        self.squared: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(shape))
        for chunk in windows.chunks(origins):
            truth = windows.future(chunk).astype(float)
            answer = self.run("serving_default", chunk)
            known = ~np.isnan(truth)
            self.counts += known.sum(axis=0)
            self.covered += ((answer["lower"] <= truth) & (truth <= answer["upper"])).sum(axis=0)
            forecasts = {MODEL: answer["forecast"]} | {name: run(chunk) for name, run in baselines.items()}
            for name, forecast in forecasts.items():
                errors = np.where(known, forecast - truth, 0)
                self.absolute[name] += np.abs(errors).sum(axis=0)
                self.squared[name] += np.square(errors).sum(axis=0)
        self.variance = np.take(layout.deviation, layout.target_places) ** 2

    def run(self, signature: str, origins: np.ndarray) -> dict[str, np.ndarray]:
        return self.export.run(signature, history=self.windows.history(origins))

    def errors(self, method: str, targets: slice = slice(None)) -> dict[str, float]:
        """MAE and RMSE in the user's units, and MSE on standardised data."""
        squared = self.squared[method]
        return {
            "mae": self._mean(self.absolute[method], targets),
            "rmse": self._mean(squared, targets) ** 0.5,
            "mse": self._mean(squared / self.variance, targets),
        }

    def summary(self, targets: slice = slice(None)) -> dict[str, float]:
        return self.errors(MODEL, targets) | {"coverage": self._mean(self.covered, targets)}

    def _mean(self, sums: np.ndarray, targets: slice) -> float:
        return float(sums[:, targets].sum() / self.counts[:, targets].sum())

    def by_method(self) -> dict[str, dict[str, float]]:
        return {method: self.errors(method) for method in self.squared}

    def by_target(self) -> dict[str, dict[str, float]]:
        names = enumerate(self.windows.layout.targets)
        return {name: self.summary(slice(i, i + 1)) for i, name in names if self.counts[:, i].any()}

    def verdict(self) -> str:
        rows = self.by_method()
        ours = rows.pop(MODEL)
        best = {figure: min(rows, key=lambda name: rows[name][figure]) for figure in ("mse", "mae")}
        losses = [
            f"{name} has a lower {figure.upper()} than the model ({rows[name][figure]:.4g} against "
            f"{ours[figure]:.4g})"
            for figure, name in best.items()
            if rows[name][figure] < ours[figure]
        ]
        if losses:
            return f"A baseline wins: {', and '.join(losses)}."
        return f"No baseline beats the model. The closest is {best['mse']}."

    def figures(self) -> dict[str, Any]:
        totals = {"windows": len(self.origins), "values": int(self.counts.sum())}
        tables = {"method": self.by_method(), "target": self.by_target()}
        return totals | self.summary() | {"verdict": self.verdict()} | tables
