"""The skip connection alone, with the short edge removed."""

import keras

from recurra.layers.cells.base import GATE_OPTIONS
from recurra.layers.cells.skip_rnn import SkipRNNCell
from recurra.layers.recurrent import CellLayer


@keras.saving.register_keras_serializable("recurra")
class DilatedRNNCell(SkipRNNCell):
    """Chang et al. 2017, "Dilated recurrent neural networks".

        h[t] = tanh(x[t] W + h[t - delay] U + b)

    An output sees only every `delay`-th input, so the paper stacks layers with delays 1, 2, 4 and so on.

    >>> levels = [DilatedRNN(4, delay=delay) for delay in (1, 2, 4)]
    >>> tuple(Stack(levels)(np.ones((2, 9, 3))).shape)
    (2, 4)
    """

    options = {"delay": 2}
    lacks = GATE_OPTIONS

    @property
    def lags(self) -> list[int]:
        return [self.delay]


@keras.saving.register_keras_serializable("recurra")
class DilatedRNN(CellLayer):
    """`DilatedRNNCell` over sequences."""

    cell_class = DilatedRNNCell
