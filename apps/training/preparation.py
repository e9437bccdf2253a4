"""What the apps share in reading their data and settling on a model: a new one, or that of `--from`."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from recurra.apps.errors import UserError
from recurra.apps.formats import Skipped, Source, dev_source, reporting_skipped
from recurra.apps.modelling.cells import find_cell
from recurra.apps.training.earlier import copy_weights, load_earlier
from recurra.apps.training.settings import Settings, option_name
from recurra.apps.training.split import split_dev
from recurra.apps.training.store import ExampleStore


class Corpus(NamedTuple):
    train: ExampleStore
    dev: ExampleStore
    held_out: bool  # whether `dev` was taken from the training data


def read_train_and_dev(
    read: Callable[[Any, Skipped, bool], Iterable[Any]],
    data: Source,
    dev: Source | None,
    key: Callable[[Any], Any],
    label: Callable[[Any], Any] | None = None,
    size: Callable[[Any], int] = lambda _: 1,
) -> Corpus:
    """Calls `read(source, skipped, is_dev)` once a source. With no `dev`, `split_dev` holds some out."""

    def store(source: Source, is_dev: bool = False) -> ExampleStore:
        return ExampleStore(reporting_skipped(lambda skipped: read(source, skipped, is_dev)), size)

    dev = dev_source(data) if dev is None else dev
    if dev is None:
        return Corpus(*split_dev(store(data), key, label), held_out=True)
    return Corpus(store(data), store(dev, is_dev=True), held_out=False)


def model_shape(settings: Settings, **defaults: Any) -> dict[str, Any]:
    """The cell, units, layers and dropout of a new model."""
    chosen = settings.with_defaults(**{"cell": "lstm"} | defaults)
    shape = {name: getattr(chosen, name) for name in defaults} | {"cell": find_cell(str(chosen.cell))}
    return shape | {"pretrained": settings.pretrained and Path(settings.pretrained).name}


def continued(earlier: Any, settings: Settings, **changes: Any) -> Any:
    """A copy of the `--from` model with changes to its config, such as more labels."""
    dropout = {} if settings.dropout is None else {"dropout": settings.dropout}
    model = type(earlier)(earlier.config | dropout | changes)
    copy_weights(earlier, model)
    return model


def earlier_model(settings: Settings, kind: type, **options: Any) -> Any:
    """The model that `--from` names, or None. Options that would change its shape are refused."""
    if settings.start_from is None:
        return None
    model = load_earlier(settings.start_from, kind)
    cell = settings.cell and find_cell(settings.cell)
    asked: dict[str, Any] = {"cell": cell, "units": settings.units, "layers": settings.layers}
    asked["pretrained"] = settings.pretrained and Path(settings.pretrained).name
    for name, value in (asked | options).items():
        if value and str(value) != str(model.config.get(name)):
            raise UserError(
                f"{option_name(name)} cannot change with --from. That model has {model.config.get(name)}."
            )
    return model
