"""`forecast online` on the wind turbine's first rows: each rule against last value, one hour ahead.

python benchmarks/forecast_online.py [--data FOLDER] [--rows N]

Every forecast is made before its row is seen, and the errors of the untrained start count too.
"""

import argparse
import itertools
from pathlib import Path

import numpy as np
from harness import DATA, print_table

HORIZON = 6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--rows", type=int, default=8000)
    options = parser.parse_args()
    from recurra.apps.forecast.online import RULES, OnlineForecaster
    from recurra.apps.formats import stream_series_rows

    rows = list(itertools.islice(stream_series_rows(options.data / "wind" / "T1.csv"), options.rows))
    steps = np.cumsum([1 + row.missed for row in rows])
    power = np.full(steps[-1] + HORIZON + 1, np.nan)
    power[steps] = [row.values[0] for row in rows]
    truth = power[steps[:, None] + 1 + np.arange(HORIZON)]
    forecasts = {"last value": power[steps, None]}
    for rule in RULES:
        forecaster = OnlineForecaster(len(rows[0].values), [0], HORIZON, rule)
        forecasts[rule] = np.array([forecaster.forecast(row.values, row.missed)[:, 0] for row in rows])
    table = [
        (name, f"{np.nanmean(abs(made - truth)):.1f}", f"{np.nanmean((made - truth) ** 2) ** 0.5:.1f}")
        for name, made in forecasts.items()
    ]
    print_table(["method", "MAE", "RMSE"], table)


if __name__ == "__main__":
    main()
