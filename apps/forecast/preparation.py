"""From a table of measurements to a forecaster that is ready to train."""

import dataclasses
import logging
from typing import Any

import numpy as np

from recurra.apps.errors import UserError
from recurra.apps.forecast import seasons
from recurra.apps.forecast.calibration import floors
from recurra.apps.forecast.config import ForecastConfig
from recurra.apps.forecast.gathering import gather_rows, plotted_times
from recurra.apps.forecast.layout import Layout, choose_columns, find_column
from recurra.apps.forecast.linear import LinearFit, fit_linear
from recurra.apps.forecast.network import ForecastNetwork
from recurra.apps.forecast.options import Options, check_recipe
from recurra.apps.forecast.request import Request, read_request
from recurra.apps.forecast.rows import DEV, TEST, TRAIN, Rows
from recurra.apps.forecast.task import ForecastTask
from recurra.apps.forecast.windows import Windows, filled
from recurra.apps.formats import Series
from recurra.apps.versions.continuing import continued, earlier_run, model_shape

LEAST_WINDOWS = {"training": 8, "dev": 2}
MOST_MEASURED_SEQUENCES = 2000
LEAST_MOVE = 1e-3
UNITS = 128
SHORT_SERIES_UNITS = 64
SHORT_SERIES_WINDOWS = 2000
RESERVOIR_UNITS = 256
DROPOUT = 0.4
ESTIMATE_DROPOUT = 0.1  # at horizon 0
log = logging.getLogger("recurra")


def prepare(options: Options, format: int, request: Request | None = None) -> ForecastTask:
    """`request` is the data, if it has been read already."""
    run = earlier_run(options, ForecastNetwork, lookback=options.lookback)
    before = run.model.config if run else None
    if before:
        check_recipe(options, before.cell)
    request = request or read_request(options, before.series_options(before.reading) if before else None)
    layout = _same_layout(before, options, request) if before else _new_layout(options, request)
    rows, seen = gather_rows(layout, request, format, run)

    standardised = dataclasses.replace(rows, values=layout.standardised(rows.values))
    train = standardised.windows(layout, TRAIN)
    dev = standardised.windows(layout, DEV)
    _say_choices(layout, request.series, rows)
    _check_enough("training", train, rows.count(TRAIN))
    _check_enough("dev", dev, rows.count(DEV))
    linear = fit_linear(train, dev)
    # Format 1 remembered only what the user said about the times.
    reading = request.series.reading if format > 1 else {"time": options.time, "day_first": options.day_first}
    if run:
        network = continued(run.model, options, seen=seen, reading=reading)
    else:
        shape = _shape(options, linear, train)
        network = ForecastNetwork(ForecastConfig(**layout.to_dict(), **shape, seen=seen, reading=reading))
    network.set_linear(linear)
    network.floor.assign(floors(rows.values[np.isin(rows.roles, (TRAIN, DEV))][:, layout.target_places]))
    return ForecastTask(network, train, dev, rows, plotted_times(request, len(rows.values)))


def _say_choices(layout: Layout, series: Series, rows: Rows) -> None:
    if series.time_name is None:
        time = "There is no time column, so each row is one step, in the order given."
    else:
        step = seasons.describe_step(layout.step_seconds) if layout.step_seconds else f"{series.step}"
        time = f"Time is from {series.time_name!r}, in steps of {step}."
    targets, columns = (", ".join(map(repr, names)) for names in (layout.targets, layout.columns))
    log.info(
        f"Forecasting {targets} from {columns}, with horizon {layout.horizon} and look-back {layout.lookback}."
    )
    log.info(time)
    train, dev, test = map(rows.count, (TRAIN, DEV, TEST))
    log.info(f"Split, in time order: {train:,} training, {dev:,} dev and {test:,} test rows.")


def _new_layout(options: Options, request: Request) -> Layout:
    series = request.series
    horizon = options.horizon
    assert horizon is not None
    columns, targets = choose_columns(series.names, request.targets, request.inputs, horizon)
    train = series.values[: request.ends.train, [series.names.index(name) for name in columns]]
    if empty := [name for name, column in zip(columns, train.T, strict=True) if np.isnan(column).all()]:
        raise UserError(
            f"The column {empty[0]!r} has no value in the {len(train):,} training rows. "
            "Change --split, or name the columns to use with --target and --input."
        )
    mean = np.nanmean(train, axis=0)
    varies = np.nanmax(train, axis=0) > np.nanmin(train, axis=0)
    deviation = np.where(varies, np.nanstd(train, axis=0), np.maximum(np.abs(mean), 1))
    own = ((train - mean) / deviation)[:, [columns.index(name) for name in targets]]
    season, cycles = seasons.find_cycles(series, own)
    return Layout(
        columns,
        targets,
        options.lookback or seasons.default_lookback(horizon, cycles, len(train)),
        horizon,
        season,
        horizon > 0 and seasons.drifts(own),
        seasons.step_seconds(series),
        mean.tolist(),
        deviation.tolist(),
    )


def _same_layout(layout: Layout, options: Options, request: Request) -> Layout:
    targets = {layout.columns[find_column(layout.columns, name, "--target")] for name in request.targets}
    inputs = {layout.columns[find_column(layout.columns, name, "--input")] for name in request.inputs}
    for option, changed, kept in (
        ("--horizon", options.horizon not in (None, layout.horizon), layout.horizon),
        ("--target", targets and targets != set(layout.targets), layout.targets),
        ("--input", inputs and inputs | set(layout.targets) != set(layout.columns), layout.columns),
    ):
        if changed:
            raise UserError(f"{option} cannot change with --from. That model has {kept}.")
    return layout


def _check_enough(part: str, windows: Windows, rows: int) -> None:
    layout = windows.layout
    if len(windows) < LEAST_WINDOWS[part] or part == "training" and rows < layout.lookback + layout.horizon:
        raise UserError(
            f"The {rows:,} {part} rows are too few for a look-back of {layout.lookback} and a horizon of "
            f"{layout.horizon}. Give more rows, another --split, or a shorter --lookback or --horizon."
        )


def _shape(options: Options, linear: LinearFit, train: Windows) -> dict[str, Any]:
    """The network reads the targets together only where that helped linear autoregression."""
    layout = train.layout
    units = UNITS if len(train) > SHORT_SERIES_WINDOWS else SHORT_SERIES_UNITS
    dropout = DROPOUT if layout.horizon else ESTIMATE_DROPOUT
    shape = model_shape(options, cell="gru", units=units, layers=1, dropout=dropout)
    if shape["cell"] == "esn" and options.units is None:
        shape["units"] = RESERVOIR_UNITS
    segment = seasons.segment_length(layout.lookback, layout.season)
    move = _usual_move(train) if layout.drifts else 1.0
    return shape | {"segment": segment, "together": linear.is_joint, "move": move}


def _usual_move(train: Windows) -> float:
    """The targets' deviation within a window."""
    origins = train.sample(MOST_MEASURED_SEQUENCES // len(train.layout.columns))
    history = train.history(origins)[..., train.layout.target_places]
    rows = filled(np.concatenate([history, train.future(origins)], axis=1))
    return max(float(rows.var(axis=1).mean()) ** 0.5, LEAST_MOVE)
