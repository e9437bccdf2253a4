"""The cell that adds a change to its state."""

import keras
from keras import ops

from recurra.layers.cells.base import GATE_OPTIONS, Cell
from recurra.layers.recurrent import CellLayer
from recurra.layers.typing import State, Tensor, Weights


@keras.saving.register_keras_serializable("recurra")
class ResidualRNNCell(Cell):
    """Liao and Poggio 2016, "Bridging the gaps between residual learning, recurrent neural networks and
    visual cortex".

        h' = h + step_size * tanh(x W + h U + b),  clipped to [-ceiling, ceiling]

    U starts at zero, so at first a gradient passes unchanged through every step that is not clipped.

    >>> tuple(ResidualRNN(4)(np.ones((2, 5, 3))).shape)
    (2, 4)

    Args:
        step_size: The most that a unit can change in one step.
        ceiling: With None, the state can drift without bound on a long sequence.
    """

    options = {"recurrent_initializer": "zeros", "step_size": 0.1, "ceiling": 2.0}
    lacks = GATE_OPTIONS

    def step(self, weights: Weights, projected: Tensor, state: State) -> tuple[Tensor, State]:
        (h,) = state
        h = h + self.step_size * self.activation(projected + self.recur(weights, h))
        h = h if self.ceiling is None else ops.clip(h, -self.ceiling, self.ceiling)
        return h, [h]


@keras.saving.register_keras_serializable("recurra")
class ResidualRNN(CellLayer):
    """`ResidualRNNCell` over sequences."""

    cell_class = ResidualRNNCell
