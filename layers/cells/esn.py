"""The reservoir of an echo state network. `EchoState` adds the readout."""

import random
from typing import Any

import keras
import numpy as np

from recurra.layers.cells.base import GATE_OPTIONS, Cell
from recurra.layers.recurrent import CellLayer
from recurra.layers.reservoir import random_reservoir
from recurra.layers.typing import Shape, State, Tensor, Weights

# The weights are fixed.
TRAINING_OPTIONS = tuple(name for name in Cell.options if name.endswith(("_regularizer", "_constraint")))


@keras.saving.register_keras_serializable("recurra")
class ESNCell(Cell):
    """Jaeger et al. 2007, "Optimization and applications of echo state networks with leaky-integrator
    neurons".

        h' = (1 - leak) h + leak tanh(x W + h U + b)

    W, U and b are random, and are never trained.

    >>> layer = ESN(20, spectral_radius=1.1)
    >>> tuple(layer(np.ones((2, 5, 3))).shape), layer.trainable_weights
    ((2, 20), [])

    Args:
        spectral_radius: The size of U's eigenvalues. U is this times a sparse orthogonal matrix.
        sparsity: The share of U that is zero. Every unit keeps at least one connection.
        input_scaling: The standard deviation of x W, for inputs of unit variance.
        bias_scaling: b is uniform within this distance of zero.
    """

    options = {
        "spectral_radius": 0.9,
        "leak": 0.5,
        "sparsity": 0.9,
        "input_scaling": 0.5,
        "bias_scaling": 0.5,
        # One that is given replaces the draw that the options above describe.
        **dict.fromkeys(["kernel_initializer", "recurrent_initializer", "bias_initializer"]),
    }
    lacks = (*GATE_OPTIONS, *TRAINING_OPTIONS)

    def __init__(self, units: int, *args: Any, **kwargs: Any) -> None:
        super().__init__(units, *args, **kwargs)
        if not 0 < self.leak <= 1:
            raise ValueError(f"Expected `leak` in (0, 1]. Received: leak={self.leak}")
        if not 0 <= self.sparsity < 1:
            raise ValueError(f"Expected `sparsity` in [0, 1). Received: sparsity={self.sparsity}")
        # Python's generator is the one that `keras.utils.set_random_seed` seeds.
        self._random = np.random.default_rng(random.getrandbits(32) if self.seed is None else self.seed)

    def add_role_weight(self, name: str, role: str, shape: Shape, **overrides: Any) -> keras.Variable:
        def draw(shape: tuple[int, ...], dtype: str) -> Tensor:
            if role == "recurrent":
                return random_reservoir(self.units, self.spectral_radius, self.sparsity, self._random)
            bound = self.bias_scaling if role == "bias" else self.input_scaling * np.sqrt(3 / shape[0])
            return self._random.uniform(-bound, bound, shape)

        initializer = getattr(self, f"{role}_initializer") or draw
        return self.add_weight(name=name, shape=shape, initializer=initializer, trainable=False)

    def step(self, weights: Weights, projected: Tensor, state: State) -> tuple[Tensor, State]:
        (h,) = state
        h = h + self.leak * (self.activation(projected + self.recur(weights, h)) - h)
        return h, [h]


@keras.saving.register_keras_serializable("recurra")
class ESN(CellLayer):
    """`ESNCell` over sequences."""

    cell_class = ESNCell
