"""The report's tables and plots."""

import logging

import numpy as np

from recurra.apps.forecast.backtest import Backtest
from recurra.apps.reports.sections import LineChart, Table

MOST_PLOTTED_TARGETS = 8
PLOTTED_ROWS = 240


def report_sections(part: str, backtest: Backtest, times: np.ndarray) -> list[Table | LineChart]:
    logging.getLogger("recurra").info(f"{part} rows: {backtest.verdict()}")
    note = f"{backtest.verdict()} MAE and RMSE are in the data's units, and MSE is on standardised data."
    return [
        Table.of(f"{part} rows: the model and its baselines", "method", backtest.by_method(), note),
        Table.of(f"{part} rows: targets", "target", backtest.by_target()),
        *_forecast_plots(backtest, times),
        *([_error_by_step(backtest)] if backtest.windows.layout.steps > 1 else []),
    ]


def _forecast_plots(backtest: Backtest, times: np.ndarray) -> list[LineChart]:
    """The last rows, covered by forecasts laid end to end."""
    windows = backtest.windows
    last = backtest.origins[-1]
    layout = windows.layout
    origins = last - layout.steps * np.arange(max(PLOTTED_ROWS // layout.steps, 1))[::-1]
    origins = origins[origins >= backtest.origins[0]]
    rows = slice(origins[0], min(last + layout.steps, len(windows.values)))
    answer = backtest.run("serving_default", origins) | {"truth": windows.future(origins)}
    lines = {
        name: v.reshape(-1, len(layout.targets))[: rows.stop - rows.start].T for name, v in answer.items()
    }
    note = f"A new forecast starts every {layout.steps} rows. " if layout.steps > 1 else ""
    return [
        LineChart(
            name,
            times[rows],
            {"truth": lines["truth"][i], "forecast": lines["forecast"][i]},
            band=(lines["lower"][i], lines["upper"][i]),
            note=note + "The band is the 80% interval.",
        )
        for i, name in enumerate(layout.targets[:MOST_PLOTTED_TARGETS])
    ]


def _error_by_step(backtest: Backtest) -> LineChart:
    counts = backtest.counts.sum(axis=1)
    counts[counts == 0] = np.nan
    curves = {
        name: (sums / backtest.variance).sum(axis=1) / counts for name, sums in backtest.squared.items()
    }
    return LineChart("Standardised MSE", np.arange(1, len(counts) + 1), curves, x_label="rows ahead")
