"""What the user asked a forecaster to learn, read and checked before TensorFlow is imported."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from recurra.apps.errors import UserError
from recurra.apps.forecast.layout import as_names, check_steps, choose_columns, read
from recurra.apps.forecast.split import DEFAULT_SPLIT, Ends, Split, split_ends
from recurra.apps.formats import Series, Source
from recurra.apps.training.settings import Settings


class Request(NamedTuple):
    series: Series
    dev: Series | None
    ends: Ends
    targets: list[str]
    inputs: list[str]
    horizon: int | None  # None only with `--from`
    lookback: int | None
    reading: dict[str, Any]  # what the user said about the file's form


def read_request(
    settings: Settings,
    data: Source,
    dev: Source | None,
    target: str | Sequence[str] | None,
    inputs: str | Sequence[str] | None,
    horizon: int | None,
    lookback: int | None,
    split: Split | None,
    reading: dict[str, Any],
) -> Request:
    if horizon is None and settings.start_from is None:
        raise UserError("Say how many rows ahead to forecast, with --horizon.")
    horizon = None if horizon is None else check_steps("--horizon", horizon, 0)
    lookback = None if lookback is None else check_steps("--lookback", lookback, 1)
    encoding = settings.encoding or "utf-8"
    series = read(data, encoding=encoding, **reading)
    if split is None:
        split = DEFAULT_SPLIT if dev is None else (1, 0, 0)
    ends = split_ends(split, len(series.values))
    if dev is not None and ends.dev > ends.train:
        raise UserError("With --dev, the DEV part of --split must be 0.")
    targets, others = as_names(target), as_names(inputs)
    if horizon is not None and settings.start_from is None:
        choose_columns(series.names, targets, others, horizon)
    dev_series = None if dev is None else read(dev, encoding=encoding, **reading)
    return Request(series, dev_series, ends, targets, others, horizon, lookback, reading)
