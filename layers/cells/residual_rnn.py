"""The cell that adds a change to its state."""

import keras
from recurra.layers.cells.base import Cell
from recurra.layers.recurrent import CellLayer
from recurra.layers.typing import State, Tensor, Weights


@keras.saving.register_keras_serializable("recurra")
class ResidualRNNCell(Cell):
    """Liao and Poggio 2016, "Bridging the gaps between residual learning, recurrent neural networks and
    visual cortex".

        h' = h + step_size * tanh(x W + h U + b)

    U starts at zero, so at first a gradient crosses any distance unchanged.

    >>> tuple(ResidualRNN(4)(np.ones((2, 5, 3))).shape)
    (2, 4)

    Args:
        step_size: The most that a unit can change in one step.
    """

    options = {"recurrent_initializer": "zeros", "step_size": 0.1}

    def step(self, weights: Weights, projected: Tensor, state: State) -> tuple[Tensor, State]:
        (h,) = state
        h = h + self.step_size * self.activation(projected + self.recur(weights, h))
        return h, [h]


@keras.saving.register_keras_serializable("recurra")
class ResidualRNN(CellLayer):
    """`ResidualRNNCell` over sequences."""

    cell_class = ResidualRNNCell
