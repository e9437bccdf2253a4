"""Constraints that Keras lacks."""

from typing import Any

import keras
from keras import ops

from recurra.layers.typing import Tensor


@keras.saving.register_keras_serializable("recurra")
class MaxAbs(keras.constraints.Constraint):
    """Clips each weight to [-bound, bound]."""

    def __init__(self, bound: float) -> None:
        self.bound = bound

    def __call__(self, weights: Tensor) -> Tensor:
        return ops.clip(weights, -self.bound, self.bound)

    def get_config(self) -> dict[str, Any]:
        return {"bound": self.bound}
