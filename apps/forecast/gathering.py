"""Gathers a run's rows from the data, the `--dev` file and the `--from` model, with none in both train and dev."""

import dataclasses
import logging

import numpy as np

from recurra.apps.data.corpus import say_left_out
from recurra.apps.errors import UserError
from recurra.apps.forecast.layout import Layout
from recurra.apps.forecast.network import ForecastNetwork
from recurra.apps.forecast.request import Request
from recurra.apps.forecast.rows import DEV, TRAIN, Rows, kept_rows
from recurra.apps.forecast.split import DEFAULT_SPLIT, Ends, Seen, row_times
from recurra.apps.formats import Series
from recurra.apps.versions.continuing import warn_of_forgetting
from recurra.apps.versions.earlier import Earlier

log = logging.getLogger("recurra")


def gather_rows(
    layout: Layout, request: Request, format: int, run: Earlier[ForecastNetwork] | None
) -> tuple[Rows, Seen]:
    """The rows with their roles, and the record of those that the model will have seen."""
    values = layout.values_of(request.series)
    rows, seen = _own_rows(layout, request, values, format)
    if run is None:
        return rows, seen
    return _after_earlier(rows, run, values, format), seen.extended(run.model.config.seen)


def _own_rows(layout: Layout, request: Request, values: np.ndarray, format: int) -> tuple[Rows, Seen]:
    """If training has all of the `--dev` rows, the last of its own are held out instead."""
    series = request.series
    ends = request.ends
    rows = Rows.of(series, values, ends)
    seen = Seen.of(series, values, ends)
    if request.dev is None:
        return rows, seen
    rows = rows.cut(ends.train)
    count = len(request.dev.values)
    dev = Rows.of(request.dev, layout.values_of(request.dev), Ends(0, count, count))
    if format > 1:
        dev = _leaving_out(dev, dev.places_in(rows) >= 0)
    if not dev.count(DEV):
        share = DEFAULT_SPLIT[1] / sum(DEFAULT_SPLIT[:2])
        held_out = Ends(round((1 - share) * ends.train), ends.train, ends.test)
        rows = dataclasses.replace(Rows.of(series, values, held_out), left_out=dev.left_out)
        return rows, Seen.of(series, values, held_out)
    seen = seen.extended(Seen.of(request.dev, request.dev.values, Ends(count, count, count)))
    return rows.then(dev, gap=0 if _follows(series, ends.train, request.dev) else layout.lookback), seen


def _leaving_out(rows: Rows, is_trained_on: np.ndarray) -> Rows:
    count = int((is_trained_on & (rows.roles == DEV)).sum())
    say_left_out(count, rows.count(DEV), "rows")
    return dataclasses.replace(
        rows.only_reading(is_trained_on & (rows.roles != TRAIN)), left_out=rows.left_out + count
    )


def _after_earlier(rows: Rows, run: Earlier[ForecastNetwork], values: np.ndarray, format: int) -> Rows:
    """The rows that the `--from` model kept, and then the new ones. A row that both have counts once."""
    layout = run.model.config
    kept = kept_rows(run.kept)
    if not kept:
        warn_of_forgetting()
        trained = layout.seen.trained_rows(values) if format > 1 else 0
        return _leaving_out(rows, np.arange(len(rows.values)) < trained)
    if not len(rows.windows(layout, TRAIN)):
        raise UserError(
            f"The {rows.count(TRAIN):,} new training rows are too few for a look-back of {layout.lookback}. "
            "Give the rows before them too."
        )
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


def plotted_times(request: Request, count: int) -> np.ndarray:
    """The data's own times for its rows, which come last. Rows from elsewhere have none that fit beside them."""
    series = request.series
    rows = request.ends.test
    if request.dev is not None or (count > rows and request.ends.test == request.ends.dev):
        return np.arange(count)
    times = row_times(series) if series.times is None else series.times.tz_localize(None).to_numpy()
    return np.concatenate([times[:1].repeat(count - rows), times[:rows]])
