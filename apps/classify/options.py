"""What `classify.train` takes."""

import dataclasses

from recurra.apps.formats import Source
from recurra.apps.training.settings import EncoderSettings, check_choice

POOLINGS = ("max", "mean", "last", "attention")


@dataclasses.dataclass(frozen=True)
class Options(EncoderSettings):
    data: Source
    dev: Source | None = None
    _: dataclasses.KW_ONLY
    text: str | None = None
    label: str | None = None
    pooling: str | None = None
    multi_label: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("pooling", self.pooling, POOLINGS)
