"""What a forecaster is made from, and what its export says of it."""

import dataclasses
from typing import Any

from recurra.apps.forecast.layout import Layout
from recurra.apps.forecast.split import Seen


@dataclasses.dataclass(frozen=True)
class ForecastConfig(Layout):
    units: int
    layers: int
    dropout: float
    cell: str
    pretrained: None  # every app's config has it, and a checkpoint's digest covers it
    segment: int  # the rows in one step of the recurrent layers
    together: bool  # whether the targets are read as one sequence
    move: float  # the targets' usual deviation within a window, if they drift
    seen: Seen
    reading: dict[str, Any]  # the `SeriesOptions` of the training data


@dataclasses.dataclass(frozen=True)
class Metadata(Layout):
    seen: Seen
    reading: dict[str, Any]
    together: bool
    blend: dict[str, float]
