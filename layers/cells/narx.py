"""NARX: a hidden layer over a window of inputs and a window of its own outputs."""

from typing import Any

import keras
from keras import ops

from recurra.layers.cells.base import GATE_OPTIONS, Cell
from recurra.layers.delays import add_delayed, check_count, push
from recurra.layers.recurrent import CellLayer
from recurra.layers.typing import State, Tensor, Weights


@keras.saving.register_keras_serializable("recurra")
class NARXCell(Cell):
    """Narendra and Parthasarathy 1990, "Identification and control of dynamical systems using neural
    networks".

        h = tanh(sum(x[t - j] W_j for 0 <= j < taps) + sum(y[t - k] U_k for 0 < k <= feedback) + b)
        y[t] = h V + c

    The state is the last `feedback` outputs, newest first, and then the state of a `TDNNCell` if taps > 1.

    >>> tuple(NARX(1, hidden_units=8)(np.ones((2, 5, 3))).shape)
    (2, 1)

    Args:
        hidden_units: The width of h. By default `units`, but at least 16.
        teacher_forcing: The last `units` input features are the step's true output, which is fed back in
            place of y[t]. Where they are NaN, y[t] is fed back, so one model both trains and runs free.
    """

    options = {
        "taps": 3,
        "feedback": 3,
        "hidden_units": None,
        "output_activation": "linear",
        "teacher_forcing": False,
    }
    lacks = GATE_OPTIONS

    def __init__(self, units: int, *args: Any, **kwargs: Any) -> None:
        super().__init__(units, *args, **kwargs)
        self.hidden_units: int = self.hidden_units or max(units, 16)
        for name in ("taps", "feedback", "hidden_units"):
            check_count(name, getattr(self, name))

    @property
    def state_size(self) -> list[int]:
        return [size for size in (self.feedback * self.units, (self.taps - 1) * self.hidden_units) if size]

    def build(self, input_shape: Any) -> None:
        features = input_shape[-1] - self.units * self.teacher_forcing
        hidden = self.hidden_units
        if features < 1:
            raise ValueError(f"Expected inputs and then {self.units} true outputs. Received: {input_shape}")
        self.kernel = self.add_role_weight("kernel", "kernel", (features, self.taps * hidden))
        self.recurrent_kernel = self.add_role_weight(
            "recurrent_kernel", "recurrent", (self.state_size[0], hidden)
        )
        self.output_kernel = self.add_role_weight("output_kernel", "kernel", (hidden, self.units))
        if self.use_bias:
            self.bias = self.add_role_weight("bias", "bias", (hidden,))
            self.output_bias = self.add_role_weight("output_bias", "bias", (self.units,))

    def project(self, weights: Weights, inputs: Tensor) -> Tensor:
        if not self.teacher_forcing:
            return ops.matmul(inputs, weights["kernel"])
        x = inputs[:, : -self.units]
        truth = inputs[:, -self.units :]
        return ops.concatenate([ops.matmul(x, weights["kernel"]), truth], axis=-1)

    def step(self, weights: Weights, projected: Tensor, state: State) -> tuple[Tensor, State]:
        line, *pending = state
        if self.teacher_forcing:
            truth = projected[:, -self.units :]
            projected = projected[:, : -self.units]
        if pending:
            projected, pending[0] = add_delayed(projected, pending[0])
        h = self.activation(
            projected + ops.matmul(line, weights["recurrent_kernel"]) + weights.get("bias", 0)
        )
        y = self.output_activation(ops.matmul(h, weights["output_kernel"]) + weights.get("output_bias", 0))
        fed_back = ops.where(ops.isnan(truth), y, truth) if self.teacher_forcing else y
        return y, [push(line, self.drop(weights, fed_back)), *pending]


@keras.saving.register_keras_serializable("recurra")
class NARX(CellLayer):
    """`NARXCell` over sequences."""

    cell_class = NARXCell
