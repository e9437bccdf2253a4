"""Keras's own arguments, read from its signatures so that they are declared once."""

import functools
import inspect
from collections.abc import Sequence
from typing import Any


@functools.cache
def argument_names(keras_class: type) -> list[str]:
    """Those after `units`, in order."""
    parameters = inspect.signature(keras_class.__init__).parameters.values()  # type: ignore[misc]
    names = [parameter.name for parameter in parameters if parameter.kind == parameter.POSITIONAL_OR_KEYWORD]
    return names[names.index("units") + 1 :]


def by_name(keras_class: type, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    """`kwargs`, with the positional `args` after `units` named as `keras_class` would name them."""
    names = argument_names(keras_class)
    if len(args) > len(names):
        raise TypeError(f"Expected at most {len(names) + 1} positional arguments. Received: {len(args) + 1}")
    named = dict(zip(names, args, strict=False))
    if twice := named.keys() & kwargs.keys():
        raise TypeError(f"Expected one value for each argument. Received two for: {', '.join(sorted(twice))}")
    return named | kwargs
