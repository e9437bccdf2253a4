"""From a table of measurements to a forecaster that is ready to train."""

import dataclasses
import logging
from collections.abc import Callable
from typing import Any

import numpy as np

from recurra.apps.errors import UserError
from recurra.apps.forecast import seasons
from recurra.apps.forecast.calibration import floors
from recurra.apps.forecast.gathering import gather_rows, plotted_times
from recurra.apps.forecast.layout import Layout, choose_columns, find_column
from recurra.apps.forecast.linear import LinearFit, fit_linear
from recurra.apps.forecast.model import ForecastModel
from recurra.apps.forecast.request import Request, check_recipe
from recurra.apps.forecast.rows import DEV, TEST, TRAIN, Rows
from recurra.apps.forecast.task import ForecastTask
from recurra.apps.forecast.windows import Windows, filled
from recurra.apps.formats import Series
from recurra.apps.training.preparation import continued, earlier_run, model_shape
from recurra.apps.training.settings import Settings

LEAST_WINDOWS = {"training": 8, "dev": 2}
MOST_MEASURED_SEQUENCES = 2000
log = logging.getLogger("recurra")


def prepare(
    settings: Settings, read: Callable[[dict[str, Any]], Request], lookback: int | None
) -> ForecastTask:
    """`read` takes the `SeriesOptions` that the `--from` model adds."""
    run = earlier_run(settings, ForecastModel, lookback=lookback)
    earlier = run and run.model
    if earlier:
        check_recipe(settings, earlier.config["cell"])
    request = read(earlier.layout.reading(earlier.config["reading"]) if earlier else {})
    layout = _same_layout(earlier.layout, request) if earlier else _new_layout(request)
    rows, seen = gather_rows(layout, request, settings, run)

    standardised = dataclasses.replace(rows, values=layout.standardised(rows.values))
    train, dev = standardised.windows(layout, TRAIN), standardised.windows(layout, DEV)
    _say_choices(layout, request.series, rows)
    _check_enough("training", train, rows.count(TRAIN))
    _check_enough("dev", dev, rows.count(DEV))
    linear = fit_linear(train, dev)
    about_data = {"seen": seen, "reading": request.series.reading if settings.format > 1 else request.told}
    if earlier:
        model = continued(earlier, settings, **about_data)
    else:
        model = ForecastModel(vars(layout) | _shape(settings, linear, train) | about_data)
    model.set_linear(linear)
    model.floor.assign(floors(rows.values[np.isin(rows.roles, (TRAIN, DEV))][:, layout.target_places]))
    return ForecastTask(model, train, dev, rows, plotted_times(request, len(rows.values)))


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


def _new_layout(request: Request) -> Layout:
    series, horizon = request.series, request.horizon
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
        request.lookback or seasons.default_lookback(horizon, cycles, len(train)),
        horizon,
        season,
        horizon > 0 and seasons.drifts(own),
        seasons.step_seconds(series),
        mean.tolist(),
        deviation.tolist(),
    )


def _same_layout(layout: Layout, request: Request) -> Layout:
    targets = {layout.columns[find_column(layout.columns, name, "--target")] for name in request.targets}
    inputs = {layout.columns[find_column(layout.columns, name, "--input")] for name in request.inputs}
    for option, changed, kept in (
        ("--horizon", request.horizon not in (None, layout.horizon), layout.horizon),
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


def _shape(settings: Settings, linear: LinearFit, train: Windows) -> dict[str, Any]:
    """The network reads the targets together only where that helped linear autoregression."""
    layout, settings = train.layout, settings.with_defaults(cell="gru")
    shape = model_shape(
        settings, units=128 if len(train) > 2000 else 64, layers=1, dropout=0.4 if layout.horizon else 0.1
    )
    if shape["cell"] == "esn" and settings.units is None:
        shape["units"] = 256
    segment = seasons.segment_length(layout.lookback, layout.season)
    move = _usual_move(train) if layout.drifts else 1.0
    return shape | {"segment": segment, "together": linear.is_joint, "move": move}


def _usual_move(train: Windows) -> float:
    """The targets' deviation within a window."""
    origins = train.sample(MOST_MEASURED_SEQUENCES // len(train.layout.columns))
    rows = filled(
        np.concatenate(
            [train.history(origins)[..., train.layout.target_places], train.future(origins)], axis=1
        )
    )
    return max(float(rows.var(axis=1).mean()) ** 0.5, 1e-3)
