"""The Elman network with ReLUs, started as the identity."""

import keras
from keras import ops

from recurra.layers.cells.base import GATE_OPTIONS
from recurra.layers.cells.simple_rnn import SimpleRNNCell
from recurra.layers.recurrent import CellLayer
from recurra.layers.typing import State, Tensor, Weights


@keras.saving.register_keras_serializable("recurra")
class IRNNCell(SimpleRNNCell):
    """Le, Jaitly and Hinton 2015, "A simple way to initialize recurrent networks of rectified linear units".

        h' = min(relu(x W + h U + b), ceiling)

    U starts as the identity and W small, so at first the state adds up its inputs.

    >>> tuple(IRNN(4)(np.ones((2, 5, 3))).shape)
    (2, 4)

    Args:
        ceiling: The paper has none (None), and needs tiny learning rates: one ordinary update can push an
            eigenvalue of U far enough past 1 for a long sequence to overflow.
    """

    options = {
        "activation": "relu",
        "kernel_initializer": {"class_name": "VarianceScaling", "config": {"scale": 0.01}},
        "recurrent_initializer": "identity",
        "ceiling": 20.0,
    }
    lacks = GATE_OPTIONS

    def step(self, weights: Weights, projected: Tensor, state: State) -> tuple[Tensor, State]:
        h, _ = super().step(weights, projected, state)
        h = h if self.ceiling is None else ops.minimum(h, self.ceiling)
        return h, [h]


@keras.saving.register_keras_serializable("recurra")
class IRNN(CellLayer):
    """`IRNNCell` over sequences."""

    cell_class = IRNNCell
