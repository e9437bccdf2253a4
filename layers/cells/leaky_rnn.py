"""Leaky units: each is a running average with its own rate."""

import keras
import numpy as np
from keras import ops

from recurra.layers.cells.base import GATE_OPTIONS, Cell
from recurra.layers.initializers import DEFAULT_STEPS
from recurra.layers.recurrent import CellLayer
from recurra.layers.typing import Shape, State, Tensor, Weights


@keras.saving.register_keras_serializable("recurra")
class LeakyRNNCell(Cell):
    """Mozer 1992, "Induction of multiscale temporal structure".

        h' = (1 - a) h + a tanh(x W + h U + b),  a = sigmoid(leak_logit)

    >>> tuple(LeakyRNN(4, leak=0.1, learn_leak=False)(np.ones((2, 5, 3))).shape)
    (2, 4)

    Args:
        leak: The rate a of every unit at the start. By default, rates run from 1/2 down to 1 / `max_steps`.
        learn_leak: Train the rates, or keep them fixed.
        max_steps: By default, the sequences' length if the layer is built with one, else 100.
    """

    options = {"leak": None, "learn_leak": True, "max_steps": None}
    lacks = GATE_OPTIONS

    def build(self, input_shape: Shape) -> None:
        if self.leak is not None and not 0 < self.leak < 1:
            raise ValueError(f"Expected `leak` in (0, 1). Received: leak={self.leak}")
        super().build(input_shape)
        spans = np.geomspace(2, max(self.max_steps or DEFAULT_STEPS, 2), self.units)
        rates = np.full(self.units, self.leak) if self.leak else 1 / spans
        self.leak_logit = self.add_weight(
            name="leak_logit",
            shape=(self.units,),
            initializer=lambda shape, dtype: ops.cast(np.log(rates / (1 - rates)), dtype),
            trainable=self.learn_leak,
        )

    def step_weights(self) -> dict[str, Tensor]:
        weights = super().step_weights()
        weights["leak"] = ops.sigmoid(weights.pop("leak_logit"))
        return weights

    def step(self, weights: Weights, projected: Tensor, state: State) -> tuple[Tensor, State]:
        (h,) = state
        h = h + weights["leak"] * (self.activation(projected + self.recur(weights, h)) - h)
        return h, [h]


@keras.saving.register_keras_serializable("recurra")
class LeakyRNN(CellLayer):
    """`LeakyRNNCell` over sequences."""

    cell_class = LeakyRNNCell
