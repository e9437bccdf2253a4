"""Typed descriptions of a model, which are stored as JSON."""

import dataclasses
import typing
from collections.abc import Mapping
from typing import Any, Self


@dataclasses.dataclass(frozen=True)
class Config:
    """A frozen dataclass of JSON values and of other configs.

    A checkpoint holds a digest of the JSON, so the fields keep their order. A new one gets a default, and is
    left out while it has that value.
    """

    def to_dict(self) -> dict[str, Any]:
        stored = {}
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if value != field.default:
                stored[field.name] = value.to_dict() if isinstance(value, Config) else value
        return stored

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        """Keys that name no field are passed over."""
        kinds = typing.get_type_hints(cls)
        names = [field.name for field in dataclasses.fields(cls) if field.name in stored]
        return cls(**{name: _as_kind(stored[name], kinds[name]) for name in names})


def _as_kind(value: Any, annotation: Any) -> Any:
    for kind in (annotation, *typing.get_args(annotation)):
        if isinstance(value, Mapping) and isinstance(kind, type) and issubclass(kind, Config):
            return kind.from_dict(value)
    return value


@dataclasses.dataclass(frozen=True)
class EncoderConfig(Config):
    """Names the frozen encoder whose vectors a network takes. Its weights are not the network's."""

    name: str
    width: int
    checksum: int
