"""Forecasting: the next rows of a table of measurements, with intervals. See docs/forecast.md."""

from collections.abc import Sequence
from typing import Any

from recurra.apps.forecast.predictor import Forecaster
from recurra.apps.forecast.request import read_request
from recurra.apps.forecast.split import Split
from recurra.apps.formats import Source
from recurra.apps.startup import import_tensorflow
from recurra.apps.training.settings import Settings

load = Forecaster.load


def train(
    data: Source,
    dev: Source | None = None,
    *,
    horizon: int | None = None,
    target: str | Sequence[str] | None = None,
    inputs: str | Sequence[str] | None = None,
    lookback: int | None = None,
    split: Split | None = None,
    time: str | None = None,
    day_first: bool | None = None,
    decimal: str | None = None,
    **options: Any,
) -> Forecaster:
    """Trains on a path, a list of rows or a DataFrame, and exports. `options` are `Settings`."""
    settings = Settings(**options)
    reading = {"time": time, "day_first": day_first, "decimal": decimal}
    request = read_request(settings, data, dev, target, inputs, horizon, lookback, split, reading)
    import_tensorflow()
    from recurra.apps.forecast.preparation import prepare
    from recurra.apps.training.pipeline import train_and_publish

    return Forecaster(*train_and_publish("forecast", settings, lambda s: prepare(s, request)))
