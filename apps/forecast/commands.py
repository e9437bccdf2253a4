"""`recurra forecast`."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from recurra.apps import forecast as app
from recurra.apps.console import options as shared
from recurra.apps.console.compare import compare as compare_cells
from recurra.apps.console.printing import print_figures, print_json
from recurra.apps.forecast.layout import check_steps
from recurra.apps.forecast.options import DESCENT_SETTINGS
from recurra.apps.formats import csv_line, reported, stream_series_rows

reading_options = shared.together(
    shared.once("--time", metavar="COL", help="The time column, or none to take the rows as equal steps."),
    click.option("--day-first/--month-first", default=None, help="How to read 01/02/2024, if no row shows."),
    click.option("--decimal", metavar=".|,", help="How to read 1,234, if no row shows."),
    click.option(
        "--missing", metavar="VALUE", multiple=True, help="A number that marks a missing value, or none."
    ),
)
column_options = shared.together(
    click.option("--target", metavar="COL", multiple=True, help="A column to forecast. [default: all]"),
    click.option(
        "--input", "inputs", metavar="COL", multiple=True, help="Another column to read. [default: all]"
    ),
)
HORIZON_HELP = "Rows ahead. 0 estimates the targets at each row from the other columns."
task_options = shared.together(
    click.argument("data"),
    shared.dev_option,
    column_options,
    click.option("--horizon", type=int, help=HORIZON_HELP),
    click.option("--lookback", type=int, help="Rows of history that a forecast reads."),
    click.option("--split", metavar="TRAIN,DEV,TEST", help="Rows or fractions. [default: 0.7,0.1,0.2]"),
    reading_options,
    shared.budget_options,
)


@click.group()
def forecast() -> None:
    """Forecast measurements over time, with intervals."""


@forecast.command()
@task_options
@shared.cell_option()
@shared.output_options
def train(**options: Any) -> None:
    """Train on a table of measurements, and export a SavedModel."""
    print(app.train(**options).path)


@forecast.command()
@shared.model_argument
@click.argument("data")
@click.option("--split", metavar="TRAIN,DEV,TEST", help="Score TEST. [default: what training did not see]")
@reading_options
@shared.encoding_option
@shared.json_option
def evaluate(model: str, as_json: bool, **options: Any) -> None:
    """Backtest an export beside its baselines."""
    print_figures(app.load(model).evaluate(**options), as_json)


@forecast.command()
@shared.model_argument
@shared.file_argument
@reading_options
@shared.encoding_option
@shared.json_option
def predict(model: str, file: str, as_json: bool, **reading: Any) -> None:
    """Print, as CSV, the rows that follow those of FILE or of standard input."""
    table = app.load(model).predict(file, **reading)
    if not as_json:
        sys.stdout.write(csv_line(table.columns))
    for time, numbers in zip(table.iloc[:, 0], table.iloc[:, 1:].to_numpy(), strict=True):
        if as_json:
            print_json(dict(zip(table.columns, [time, *(float(str(n)) for n in numbers)], strict=True)))
        else:
            sys.stdout.write(csv_line([time, *numbers]))


@forecast.command()
@task_options
@shared.cell_option(multiple=True)
@shared.json_option
def compare(cells: list[str], as_json: bool, **options: Any) -> None:
    """Train several cells under one budget, and print quality, time, latency and size."""

    def train_cell(cell: str, out: Path) -> app.Forecaster:
        unused = DESCENT_SETTINGS if cell == "esn" and set(cells) != {"esn"} else ()
        used = {name: value for name, value in options.items() if name not in unused}
        return app.train(cell=cell, out=out, **used)

    compare_cells(train_cell, cells, as_json)


@forecast.command()
@shared.file_argument
@column_options
@click.option("--horizon", type=int, default=1, show_default=True, help=HORIZON_HELP)
@click.option(
    "--rule",
    type=click.Choice(["tbptt", "rtrl"], case_sensitive=False),
    default="tbptt",
    help="Truncated backpropagation, or real-time recurrent learning. [default: tbptt]",
)
@shared.cell_option()
@click.option("--units", type=int, help="Width of the cell.")
@click.option("--learning-rate", type=float)
@click.option("--seed", type=int, default=0, help="[default: 0]")
@reading_options
@shared.encoding_option
def online(file: str, target: Sequence[str], inputs: Sequence[str], horizon: int, **options: Any) -> None:
    """Print a forecast for each row of FILE, or of standard input, as it arrives, and learn from it."""
    check_steps("--horizon", horizon, 0)
    from recurra.apps.forecast.online import forecast_stream

    reading = {name: options.pop(name) for name in ("time", "day_first", "decimal", "missing", "encoding")}
    reading |= {"measured": [*target, *inputs], "only_measured": bool(target and inputs)}
    with reported() as skipped:
        stream = stream_series_rows(file, skipped=skipped, **reading)
        for cells in forecast_stream(stream, target, inputs, horizon, **options):
            print(csv_line(cells), end="", flush=True)
