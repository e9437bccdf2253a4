"""Forecasting: the next rows of a table of measurements, with intervals. See docs/forecast.md."""

from collections.abc import Sequence
from functools import partial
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
    missing: str | float | Sequence[str | float] | None = None,
    **options: Any,
) -> Forecaster:
    """Trains on a path, a list of rows or a DataFrame, and exports. `options` are `Settings`."""
    settings = Settings(**options)
    reading = {"time": time, "day_first": day_first, "decimal": decimal, "missing": missing}
    read = partial(read_request, settings, data, dev, target, inputs, horizon, lookback, split)
    # Mistakes show before TensorFlow is imported, unless the --from model has a say in how to read.
    request = None if settings.start_from else read(reading)
    import_tensorflow()
    from recurra.apps.forecast.preparation import prepare
    from recurra.apps.training.pipeline import train_and_publish

    def task(settings: Settings) -> Any:
        return prepare(settings, lambda earlier: request or read(reading | earlier), lookback)

    return Forecaster(*train_and_publish("forecast", settings, task))
