"""What `forecast.train` takes."""

import dataclasses
from collections.abc import Sequence

from recurra.apps.errors import UserError
from recurra.apps.forecast.layout import check_steps
from recurra.apps.forecast.split import Split
from recurra.apps.formats import Source
from recurra.apps.modelling.cells import find_cell
from recurra.apps.training.settings import Settings, option_name

# The options that only gradient descent has a use for.
DESCENT_SETTINGS = ("epochs", "batch_size", "learning_rate", "dropout")


@dataclasses.dataclass(frozen=True)
class Options(Settings):
    data: Source
    dev: Source | None = None
    _: dataclasses.KW_ONLY
    horizon: int | None = None
    target: str | Sequence[str] | None = None
    inputs: str | Sequence[str] | None = None
    lookback: int | None = None
    split: Split | None = None
    time: str | None = None
    day_first: bool | None = None
    decimal: str | None = None
    missing: str | float | Sequence[str | float] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.horizon is None and self.start_from is None:
            raise UserError("Say how many rows ahead to forecast, with --horizon.")
        check_recipe(self, self.cell and find_cell(self.cell))
        for name, least in (("horizon", 0), ("lookback", 1)):
            if (steps := getattr(self, name)) is not None:
                object.__setattr__(self, name, check_steps(option_name(name), steps, least))


def check_recipe(settings: Settings, cell: str | None) -> None:
    given = [name for name in DESCENT_SETTINGS if getattr(settings, name) is not None]
    if cell == "esn" and given:
        raise UserError(
            f"{option_name(given[0])} does not apply to --cell esn, which is fitted in closed form. Leave it out."
        )
