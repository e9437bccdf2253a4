"""Arguments that a constructor passes on. Each is declared once, and shown wherever it applies."""

import functools
import inspect
from collections.abc import Mapping, Sequence
from inspect import Parameter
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


def defaults_of(layer_class: Any) -> dict[str, Any]:
    """The optional arguments that a class's `__init__` names."""
    parameters = inspect.signature(layer_class.__init__).parameters
    return {name: each.default for name, each in parameters.items() if each.default is not Parameter.empty}


class FullSignature:
    """A class's `__signature__`, for `help`: its constructor's arguments, and its `passed_options()`.

    Those come in the order of Keras's own arguments, as far as they can be given by position.
    """

    def __get__(self, instance: Any, owner: Any) -> inspect.Signature:
        if instance is not None:
            raise AttributeError("__signature__")  # a layer's own is that of calling it
        _, *own = inspect.signature(owner.__init__).parameters.values()
        kinds = {parameter.kind for parameter in own}
        if Parameter.VAR_KEYWORD not in kinds:
            return inspect.Signature(own)
        *named, kwargs = (parameter for parameter in own if parameter.kind != Parameter.VAR_POSITIONAL)
        taken = {parameter.name for parameter in named}
        options = {name: value for name, value in owner.passed_options().items() if name not in taken}
        order = owner.positional_order() if Parameter.VAR_POSITIONAL in kinds else []
        parameters = [*named, *_as_parameters(options, order), kwargs]
        return inspect.Signature(sorted(parameters, key=lambda parameter: parameter.kind))


def _as_parameters(options: Mapping[str, Any], order: Sequence[str]) -> list[Parameter]:
    left = dict(options)
    positional = []
    for name in order:
        if name not in left:
            break
        positional.append(Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=left.pop(name)))
    return positional + [
        Parameter(name, Parameter.KEYWORD_ONLY, default=value) for name, value in left.items()
    ]
