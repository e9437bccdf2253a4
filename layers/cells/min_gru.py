"""minGRU: one gate, which sees the input alone."""

import keras
from keras import ops

from recurra.layers.cells.base import RECURRENT_KERNEL_OPTIONS
from recurra.layers.cells.mgu import MGUCell
from recurra.layers.recurrent import CellLayer
from recurra.layers.typing import State, Tensor, Weights


@keras.saving.register_keras_serializable("recurra")
class MinGRUCell(MGUCell):
    """Feng et al. 2024, "Were RNNs all we needed?".

        z, g = x W + b
        h' = (1 - sigmoid(z)) h + sigmoid(z) g

    This is `MGUCell` with no recurrent matrix and no tanh, and it has the same options. Recurrent dropout
    falls on g.

    >>> tuple(MinGRU(4)(np.ones((2, 5, 3))).shape)
    (2, 4)
    """

    options = {"activation": "linear"}
    lacks = RECURRENT_KERNEL_OPTIONS

    def build_recurrent(self) -> None:
        """The loop holds no matmul."""

    def step(self, weights: Weights, projected: Tensor, state: State) -> tuple[Tensor, State]:
        (h,) = state
        z, g = ops.split(projected, 2, axis=-1)
        h = h + self.recurrent_activation(z) * (self.drop(weights, self.activation(g)) - h)
        return h, [h]


@keras.saving.register_keras_serializable("recurra")
class MinGRU(CellLayer):
    """`MinGRUCell` over sequences."""

    cell_class = MinGRUCell
