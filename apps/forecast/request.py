"""What the user asked a forecaster to learn, read and checked before TensorFlow is imported."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from recurra.apps.errors import UserError
from recurra.apps.forecast.layout import as_names, check_steps, choose_columns, read
from recurra.apps.forecast.split import DEFAULT_SPLIT, Ends, Split, split_ends
from recurra.apps.formats import Series, Source
from recurra.apps.modelling.cells import find_cell
from recurra.apps.training.settings import Settings, option_name

# The options that only gradient descent has a use for.
DESCENT_SETTINGS = ("epochs", "batch_size", "learning_rate", "dropout")


class Request(NamedTuple):
    series: Series
    dev: Series | None
    ends: Ends
    targets: list[str]
    inputs: list[str]
    horizon: int | None  # None only with `--from`
    lookback: int | None
    told: dict[str, Any]  # what the user said about the times, which is all that format 1 remembered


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
    """`reading` is `SeriesOptions`."""
    if horizon is None and settings.start_from is None:
        raise UserError("Say how many rows ahead to forecast, with --horizon.")
    if settings.pretrained:
        raise UserError("--pretrained is for text. A forecaster has no embeddings.")
    check_recipe(settings, settings.cell and find_cell(settings.cell))
    horizon = None if horizon is None else check_steps("--horizon", horizon, 0)
    lookback = None if lookback is None else check_steps("--lookback", lookback, 1)
    targets, others = as_names(target), as_names(inputs)
    named = {"measured": [*targets, *others], "only_measured": bool(targets and others)}
    reading = named | reading | {"encoding": settings.encoding or "utf-8"}
    series = read(data, **reading)
    if split is None:
        split = DEFAULT_SPLIT if dev is None else (1, 0, 0)
    ends = split_ends(split, len(series.values))
    if dev is not None and ends.dev > ends.train:
        raise UserError("With --dev, the DEV part of --split must be 0.")
    if horizon is not None and settings.start_from is None:
        choose_columns(series.names, targets, others, horizon)
    dev_series = None if dev is None else read(dev, **reading | {"usual": series.reading})
    told = {name: reading[name] for name in ("time", "day_first")}
    return Request(series, dev_series, ends, targets, others, horizon, lookback, told)


def check_recipe(settings: Settings, cell: str | None) -> None:
    given = [name for name in DESCENT_SETTINGS if getattr(settings, name) is not None]
    if cell == "esn" and given:
        raise UserError(
            f"{option_name(given[0])} does not apply to --cell esn, which is fitted in closed form. Leave it out."
        )
