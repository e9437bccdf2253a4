"""`recurra forecast`."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from recurra.apps import console
from recurra.apps import forecast as app
from recurra.apps.compare import compare as compare_cells
from recurra.apps.forecast.layout import check_steps
from recurra.apps.forecast.request import DESCENT_SETTINGS
from recurra.apps.formats import csv_line, reported, stream_series_rows
from recurra.apps.startup import import_tensorflow

reading_options = console.together(
    console.once("--time", metavar="COL", help="The time column, or none to take the rows as equal steps."),
    click.option("--day-first/--month-first", default=None, help="How to read 01/02/2024, if no row shows."),
    click.option("--decimal", metavar=".|,", help="How to read 1,234, if no row shows."),
    click.option(
        "--missing", metavar="VALUE", multiple=True, help="A number that marks a missing value, or none."
    ),
)
column_options = console.together(
    click.option("--target", metavar="COL", multiple=True, help="A column to forecast. [default: all]"),
    click.option(
        "--input", "inputs", metavar="COL", multiple=True, help="Another column to read. [default: all]"
    ),
)
HORIZON_HELP = "Rows ahead. 0 estimates the targets at each row from the other columns."
task_options = console.together(
    click.argument("data"),
    console.dev_option,
    column_options,
    click.option("--horizon", type=int, help=HORIZON_HELP),
    click.option("--lookback", type=int, help="Rows of history that a forecast reads."),
    click.option("--split", metavar="TRAIN,DEV,TEST", help="Rows or fractions. [default: 0.7,0.1,0.2]"),
    reading_options,
    console.budget_options,
)


@click.group()
def forecast() -> None:
    """Forecast measurements over time, with intervals."""


@forecast.command()
@task_options
@console.cell_option()
@console.output_options
def train(**options: Any) -> None:
    """Train on a table of measurements, and export a SavedModel."""
    print(app.train(started=console.STARTED, **options).path)


@forecast.command()
@console.model_argument
@click.argument("data")
@click.option("--split", metavar="TRAIN,DEV,TEST", help="Score TEST. [default: what training did not see]")
@reading_options
@console.encoding_option
@console.json_option
def evaluate(model: str, as_json: bool, **options: Any) -> None:
    """Backtest an export beside its baselines."""
    console.print_figures(app.load(model).evaluate(**options), as_json)


@forecast.command()
@console.model_argument
@console.file_argument
@reading_options
@console.encoding_option
@console.json_option
def predict(model: str, file: str, as_json: bool, **reading: Any) -> None:
    """Print, as CSV, the rows that follow those of FILE or of standard input."""
    table = app.load(model).predict(file, **reading)
    if not as_json:
        sys.stdout.write(csv_line(table.columns))
    for time, numbers in zip(table.iloc[:, 0], table.iloc[:, 1:].to_numpy(), strict=True):
        if as_json:
            console.print_json(
                dict(zip(table.columns, [time, *(float(str(n)) for n in numbers)], strict=True))
            )
        else:
            sys.stdout.write(csv_line([time, *numbers]))


@forecast.command()
@task_options
@console.cell_option(multiple=True)
@console.json_option
def compare(cells: list[str], as_json: bool, **options: Any) -> None:
    """Train several cells under one budget, and print quality, time, latency and size."""

    def train_cell(cell: str, out: Path) -> app.Forecaster:
        unused = dict.fromkeys(DESCENT_SETTINGS) if cell == "esn" and set(cells) != {"esn"} else {}
        return app.train(cell=cell, out=out, **options | unused)

    compare_cells(train_cell, cells, as_json)


@forecast.command()
@console.file_argument
@column_options
@click.option("--horizon", type=int, default=1, show_default=True, help=HORIZON_HELP)
@click.option(
    "--rule",
    type=click.Choice(["tbptt", "rtrl"], case_sensitive=False),
    default="tbptt",
    help="Truncated backpropagation, or real-time recurrent learning. [default: tbptt]",
)
@console.cell_option()
@click.option("--units", type=int, help="Width of the cell.")
@click.option("--learning-rate", type=float)
@click.option("--seed", type=int, default=0, help="[default: 0]")
@reading_options
@console.encoding_option
def online(file: str, target: Sequence[str], inputs: Sequence[str], horizon: int, **options: Any) -> None:
    """Print a forecast for each row of FILE, or of standard input, as it arrives, and learn from it."""
    check_steps("--horizon", horizon, 0)
    import_tensorflow()
    from recurra.apps.forecast.online import forecast_stream

    reading = {name: options.pop(name) for name in ("time", "day_first", "decimal", "missing", "encoding")}
    reading |= {"measured": [*target, *inputs], "only_measured": bool(target and inputs)}
    with reported() as skipped:
        stream = stream_series_rows(file, skipped=skipped, **reading)
        for cells in forecast_stream(stream, target, inputs, horizon, **options):
            print(csv_line(cells), end="", flush=True)
