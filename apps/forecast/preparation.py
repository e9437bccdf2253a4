"""From a table of measurements to a forecaster that is ready to train."""

import dataclasses
import logging
from collections.abc import Callable
from typing import Any

import numpy as np

from recurra.apps.errors import UserError
from recurra.apps.forecast import seasons
from recurra.apps.forecast.calibration import floors
from recurra.apps.forecast.layout import Layout, choose_columns, find_column
from recurra.apps.forecast.linear import LinearFit, fit_linear
from recurra.apps.forecast.model import ForecastModel
from recurra.apps.forecast.request import Request, check_recipe
from recurra.apps.forecast.rows import DEV, TEST, TRAIN, Rows, kept_rows
from recurra.apps.forecast.split import DEFAULT_SPLIT, Ends, record_seen, row_times, trained_rows
from recurra.apps.forecast.task import ForecastTask
from recurra.apps.forecast.windows import Windows, filled
from recurra.apps.formats import Series
from recurra.apps.training.corpus import say_left_out
from recurra.apps.training.earlier import Earlier
from recurra.apps.training.preparation import continued, earlier_run, model_shape, warn_of_forgetting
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
    series, values = request.series, layout.values_of(request.series)
    rows, seen = _own_rows(layout, request, values, settings)
    if run:
        _extend(seen, run.model.config["seen"])
        rows = _after_earlier(rows, run, values, settings)

    standardised = dataclasses.replace(rows, values=layout.standardised(rows.values))
    train, dev = standardised.windows(layout, TRAIN), standardised.windows(layout, DEV)
    _say_choices(layout, series, rows)
    _check_enough("training", train, rows.count(TRAIN))
    _check_enough("dev", dev, rows.count(DEV))
    linear = fit_linear(train, dev)
    about_data = {"seen": seen, "reading": series.reading if settings.format > 1 else request.told}
    if earlier:
        model = continued(earlier, settings, **about_data)
    else:
        model = ForecastModel(vars(layout) | _shape(settings, linear, train) | about_data)
    model.set_linear(linear)
    model.floor.assign(floors(rows.values[np.isin(rows.roles, (TRAIN, DEV))][:, layout.target_places]))
    return ForecastTask(model, train, dev, rows, _plotted_times(request, len(rows.values)))


def _own_rows(
    layout: Layout, request: Request, values: np.ndarray, settings: Settings
) -> tuple[Rows, dict[str, Any]]:
    """The rows of the user's data with their roles, and the record of those that the model will have seen."""
    series, ends = request.series, request.ends
    rows, seen = Rows.of(series, values, ends), record_seen(series, values, ends)
    if request.dev is None:
        return rows, seen
    rows = rows.cut(ends.train)
    count = len(request.dev.values)
    dev = Rows.of(request.dev, layout.values_of(request.dev), Ends(0, count, count))
    if settings.format > 1:
        dev = _leaving_out(dev, dev.places_in(rows) >= 0)
    if not dev.count(DEV):
        share = DEFAULT_SPLIT[1] / sum(DEFAULT_SPLIT[:2])
        held_out = Ends(round((1 - share) * ends.train), ends.train, ends.test)
        rows = dataclasses.replace(Rows.of(series, values, held_out), left_out=dev.left_out)
        return rows, record_seen(series, values, held_out)
    _extend(seen, record_seen(request.dev, dev.values, Ends(count, count, count)))
    return rows.then(dev, gap=0 if _follows(series, ends.train, request.dev) else layout.lookback), seen


def _leaving_out(rows: Rows, is_trained_on: np.ndarray) -> Rows:
    count = int((is_trained_on & (rows.roles == DEV)).sum())
    say_left_out(count, rows.count(DEV), "rows")
    return dataclasses.replace(
        rows.only_reading(is_trained_on & (rows.roles != TRAIN)), left_out=rows.left_out + count
    )


def _after_earlier(rows: Rows, run: Earlier, values: np.ndarray, settings: Settings) -> Rows:
    """The rows that the `--from` model kept, and then the new ones. A row that both have counts once."""
    layout, kept = run.model.layout, kept_rows(run.kept)
    if not kept:
        warn_of_forgetting()
        trained = trained_rows(run.model.config["seen"], values) if settings.format > 1 else 0
        return _leaving_out(rows, np.arange(len(rows.values)) < trained)
    earlier_parts = []
    for old in kept:
        places = rows.places_in(old)
        rows = _leaving_out(rows, (places >= 0) & (old.roles[places] == TRAIN))
        replaced = places[(places >= 0) & np.isin(rows.roles, (TRAIN, DEV))]
        old = old.only_reading(np.isin(np.arange(len(old.values)), replaced))
        if old.count(TRAIN) or old.count(DEV):
            earlier_parts.append(old)
    log.info(
        f"Training also on {sum(old.count(TRAIN) for old in earlier_parts):,} rows that the earlier model kept."
    )
    for old in reversed(earlier_parts):
        rows = old.then(rows, gap=layout.lookback + layout.steps)
    return rows


def _follows(series: Series, rows: int, dev: Series) -> bool:
    """Whether the `--dev` rows are the very next after the first `rows` of `series`."""
    if not (series.time_name and dev.time_name and rows):
        return False
    if series.times is None:
        return bool(np.isclose(row_times(dev)[0] - row_times(series)[rows - 1], series.step))
    return bool(np.isclose(row_times(dev)[0], (series.times[rows - 1] + series.step).value / 1e9, 0))


def _plotted_times(request: Request, count: int) -> np.ndarray:
    """The data's own times for its rows, which come last. Rows from elsewhere have none that fit beside them."""
    series, rows = request.series, request.ends.test
    if request.dev is not None or (count > rows and request.ends.test == request.ends.dev):
        return np.arange(count)
    times = row_times(series) if series.times is None else series.times.tz_localize(None).to_numpy()
    return np.concatenate([times[:1].repeat(count - rows), times[:rows]])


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
