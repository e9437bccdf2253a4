"""What a translator is made from."""

import dataclasses
from typing import Any

from recurra.apps.modelling.config import Config


@dataclasses.dataclass(frozen=True)
class TranslationConfig(Config):
    subwords: dict[str, Any]  # from `Subwords.to_config`
    outputs: list[int]  # the pieces that the target language uses, `END` first
    attention: str
    length_ratio: float  # of targets to sources, in pieces
    longest: int  # the characters past which a sentence is cut
    cell: str
    units: int
    layers: int
    dropout: float
    pretrained: str | None

    @property
    def vocabulary_size(self) -> int:
        return len(self.subwords["pieces"])
