"""JANET: the LSTM with a forget gate alone."""

import keras
from keras import ops

from recurra.layers.cells.base import Cell
from recurra.layers.initializers import chrono
from recurra.layers.recurrent import CellLayer
from recurra.layers.typing import Shape, State, Tensor, Weights


@keras.saving.register_keras_serializable("recurra")
class JANETCell(Cell):
    """van der Westhuizen and Lasenby 2018, "The unreasonable effectiveness of the forget gate".

        f, g = x W + h U + b
        h' = sigmoid(f) h + (1 - sigmoid(f - beta)) tanh(g)

    >>> tuple(JANET(4)(np.ones((2, 5, 3))).shape)
    (2, 4)

    Args:
        beta: How much more the cell takes in than it forgets.
        max_steps: The longest memory span of the chrono initialisation. By default, the sequences' length
            if the layer is built with one, else 100.
    """

    gates = 2
    options = {"beta": 1.0, "max_steps": None}

    def initial_bias(self, shape: Shape, dtype: str | None = None) -> Tensor:
        forget = chrono(self.units, self.max_steps, self.seed, dtype)
        return ops.concatenate([forget, self.bias_initializer((self.units,), dtype=dtype)])

    def step(self, weights: Weights, projected: Tensor, state: State) -> tuple[Tensor, State]:
        (h,) = state
        f, g = ops.split(projected + self.recur(weights, h), 2, axis=-1)
        h = self.recurrent_activation(f) * h + (
            1 - self.recurrent_activation(f - self.beta)
        ) * self.activation(g)
        return h, [h]


@keras.saving.register_keras_serializable("recurra")
class JANET(CellLayer):
    """`JANETCell` over sequences."""

    cell_class = JANETCell
