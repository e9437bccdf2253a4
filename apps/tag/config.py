"""What a tagger is made from, and what its export says of it."""

import dataclasses
from typing import Any

from recurra.apps.modelling.config import Config, EncoderConfig

FeatureIds = list[dict[str, int]]  # for each kind of feature, for a device that cannot hash


@dataclasses.dataclass(frozen=True)
class WordConfig(Config):
    features: int
    subwords: dict[str, Any] | None = None  # of a pretrained table, from `Subwords.to_config`
    table_width: int = 0

    @property
    def table_rows(self) -> int:
        return len(self.subwords["pieces"]) if self.subwords else 0


@dataclasses.dataclass(frozen=True)
class SegmenterConfig(Config):
    features: int
    spaced_words: bool  # whether training had words with a space inside, as Vietnamese does


@dataclasses.dataclass(frozen=True)
class TagConfig(Config):
    tags: list[str]
    column: str
    spans: bool
    one_way: bool
    word_encoder: WordConfig
    segmenter: SegmenterConfig
    words: list[str]  # those that count as seen
    feature_ids: FeatureIds | None
    units: int
    layers: int
    dropout: float
    cell: str
    pretrained: str | None
    encoder: EncoderConfig | None = None
    teacher: str | None = None


@dataclasses.dataclass(frozen=True)
class Metadata(Config):
    tags: list[str]
    column: str
    spans: bool
    words: list[str]
    feature_ids: FeatureIds | None
