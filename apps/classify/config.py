"""What a classifier is made from, and what its export says of it."""

import dataclasses
from typing import Any

from recurra.apps.modelling.config import Config, EncoderConfig


@dataclasses.dataclass(frozen=True)
class NgramConfig(Config):
    features: int
    characters: bool  # whether there are n-grams of characters, beside those of words


@dataclasses.dataclass(frozen=True)
class ClassifierConfig(Config):
    labels: list[str]
    multi_label: bool
    ngrams: NgramConfig
    subwords: dict[str, Any] | None  # from `Subwords.to_config`; None with an encoder
    embedding_width: int
    units: int
    layers: int
    dropout: float
    cell: str
    pretrained: str | None

    @property
    def vocabulary_size(self) -> int:
        return len(self.subwords["pieces"]) if self.subwords else 0


@dataclasses.dataclass(frozen=True)
class SequenceConfig(ClassifierConfig):
    pooling: str
    encoder: EncoderConfig | None = None
    teacher: str | None = None


@dataclasses.dataclass(frozen=True)
class TreeConfig(ClassifierConfig):
    arity: int | None


@dataclasses.dataclass(frozen=True)
class Metadata(Config):
    labels: list[str]
    multi_label: bool
    embedding_width: int
    vocabulary_size: int
