"""What `tag.train` takes."""

import dataclasses
from collections.abc import Sequence

from recurra.apps.errors import UserError
from recurra.apps.formats import Source
from recurra.apps.training.settings import EncoderSettings


@dataclasses.dataclass(frozen=True)
class Options(EncoderSettings):
    data: Source
    dev: Source | None = None
    _: dataclasses.KW_ONLY
    column: str | None = None
    tag_names: str | Sequence[str] | None = None
    one_way: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.one_way and self.encoder:
            raise UserError(
                "An --encoder reads both ways, so it cannot stream. With --one-way, make it the --teacher."
            )


def as_tag_names(given: str | Sequence[str] | None) -> list[str] | None:
    """From a list, or from names with commas between them."""
    if given is None:
        return None
    return [str(name).strip() for name in (given.split(",") if isinstance(given, str) else given)]
