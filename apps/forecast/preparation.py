"""From a table of measurements to a forecaster that is ready to train."""

import logging
from typing import Any

import numpy as np

from recurra.apps.errors import UserError
from recurra.apps.forecast import seasons
from recurra.apps.forecast.calibration import floors
from recurra.apps.forecast.layout import Layout, choose_columns, find_column
from recurra.apps.forecast.linear import LinearFit, fit_linear
from recurra.apps.forecast.model import ForecastModel
from recurra.apps.forecast.request import Request
from recurra.apps.forecast.split import Ends, record_seen, row_times
from recurra.apps.forecast.task import ForecastTask
from recurra.apps.forecast.windows import Windows, filled
from recurra.apps.formats import Series
from recurra.apps.training.preparation import continued, earlier_model, model_shape
from recurra.apps.training.settings import Settings

LEAST_WINDOWS = {"training": 8, "dev": 2}
MOST_MEASURED_SEQUENCES = 2000
log = logging.getLogger("recurra")


def prepare(settings: Settings, request: Request) -> ForecastTask:
    series, ends = request.series, request.ends
    earlier = earlier_model(settings, ForecastModel, lookback=request.lookback)
    layout = _same_layout(earlier.layout, request) if earlier else _new_layout(request)
    values = layout.values_of(series)
    seen = record_seen(series, values, ends)
    times = row_times(series) if series.times is None else series.times.tz_localize(None).to_numpy()
    dev_rows = ends.dev - ends.train if request.dev is None else len(request.dev.values)
    if request.dev is not None:
        values, ends = _joined(layout, values[: ends.train], series, request.dev)
        times = np.arange(len(values))
        _extend(seen, record_seen(request.dev, values, Ends(*[len(request.dev.values)] * 3)))
    if earlier:
        _extend(seen, earlier.config["seen"])

    standardised = layout.standardised(values)
    train, dev = Windows(standardised, layout, 0, ends.train), Windows(standardised, layout, *ends[:2])
    _check_enough("training", train, ends.train)
    _check_enough("dev", dev, dev_rows)
    log.info(
        f"Forecasting {', '.join(map(repr, layout.targets))} with horizon {layout.horizon} and look-back "
        f"{layout.lookback}. Rows: {ends.train:,} training, {dev_rows:,} dev, "
        f"{ends.test - ends.dev:,} test."
    )
    linear = fit_linear(train, dev)
    about_data = {"seen": seen, "reading": {key: request.reading[key] for key in ("time", "day_first")}}
    if earlier:
        model = continued(earlier, settings, **about_data)
    else:
        model = ForecastModel(vars(layout) | _shape(settings, linear, train) | about_data)
    model.set_linear(linear)
    model.floor.assign(floors(values[: ends.dev, layout.target_places]))
    return ForecastTask(model, train, dev, values, times, ends)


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


def _joined(layout: Layout, train: np.ndarray, series: Series, dev: Series) -> tuple[np.ndarray, Ends]:
    """The `--dev` rows after the training rows. Unless they are the very next, a gap keeps the two apart."""
    gap = layout.lookback
    if series.time_name and dev.time_name and len(train):
        last = row_times(series)[len(train) - 1]
        if series.times is None:
            follows = np.isclose(row_times(dev)[0] - last, series.step)
        else:
            follows = np.isclose(
                row_times(dev)[0], (series.times[len(train) - 1] + series.step).value / 1e9, 0
            )
        gap = 0 if follows else gap
    values = np.concatenate([train, np.full((gap, train.shape[1]), np.nan), layout.values_of(dev)])
    return values, Ends(len(train), len(values), len(values))


def _extend(seen: dict[str, Any], more: dict[str, Any]) -> None:
    if None not in (seen["until"], more["until"]) and seen["dated"] == more["dated"]:
        seen["until"] = max(seen["until"], more["until"])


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
