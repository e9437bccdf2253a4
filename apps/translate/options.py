"""What `translate.train` takes."""

import dataclasses

from recurra.apps.errors import UserError
from recurra.apps.formats import Source
from recurra.apps.training.settings import TextSettings, check_choice

ATTENTIONS = ("multiplicative", "additive", "none")


@dataclasses.dataclass(frozen=True)
class Options(TextSettings):
    """`data` and `dev` hold pairs or, beside `target` and `dev_target`, the source side alone."""

    data: Source
    target: Source | None = None
    dev: Source | None = None
    dev_target: Source | None = None
    _: dataclasses.KW_ONLY
    attention: str | None = None
    source_column: str | None = None
    target_column: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("attention", self.attention, ATTENTIONS)
        if self.units and self.units % 2:
            raise UserError(
                f"--units must be even, as the encoder's two directions share it. Got {self.units}."
            )
