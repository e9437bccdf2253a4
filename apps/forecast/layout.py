"""What a model reads and forecasts: its columns, their scales, and how far it looks back and ahead."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from recurra.apps.errors import UserError
from recurra.apps.forecast.seasons import describe_step, step_seconds
from recurra.apps.formats import Series, Source, read_series, reported
from recurra.apps.formats.tables.header import fold
from recurra.apps.modelling.config import Config

MOST_STEPS = 5000  # of a horizon or a look-back
LARGEST_VALUE = 1e30  # leaves room in the float32 that an export takes


@dataclasses.dataclass(frozen=True)
class Layout(Config):
    """The network's config and the export's metadata both start with it.

    Attributes:
        season: The steps in the cycle that seasonal naive repeats, or 1.
        drifts: Whether the targets' level wanders, so that only their moves within a window are trusted.
        step_seconds: The length of a step, where the data has dates.
        mean: Of each column, over the training rows. So is `deviation`.
    """

    columns: list[str]
    targets: list[str]
    lookback: int
    horizon: int
    season: int
    drifts: bool
    step_seconds: float | None
    mean: list[float]
    deviation: list[float]

    @property
    def steps(self) -> int:
        """The rows in a forecast. At horizon 0 there is one: the last row of the history."""
        return max(self.horizon, 1)

    @property
    def target_places(self) -> list[int]:
        return [self.columns.index(name) for name in self.targets]

    @property
    def visible(self) -> np.ndarray:
        """Which columns the model may read."""
        return np.array([self.horizon > 0 or name not in self.targets for name in self.columns])

    def series_options(self, usual: Mapping[str, Any]) -> dict[str, Any]:
        """The `SeriesOptions` for a file that this model is to read. `usual` is how its training data was."""
        return {"usual": usual, "measured": self.columns, "only_measured": True}

    def standardised(self, values: np.ndarray) -> np.ndarray:
        return (values - self.mean) / self.deviation

    def values_of(self, series: Series, need_targets: bool = True) -> np.ndarray:
        """[rows, columns] in the model's order, whatever the order in the file."""
        found = step_seconds(series)
        if found and self.step_seconds and len(series.values) > 1 and found != self.step_seconds:
            raise UserError(
                f"The rows are {describe_step(found)} apart, and the model's are "
                f"{describe_step(self.step_seconds)} apart."
            )
        values = np.full((len(series.values), len(self.columns)), np.nan)
        for place, name in enumerate(self.columns):
            if need_targets or self.visible[place]:
                values[:, place] = series.values[:, find_column(series.names, name, "The model")]
        return values


def read(source: Source, **reading: Any) -> Series:
    """`read_series`, up to the last row that has a value: a sheet may have its dates filled in ahead."""
    with reported() as skipped:
        series = read_series(source, skipped=skipped, **reading)
    for name, largest in zip(series.names, np.nanmax(np.abs(series.values), axis=0), strict=True):
        if largest > LARGEST_VALUE:
            raise UserError(
                f"The column {name!r} holds {largest:g}, and the limit is {LARGEST_VALUE:g}. "
                "If that marks a missing value, name it with --missing."
            )
    rows = len(series.values) - np.isnan(series.values[::-1]).all(axis=1).argmin()
    times = None if series.times is None else series.times[:rows]
    return dataclasses.replace(series, values=series.values[:rows], times=times)


def find_column(names: Sequence[str], wanted: str, asker: str) -> int:
    """By its name as written, or else in any letter case."""
    places = [i for i, name in enumerate(names) if name == wanted]
    places = places or [i for i, name in enumerate(names) if fold(name) == fold(wanted)]
    if len(places) != 1:
        listing = ", ".join(map(repr, names))
        raise UserError(f"{asker} needs a column of numbers named {wanted!r}. The data has {listing}.")
    return places[0]


def choose_columns(
    names: Sequence[str], targets: Sequence[str], inputs: Sequence[str], horizon: int
) -> tuple[list[str], list[str]]:
    """The columns in use, in the file's order, and the targets, in the user's."""
    read = [names[find_column(names, name, "--input")] for name in inputs]
    wanted = [names[find_column(names, name, "--target")] for name in targets]
    wanted = list(dict.fromkeys(wanted)) or [name for name in names if name not in read]
    columns = [name for name in names if not read or name in read or name in wanted]
    if not wanted:
        raise UserError("Every column is an --input. Name the one to forecast with --target.")
    if horizon == 0 and len(wanted) == len(columns):
        raise UserError("--horizon 0 estimates each --target from the other columns, and there are none.")
    return columns, wanted


def as_names(given: str | Sequence[str] | None) -> list[str]:
    return [given] if isinstance(given, str) else [str(name) for name in (() if given is None else given)]


def check_steps(option: str, value: Any, least: int) -> int:
    if not isinstance(value, int | np.integer) or not least <= value <= MOST_STEPS:
        raise UserError(f"{option} must be a whole number from {least} to {MOST_STEPS}. Got {value!r}.")
    return int(value)
