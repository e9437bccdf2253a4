"""Translation. See docs/translate.md."""

from typing import Any

from recurra.apps.formats import Source
from recurra.apps.startup import import_tensorflow
from recurra.apps.training.settings import Settings, check_choice
from recurra.apps.translate.predictor import Translator

ATTENTIONS = ("multiplicative", "additive", "none")
load = Translator.load


def train(
    data: Source,
    target: Source | None = None,
    dev: Source | None = None,
    dev_target: Source | None = None,
    *,
    attention: str | None = None,
    source_column: str | None = None,
    target_column: str | None = None,
    **options: Any,
) -> Translator:
    """Trains on pairs (a path, a list or a DataFrame) or on two aligned files, and exports.

    `options` are `Settings`.
    """
    settings = Settings(**options)
    check_choice("attention", attention, ATTENTIONS)
    import_tensorflow()
    from recurra.apps.training.pipeline import train_and_publish
    from recurra.apps.translate.preparation import prepare

    columns = {"source_column": source_column, "target_column": target_column}

    def task(settings: Settings) -> Any:
        return prepare(settings, (data, target), (dev, dev_target), columns, attention)

    return Translator(*train_and_publish("translate", settings, task))
