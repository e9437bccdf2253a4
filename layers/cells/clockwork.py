"""The Clockwork RNN: groups of units that update at different rates."""

from typing import Any

import keras
import numpy as np
from keras import ops

from recurra.layers.cells.base import GATE_OPTIONS, Cell
from recurra.layers.delays import check_count
from recurra.layers.recurrent import CellLayer
from recurra.layers.typing import State, Tensor, Weights


@keras.saving.register_keras_serializable("recurra")
class ClockworkCell(Cell):
    """Koutnik, Greff, Gomez and Schmidhuber 2014, "A clockwork RNN".

        h' = tanh(x W + h U + b) for units whose period divides t, and h for the others

    A unit reads only units that are as slow as itself or slower. t counts unmasked steps from 0. The state
    is h and, for each unit, the steps left until it updates.

    >>> tuple(Clockwork(6, periods=(1, 4, 16))(np.ones((2, 5, 3))).shape)
    (2, 6)

    Args:
        periods: The units are shared evenly among these.
    """

    options = {"periods": (1, 2, 4, 8)}
    lacks = GATE_OPTIONS

    def __init__(self, units: int, *args: Any, **kwargs: Any) -> None:
        super().__init__(units, *args, **kwargs)
        self.periods: tuple[int, ...] = tuple(self.periods)
        for period in self.periods or (0,):
            check_count("periods", period)
        self.unit_periods = np.array(self.periods)[np.arange(units) * len(self.periods) // units]

    @property
    def state_size(self) -> list[int]:
        return [self.units, self.units]

    def step_weights(self) -> dict[str, Tensor]:
        weights = super().step_weights()
        slow_to_fast = self.unit_periods[:, None] >= self.unit_periods
        weights["recurrent_kernel"] = weights["recurrent_kernel"] * ops.cast(slow_to_fast, self.compute_dtype)
        return weights

    def step(self, weights: Weights, projected: Tensor, state: State) -> tuple[Tensor, State]:
        h, wait = state
        due = wait < 0.5
        h = ops.where(due, self.activation(projected + self.recur(weights, h)), h)
        wait = ops.where(due, ops.cast(self.unit_periods, self.compute_dtype), wait) - 1
        return h, [h, ops.stop_gradient(wait)]


@keras.saving.register_keras_serializable("recurra")
class Clockwork(CellLayer):
    """`ClockworkCell` over sequences."""

    cell_class = ClockworkCell
