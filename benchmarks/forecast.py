"""The forecasting app against its baselines, on test rows, with default settings.

python benchmarks/forecast.py [--data FOLDER] [--case NAME ...] [--cell NAME] [--seed N]
"""

import argparse
import tempfile
import time
from pathlib import Path

from harness import DATA, print_table

POWER = "LV ActivePower (kW)"
WIND = ["Wind Speed (m/s)", "Wind Direction (°)"]
CASES = {
    "ETTh1": ("ett/ETTh1.csv", {"horizon": 96, "lookback": 720, "split": "8640,2880,2880"}),
    "wind-1h": ("wind/T1.csv", {"horizon": 6, "target": POWER}),
    "wind-6h": ("wind/T1.csv", {"horizon": 36, "target": POWER}),
    "wind-now": ("wind/T1.csv", {"horizon": 0, "target": POWER, "inputs": WIND}),
    "airline": ("airline/passengers.csv", {"horizon": 12}),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--case", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--cell")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    from recurra.apps import forecast

    for case in options.case:
        file, problem = CASES[case]
        with tempfile.TemporaryDirectory() as out:
            began = time.perf_counter()
            model = forecast.train(
                options.data / file, out=out, cell=options.cell, seed=options.seed, **problem
            )
            seconds = time.perf_counter() - began
            figures = model.evaluate(options.data / file)
        blend = ", ".join(f"{name} {share:.0%}" for name, share in model.export.metadata["blend"].items())
        print(
            f"{case}: look-back {model.layout.lookback}, {figures['windows']:,} windows, interval coverage "
            f"{figures['coverage']:.1%}, blend {blend}, trained and exported in {seconds:.0f} s\n"
        )
        rows = [
            (name, *(f"{value:.4g}" for value in row.values())) for name, row in figures["method"].items()
        ]
        print_table([case, "MAE", "RMSE", "standardised MSE"], rows)


if __name__ == "__main__":
    main()
