"""The Elman network with a skip connection through time."""

from typing import Any

import keras
from keras import ops

from recurra.layers.cells.base import GATE_OPTIONS, Cell
from recurra.layers.delays import check_count, push
from recurra.layers.recurrent import CellLayer
from recurra.layers.typing import State, Tensor, Weights


@keras.saving.register_keras_serializable("recurra")
class SkipRNNCell(Cell):
    """Lin, Horne, Tino and Giles 1996, "Learning long-term dependencies in NARX recurrent neural networks".

        h[t] = tanh(x[t] W + h[t - 1] U + h[t - delay] V + b)

    A gradient then fades `delay` times more slowly. `recurrent_kernel` is U above V. The state is the last
    `delay` outputs side by side, newest first.

    >>> output, state = SkipRNN(4, delay=3, return_state=True)(np.ones((2, 5, 3)))
    >>> tuple(state.shape)
    (2, 12)
    """

    options = {"delay": 4}
    lacks = GATE_OPTIONS

    def __init__(self, units: int, *args: Any, **kwargs: Any) -> None:
        super().__init__(units, *args, **kwargs)
        check_count("delay", self.delay)

    @property
    def lags(self) -> list[int]:
        return [1, self.delay]

    @property
    def state_size(self) -> list[int]:
        return [self.delay * self.units]

    def build_recurrent(self) -> None:
        shape = (len(self.lags) * self.units, self.units)
        self.recurrent_kernel = self.add_role_weight("recurrent_kernel", "recurrent", shape)

    def step(self, weights: Weights, projected: Tensor, state: State) -> tuple[Tensor, State]:
        (line,) = state
        past = [self.drop(weights, line[:, (lag - 1) * self.units : lag * self.units]) for lag in self.lags]
        h = self.activation(projected + ops.matmul(ops.concatenate(past, -1), weights["recurrent_kernel"]))
        return h, [push(line, h)]


@keras.saving.register_keras_serializable("recurra")
class SkipRNN(CellLayer):
    """`SkipRNNCell` over sequences."""

    cell_class = SkipRNNCell
