"""Text classification. See docs/classify.md."""

from typing import Any

from recurra.apps.classify.predictor import Classifier
from recurra.apps.formats import Source
from recurra.apps.startup import import_tensorflow
from recurra.apps.training.settings import Settings, check_choice

POOLINGS = ("max", "mean", "last", "attention")
load = Classifier.load


def train(
    data: Source,
    dev: Source | None = None,
    *,
    text: str | None = None,
    label: str | None = None,
    pooling: str | None = None,
    multi_label: bool = False,
    **options: Any,
) -> Classifier:
    """Trains on a path, a list of (text, label) or a DataFrame, and exports. `options` are `Settings`."""
    settings = Settings(**options)
    check_choice("pooling", pooling, POOLINGS)
    import_tensorflow()
    from recurra.apps.classify.preparation import prepare
    from recurra.apps.training.pipeline import train_and_publish

    return Classifier(
        *train_and_publish(
            "classify", settings, lambda s: prepare(s, data, dev, text, label, pooling, multi_label)
        )
    )
