"""The minimal gated unit: the GRU with one gate."""

import keras
from keras import ops

from recurra.layers.cells.base import Cell
from recurra.layers.initializers import chrono
from recurra.layers.recurrent import CellLayer
from recurra.layers.typing import Shape, State, Tensor, Weights


@keras.saving.register_keras_serializable("recurra")
class MGUCell(Cell):
    """Zhou, Wu, Zhang and Zhou 2016, "Minimal gated unit for recurrent neural networks".

        z = sigmoid(x W_z + h U_z + b_z)
        h' = (1 - z) h + z tanh(x W_g + (z * h) U_g + b_g)

    1 - z is the forget gate, so a forget bias of 1 is b_z = -1.

    >>> tuple(MGU(4)(np.ones((2, 5, 3))).shape)
    (2, 4)

    Args:
        unit_forget_bias: Start the forget biases at 1.
        chrono_steps: Start them by chrono initialisation instead, for memory spans up to this many steps.
    """

    gates = 2
    options = {"unit_forget_bias": True, "chrono_steps": None}

    def initial_bias(self, shape: Shape, dtype: str | None = None) -> Tensor:
        z, g = ops.split(self.bias_initializer(shape, dtype=dtype), 2)
        if self.chrono_steps:
            z = -chrono(self.units, self.chrono_steps, self.seed, dtype)
        elif self.unit_forget_bias:
            z = -ops.ones_like(z)
        return ops.concatenate([z, g])

    def step_weights(self) -> dict[str, Tensor]:
        weights = super().step_weights()
        if "recurrent_kernel" in weights:
            weights["u_z"], weights["u_g"] = ops.split(weights.pop("recurrent_kernel"), 2, axis=1)
        return weights

    def step(self, weights: Weights, projected: Tensor, state: State) -> tuple[Tensor, State]:
        (h,) = state
        x_z, x_g = ops.split(projected, 2, axis=-1)
        z = self.recurrent_activation(x_z + self.recur(weights, h, "u_z"))
        h = h + z * (self.activation(x_g + self.recur(weights, z * h, "u_g")) - h)
        return h, [h]


@keras.saving.register_keras_serializable("recurra")
class MGU(CellLayer):
    """`MGUCell` over sequences."""

    cell_class = MGUCell
