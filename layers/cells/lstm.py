"""The LSTM, in Keras's weight layout."""

from typing import Any

import keras
from keras import ops

from recurra.layers.cells.base import Cell
from recurra.layers.initializers import chrono
from recurra.layers.recurrent import CellLayer
from recurra.layers.typing import Shape, State, Tensor, Weights

GATES = {"separate": "ifgo", "coupled": "fgo", "none": "igo"}  # the weights' columns, for each `forget_gate`


@keras.saving.register_keras_serializable("recurra")
class LSTMCell(Cell):
    """Hochreiter and Schmidhuber 1997, with the forget gate of Gers et al. 2000.

        i, f, g, o = x W + h U + b
        c' = sigmoid(f) c + sigmoid(i) tanh(g)
        h' = sigmoid(o) tanh(c')

    The state is [h, c]. Weights are interchangeable with `keras.layers.LSTM`'s.

    >>> output, h, c = LSTM(4, return_state=True)(np.ones((2, 5, 3)))
    >>> tuple(c.shape)
    (2, 4)

    Args:
        forget_gate: "separate" as above; "coupled", where the input gate is 1 - sigmoid(f); or "none", where
            c' = c + sigmoid(i) tanh(g) as in 1997. The weights hold no columns for a gate that is left out.
        unit_forget_bias: Start the forget biases at 1.
        chrono_steps: Start them by chrono initialisation instead, for memory spans up to this many steps.
    """

    options = {"forget_gate": "separate", "unit_forget_bias": True, "chrono_steps": None}
    keras_layer = keras.layers.LSTM
    keras_cell = keras.layers.LSTMCell

    def __init__(self, units: int, *args: Any, **kwargs: Any) -> None:
        super().__init__(units, *args, **kwargs)
        if self.forget_gate not in GATES:
            raise ValueError(f"Expected `forget_gate` in {list(GATES)}. Received: {self.forget_gate!r}")
        self.gates = len(GATES[self.forget_gate])

    @property
    def state_size(self) -> list[int]:
        return [self.units, self.units]

    @property
    def cudnn_kernel(self) -> str | None:
        is_standard = type(self) is LSTMCell and self.forget_gate == "separate"
        return "lstm" if is_standard and self.has_cudnn_options else None

    def initial_bias(self, shape: Shape, dtype: str | None = None) -> Tensor:
        z = self.by_gate(self.bias_initializer(shape, dtype=dtype))
        if self.chrono_steps:
            z["f"] = chrono(self.units, self.chrono_steps, self.seed, dtype)
            z["i"] = -z["f"]
        elif self.unit_forget_bias:
            z["f"] = ops.ones_like(z["g"])
        return ops.concatenate([z[name] for name in GATES[self.forget_gate]])

    def by_gate(self, columns: Tensor) -> dict[str, Tensor]:
        return dict(zip(GATES[self.forget_gate], ops.split(columns, self.gates, axis=-1), strict=True))

    def remember(self, z: dict[str, Tensor], c: Tensor) -> Tensor:
        """c', from the gates before their activations."""
        gate = self.recurrent_activation
        g = self.activation(z["g"])
        if self.forget_gate == "coupled":
            return g + gate(z["f"]) * (c - g)
        return (c if self.forget_gate == "none" else gate(z["f"]) * c) + gate(z["i"]) * g

    def step(self, weights: Weights, projected: Tensor, state: State) -> tuple[Tensor, State]:
        h, c = state
        z = self.by_gate(projected + self.recur(weights, h))
        c = self.remember(z, c)
        h = self.recurrent_activation(z["o"]) * self.activation(c)
        return h, [h, c]


@keras.saving.register_keras_serializable("recurra")
class LSTM(CellLayer):
    """`LSTMCell` over sequences."""

    cell_class = LSTMCell
