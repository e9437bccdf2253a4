"""What the user asked a forecaster to learn, read and checked before TensorFlow is imported."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from recurra.apps.errors import UserError
from recurra.apps.forecast.layout import as_names, choose_columns, read
from recurra.apps.forecast.options import Options
from recurra.apps.forecast.split import DEFAULT_SPLIT, Ends, split_ends
from recurra.apps.formats import Series


class Request(NamedTuple):
    series: Series
    dev: Series | None
    ends: Ends
    targets: list[str]
    inputs: list[str]


def read_request(options: Options, earlier_reading: Mapping[str, Any] | None = None) -> Request:
    """`earlier_reading` is the `SeriesOptions` that the `--from` model adds."""
    targets = as_names(options.target)
    inputs = as_names(options.inputs)
    reading: dict[str, Any] = {
        "measured": [*targets, *inputs],
        "only_measured": bool(targets and inputs),
        "time": options.time,
        "day_first": options.day_first,
        "decimal": options.decimal,
        "missing": options.missing,
        "encoding": options.encoding,
        **(earlier_reading or {}),
    }
    series = read(options.data, **reading)
    split = options.split
    if split is None:
        split = DEFAULT_SPLIT if options.dev is None else (1, 0, 0)
    ends = split_ends(split, len(series.values))
    if options.dev is not None and ends.dev > ends.train:
        raise UserError("With --dev, the DEV part of --split must be 0.")
    if options.horizon is not None and options.start_from is None:
        choose_columns(series.names, targets, inputs, options.horizon)
    dev = None if options.dev is None else read(options.dev, **reading | {"usual": series.reading})
    return Request(series, dev, ends, targets, inputs)
