"""The GRU, in Keras's weight layout."""

from typing import Any

import keras
from keras import ops

from recurra.layers.cells.base import Cell
from recurra.layers.recurrent import CellLayer
from recurra.layers.typing import Shape, State, Tensor, Weights


@keras.saving.register_keras_serializable("recurra")
class GRUCell(Cell):
    """Cho et al. 2014, "Learning phrase representations using RNN encoder-decoder".

        z, r = sigmoid(x W_zr + h U_zr + b_zr)
        g = tanh(x W_g + b_g + r * (h U_g + b'_g))
        h' = z h + (1 - z) g

    Weights are interchangeable with `keras.layers.GRU`'s.

    >>> tuple(GRU(4)(np.ones((2, 5, 3))).shape)
    (2, 4)

    Args:
        reset_after: If False, g = tanh(x W_g + b_g + (r * h) U_g), with one bias for each gate.
    """

    gates = 3
    options = {"reset_after": True}
    keras_layer = keras.layers.GRU
    keras_cell = keras.layers.GRUCell

    @property
    def state_size(self) -> Any:
        return self.units

    @property
    def cudnn_kernel(self) -> str | None:
        return "gru" if type(self) is GRUCell and self.reset_after and self.has_cudnn_options else None

    def bias_shape(self) -> Shape:
        return (2, 3 * self.units) if self.reset_after else (3 * self.units,)

    def step_weights(self) -> dict[str, Tensor]:
        weights = super().step_weights()
        if not self.reset_after:
            weights["u_zr"], weights["u_g"] = ops.split(
                weights.pop("recurrent_kernel"), [2 * self.units], axis=1
            )
        elif self.use_bias:
            weights["bias"], weights["recurrent_bias"] = ops.unstack(weights["bias"])
        return weights

    def step(self, weights: Weights, projected: Tensor, state: State) -> tuple[Tensor, State]:
        (h,) = state
        gate = self.recurrent_activation
        x_z, x_r, x_g = ops.split(projected, 3, axis=-1)
        if self.reset_after:
            recurrent = self.recur(weights, h)
            h_z, h_r, h_g = ops.split(
                recurrent + weights["recurrent_bias"] if self.use_bias else recurrent, 3, axis=-1
            )
            h_g = gate(x_r + h_r) * h_g
        else:
            h_z, h_r = ops.split(self.recur(weights, h, "u_zr"), 2, axis=-1)
            h_g = self.recur(weights, gate(x_r + h_r) * h, "u_g")
        g = self.activation(x_g + h_g)
        h = g + gate(x_z + h_z) * (h - g)
        return h, [h]


@keras.saving.register_keras_serializable("recurra")
class GRU(CellLayer):
    """`GRUCell` over sequences."""

    cell_class = GRUCell
