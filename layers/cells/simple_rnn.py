"""The Elman network, in Keras's weight layout."""

from typing import Any

import keras

from recurra.layers.cells.base import GATE_OPTIONS, Cell
from recurra.layers.recurrent import CellLayer
from recurra.layers.typing import State, Tensor, Weights


@keras.saving.register_keras_serializable("recurra")
class SimpleRNNCell(Cell):
    """Elman 1990, "Finding structure in time".

        h' = tanh(x W + h U + b)

    Weights are interchangeable with `keras.layers.SimpleRNN`'s.

    >>> tuple(SimpleRNN(4)(np.ones((2, 5, 3))).shape)
    (2, 4)
    """

    lacks = GATE_OPTIONS
    keras_layer = keras.layers.SimpleRNN
    keras_cell = keras.layers.SimpleRNNCell

    @property
    def state_size(self) -> Any:
        return self.units

    def step(self, weights: Weights, projected: Tensor, state: State) -> tuple[Tensor, State]:
        h = self.activation(projected + self.recur(weights, state[0]))
        return h, [h]


@keras.saving.register_keras_serializable("recurra")
class SimpleRNN(CellLayer):
    """`SimpleRNNCell` over sequences."""

    cell_class = SimpleRNNCell
