"""Tagging: one tag for each word. See docs/tag.md."""

from collections.abc import Sequence
from typing import Any

from recurra.apps.formats import Source
from recurra.apps.startup import import_tensorflow
from recurra.apps.tag.predictor import Tagger, as_tag_names
from recurra.apps.training.settings import Settings

load = Tagger.load


def train(
    data: Source,
    dev: Source | None = None,
    *,
    column: str | None = None,
    tag_names: str | Sequence[str] | None = None,
    one_way: bool = False,
    **options: Any,
) -> Tagger:
    """Trains on a path, a list of (tokens, tags) or a DataFrame, and exports. `options` are `Settings`."""
    settings = Settings(**options)
    import_tensorflow()
    from recurra.apps.tag.preparation import prepare
    from recurra.apps.training.pipeline import train_and_publish

    return Tagger(
        *train_and_publish(
            "tag", settings, lambda s: prepare(s, data, dev, column, as_tag_names(tag_names), one_way)
        )
    )
