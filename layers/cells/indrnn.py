"""IndRNN: each unit sees only its own past."""

import keras

from recurra.layers.cells.base import GATE_OPTIONS, Cell
from recurra.layers.constraints import MaxAbs
from recurra.layers.recurrent import CellLayer
from recurra.layers.typing import State, Tensor, Weights


@keras.saving.register_keras_serializable("recurra")
class IndRNNCell(Cell):
    """Li et al. 2018, "Independently recurrent neural network".

        h' = relu(x W + u * h + b),  |u| <= 2 ** (1 / max_steps)

    The bound keeps a gradient from more than doubling over a sequence. It is the default
    `recurrent_constraint`. `recurrent_kernel` is the vector u, and starts uniform in [0, 1].

    >>> tuple(IndRNN(4, max_steps=5)(np.ones((2, 5, 3))).shape)
    (2, 4)

    Args:
        max_steps: By default, the sequences' length if the layer is built with one. With no length, the
            bound is 1, which is safe for any.
    """

    options = {"activation": "relu", "recurrent_initializer": None, "max_steps": None}
    lacks = GATE_OPTIONS

    def build_recurrent(self) -> None:
        self.recurrent_kernel = self.add_role_weight(
            "recurrent_kernel",
            "recurrent",
            (self.units,),
            initializer=self.recurrent_initializer or keras.initializers.RandomUniform(0, 1, seed=self.seed),
            constraint=self.recurrent_constraint
            or MaxAbs(2 ** (1 / self.max_steps) if self.max_steps else 1.0),
        )

    def step(self, weights: Weights, projected: Tensor, state: State) -> tuple[Tensor, State]:
        h = self.activation(projected + weights["recurrent_kernel"] * self.drop(weights, state[0]))
        return h, [h]


@keras.saving.register_keras_serializable("recurra")
class IndRNN(CellLayer):
    """`IndRNNCell` over sequences."""

    cell_class = IndRNNCell
