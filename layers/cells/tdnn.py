"""The time-delay network: a window of inputs, and no feedback."""

from typing import Any

import keras
from keras import ops

from recurra.layers.cells.base import GATE_OPTIONS, RECURRENT_KERNEL_OPTIONS, Cell
from recurra.layers.delays import add_delayed, check_count
from recurra.layers.recurrent import CellLayer
from recurra.layers.typing import Shape, State, Tensor, Weights


@keras.saving.register_keras_serializable("recurra")
class TDNNCell(Cell):
    """Waibel et al. 1989, "Phoneme recognition using time-delay neural networks".

        h[t] = tanh(x[t] W_0 + x[t - 1] W_1 + ... + x[t - taps + 1] W_(taps - 1) + b)

    This is a causal convolution that steps over masked inputs and can stream. `kernel` is W_0, W_1, ... side
    by side. The state is what past inputs add to the next `taps - 1` steps.

    >>> tuple(TDNN(4, taps=3)(np.ones((2, 5, 3))).shape)
    (2, 4)
    """

    options = {"taps": 4}
    lacks = (*GATE_OPTIONS, *RECURRENT_KERNEL_OPTIONS, "recurrent_dropout")

    def __init__(self, units: int, *args: Any, **kwargs: Any) -> None:
        super().__init__(units, *args, **kwargs)
        check_count("taps", self.taps, least=2)
        self.gates = self.taps

    @property
    def state_size(self) -> list[int]:
        return [(self.taps - 1) * self.units]

    def build_recurrent(self) -> None:
        """Nothing is fed back."""

    def bias_shape(self) -> Shape:
        return (self.units,)

    def project(self, weights: Weights, inputs: Tensor) -> Tensor:
        return ops.matmul(inputs, weights["kernel"])

    def step(self, weights: Weights, projected: Tensor, state: State) -> tuple[Tensor, State]:
        total, pending = add_delayed(projected, state[0])
        return self.activation(total + weights["bias"] if self.use_bias else total), [pending]


@keras.saving.register_keras_serializable("recurra")
class TDNN(CellLayer):
    """`TDNNCell` over sequences."""

    cell_class = TDNNCell
