"""Starting values that depend on how far a cell should remember."""

import keras
from keras import ops

from recurra.layers.typing import Tensor

DEFAULT_STEPS = 100  # where the sequences' length is not known


def chrono(units: int, max_steps: int | None, seed: int | None, dtype: str | None) -> Tensor:
    """Forget biases log(U(1, max_steps - 1)), which spread memory spans from one step to `max_steps`.

    Tallec and Ollivier 2018, "Can recurrent neural networks warp time?".
    """
    longest = max((max_steps or DEFAULT_STEPS) - 1, 1)
    return ops.log(keras.initializers.RandomUniform(1, longest, seed=seed)((units,), dtype=dtype))
