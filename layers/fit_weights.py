"""The `sample_weight` of the `fit` or `evaluate` step that a layer is being called in.

Keras weighs only the losses given to `compile`. It has no way to hand the weights to a layer that calls
`add_loss`, so they are read from the step's own frame.
"""

from collections.abc import Mapping
from typing import Any

import keras

from recurra.layers.engine.callers import frames
from recurra.layers.typing import Tensor

# Where each backend's trainer unpacks a batch.
_STEP_METHODS = ("train_step", "test_step", "compute_loss_and_updates")


def fit_weights(layer: keras.Layer) -> Tensor | None:
    """The weights that apply to `layer`'s output, or None if there are none."""
    step = _locals_of_caller(_STEP_METHODS)
    if step.get("sample_weight") is not None:
        return _for_output(step["sample_weight"], layer.name, step["self"])
    run = _locals_of_caller(("fit", "evaluate"))
    if run.get("sample_weight") is not None and run.get("y") is None:
        raise ValueError(
            "Keras drops `sample_weight` when there is no `y`. Give the tags as `y` too: "
            "`fit([words, tags], tags, sample_weight=weights)`."
        )
    return None


def _locals_of_caller(methods: tuple[str, ...]) -> Mapping[str, Any]:
    """Those of the innermost running method of a Keras model that has one of these names."""
    for frame in frames():
        if frame.f_code.co_name in methods and isinstance(frame.f_locals.get("self"), keras.Model):
            return frame.f_locals
    return {}


def _for_output(weights: Any, name: str, model: keras.Model) -> Tensor | None:
    """A model with several outputs may have weights for each, by name or in order."""
    if not isinstance(weights, Mapping | list | tuple):
        return weights
    names = getattr(model, "output_names", None) or []
    if isinstance(weights, Mapping):
        outputs = getattr(model, "output", None)
        if isinstance(outputs, Mapping):  # the keys are then the user's own
            name = dict(zip(names, sorted(outputs), strict=False)).get(name, name)
        return weights.get(name)
    if len(weights) == 1:
        return weights[0]
    return dict(zip(names, weights, strict=False)).get(name)
