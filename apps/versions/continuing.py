"""Settles on a network's shape: a new one's, or that of `--from` with room for what is new."""

import dataclasses
import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

from recurra.apps.errors import UserError
from recurra.apps.modelling.cells import find_cell
from recurra.apps.modelling.network import StoredNetwork
from recurra.apps.training.settings import Settings, option_name
from recurra.apps.versions.earlier import Earlier, load_earlier

MOST_SHOWN_LABELS = 10


def model_shape(
    settings: Settings, *, units: int, layers: int, dropout: float, cell: str = "lstm"
) -> dict[str, Any]:
    """The fields that every config has, from the user's options or else from these defaults."""
    chosen = settings.with_defaults(cell=cell, units=units, layers=layers, dropout=dropout)
    return _asked_shape(chosen) | {"dropout": chosen.dropout}


def _asked_shape(settings: Settings) -> dict[str, Any]:
    pretrained = getattr(settings, "pretrained", None)
    return {
        "cell": settings.cell and find_cell(settings.cell),
        "units": settings.units,
        "layers": settings.layers,
        "pretrained": pretrained and Path(pretrained).name,
    }


def earlier_run[Network](settings: Settings, kind: type[Network], **options: Any) -> Earlier[Network] | None:
    """What `--from` names, or None. Options that would change its network's shape are refused."""
    if settings.start_from is None:
        return None
    earlier = load_earlier(settings.start_from, kind)
    config = earlier.model.config  # type: ignore[attr-defined]
    for name, value in (_asked_shape(settings) | options).items():
        kept = getattr(config, name, None)
        if value and str(value) != str(kept):
            raise UserError(f"{option_name(name)} cannot change with --from. That model has {kept}.")
    return earlier


def continued_config(earlier: StoredNetwork, settings: Settings, **changes: Any) -> Any:
    if settings.dropout is not None:
        changes["dropout"] = settings.dropout
    return dataclasses.replace(earlier.config, **changes)


def continued[Network: StoredNetwork](earlier: Network, settings: Settings, **changes: Any) -> Network:
    """A copy of the `--from` network with changes to its config, such as more labels."""
    network = type(earlier)(continued_config(earlier, settings, **changes))
    copy_weights(earlier, network)
    return network


def copy_weights(source: keras.Model, target: keras.Model, but: Sequence[keras.Variable] = ()) -> None:
    """Copies weights into a model that is the same but for labels added after the old ones.

    Where a weight has grown, its new rows and columns keep their initial values. So do those listed in `but`.
    """
    for old, new in zip(source.weights, target.weights, strict=True):
        if any(new is weight for weight in but):
            continue
        if len(old.shape) != len(new.shape) or any(a > b for a, b in zip(old.shape, new.shape, strict=True)):
            raise ValueError(f"Expected {new.path} to be at least {old.shape}. Received: {new.shape}")
        values = np.array(new.numpy())
        values[tuple(slice(size) for size in old.shape)] = old.numpy()
        new.assign(values)


def require_earlier_labels(what: str, known: Iterable[str], found: Iterable[str]) -> None:
    """For a model that kept no examples, which would forget any class or tag that the new data lacks."""
    if lacking := sorted(set(known) - set(found)):
        shown = ", ".join(map(repr, lacking[:MOST_SHOWN_LABELS]))
        shown += ", ..." if len(lacking) > MOST_SHOWN_LABELS else ""
        raise UserError(
            f"The --from model kept none of its training data, and the new data lacks its {what} {shown}, "
            "which it would forget. Give the earlier data together with the new."
        )


def warn_of_forgetting() -> None:
    logging.getLogger("recurra").warning(
        "The --from model kept none of its training data, so it learns from the new data alone. "
        "Include the earlier data, or it may forget."
    )
