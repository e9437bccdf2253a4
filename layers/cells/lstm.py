"""The LSTM, in Keras's weight layout."""

import keras
from keras import ops
from recurra.layers.cells.base import Cell
from recurra.layers.initializers import chrono
from recurra.layers.recurrent import CellLayer
from recurra.layers.typing import Shape, State, Tensor, Weights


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
        unit_forget_bias: Start the forget biases at 1.
        chrono_steps: Start them by chrono initialisation instead, for memory spans up to this many steps.
    """

    gates = 4
    options = {"unit_forget_bias": True, "chrono_steps": None}

    @property
    def state_size(self) -> list[int]:
        return [self.units, self.units]

    def initial_bias(self, shape: Shape, dtype: str | None = None) -> Tensor:
        i, f, g, o = ops.split(self.bias_initializer(shape, dtype=dtype), 4)
        if self.chrono_steps:
            f = chrono(self.units, self.chrono_steps, self.seed, dtype)
            i = -f
        elif self.unit_forget_bias:
            f = ops.ones_like(f)
        return ops.concatenate([i, f, g, o])

    def step(self, weights: Weights, projected: Tensor, state: State) -> tuple[Tensor, State]:
        h, c = state
        i, f, g, o = ops.split(projected + self.recur(weights, h), 4, axis=-1)
        c = self.recurrent_activation(f) * c + self.recurrent_activation(i) * self.activation(g)
        h = self.recurrent_activation(o) * self.activation(c)
        return h, [h, c]


@keras.saving.register_keras_serializable("recurra")
class LSTM(CellLayer):
    """`LSTMCell` over sequences."""

    cell_class = LSTMCell
