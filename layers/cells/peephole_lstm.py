"""The LSTM whose gates also see the cell state."""

import keras

from recurra.layers.cells.lstm import GATES, LSTMCell
from recurra.layers.recurrent import CellLayer
from recurra.layers.typing import Shape, State, Tensor, Weights

PEEPHOLES = {gate[0]: f"{gate}_gate_peephole_weights" for gate in ("input", "forget", "output")}


@keras.saving.register_keras_serializable("recurra")
class PeepholeLSTMCell(LSTMCell):
    """Gers, Schraudolph and Schmidhuber 2002, "Learning precise timing with LSTM recurrent networks".

        i, f, g, o = x W + h U + b
        c' = sigmoid(f + p_f * c) c + sigmoid(i + p_i * c) tanh(g)
        h' = sigmoid(o + p_o * c') tanh(c')

    The weights are the LSTM's and then the vectors p_i, p_f and p_o, as in TensorFlow Addons.

    >>> tuple(PeepholeLSTM(4)(np.ones((2, 5, 3))).shape)
    (2, 4)
    """

    options = {"peephole_initializer": "zeros"}

    def build(self, input_shape: Shape) -> None:
        super().build(input_shape)
        for gate, name in PEEPHOLES.items():
            if gate in GATES[self.forget_gate]:
                weight = self.add_weight(
                    name=name, shape=(self.units,), initializer=self.peephole_initializer
                )
                setattr(self, name, weight)

    def step(self, weights: Weights, projected: Tensor, state: State) -> tuple[Tensor, State]:
        h, c = state
        z = self.by_gate(projected + self.recur(weights, h))
        c = self.remember(z | {k: z[k] + weights[PEEPHOLES[k]] * c for k in "if" if k in z}, c)
        h = self.recurrent_activation(z["o"] + weights[PEEPHOLES["o"]] * c) * self.activation(c)
        return h, [h, c]


@keras.saving.register_keras_serializable("recurra")
class PeepholeLSTM(CellLayer):
    """`PeepholeLSTMCell` over sequences."""

    cell_class = PeepholeLSTMCell
