"""What the apps share in settling on a model: a new one, or that of `--from`."""

import logging
from pathlib import Path
from typing import Any

from recurra.apps.errors import UserError
from recurra.apps.modelling.cells import find_cell
from recurra.apps.training.earlier import Earlier, copy_weights, load_earlier
from recurra.apps.training.settings import Settings, option_name


def model_shape(settings: Settings, **defaults: Any) -> dict[str, Any]:
    """The cell, units, layers and dropout of a new model."""
    chosen = settings.with_defaults(**{"cell": "lstm"} | defaults)
    shape = {name: getattr(chosen, name) for name in defaults} | {"cell": find_cell(str(chosen.cell))}
    return shape | {"pretrained": settings.pretrained and Path(settings.pretrained).name}


def continued_config(earlier: Any, settings: Settings, **changes: Any) -> dict[str, Any]:
    dropout = {} if settings.dropout is None else {"dropout": settings.dropout}
    return earlier.config | dropout | changes


def continued(earlier: Any, settings: Settings, **changes: Any) -> Any:
    """A copy of the `--from` model with changes to its config, such as more labels."""
    model = type(earlier)(continued_config(earlier, settings, **changes))
    copy_weights(earlier, model)
    return model


def earlier_run(settings: Settings, kind: type, **options: Any) -> Earlier | None:
    """What `--from` names, or None. Options that would change its model's shape are refused."""
    if settings.start_from is None:
        return None
    earlier = load_earlier(settings.start_from, kind)
    config = earlier.model.config
    cell = settings.cell and find_cell(settings.cell)
    asked: dict[str, Any] = {"cell": cell, "units": settings.units, "layers": settings.layers}
    asked["pretrained"] = settings.pretrained and Path(settings.pretrained).name
    for name, value in (asked | options).items():
        if value and str(value) != str(config.get(name)):
            raise UserError(
                f"{option_name(name)} cannot change with --from. That model has {config.get(name)}."
            )
    return earlier


def warn_of_forgetting() -> None:
    logging.getLogger("recurra").warning(
        "The --from model kept none of its training data, so it learns from the new data alone. "
        "Include the earlier data, or it may forget."
    )
