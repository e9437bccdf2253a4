"""The LSTM with layer normalisation."""

import keras
from keras import ops

from recurra.layers.cells.lstm import LSTMCell
from recurra.layers.recurrent import CellLayer
from recurra.layers.typing import Shape, State, Tensor, Weights


@keras.saving.register_keras_serializable("recurra")
class LayerNormLSTMCell(LSTMCell):
    """Ba, Kiros and Hinton 2016, "Layer normalization", in the form and weight order of TensorFlow Addons.

        i, f, g, o = norm(x W) + norm(h U) + b
        c' = norm(sigmoid(f) c + sigmoid(i) tanh(g))
        h' = sigmoid(o) tanh(c')

    Each of the three norms has its own scale (gamma) and shift (beta). The gamma of norm(h U) starts at
    0.3, by `recurrent_gamma_initializer`. From 1, gradients grow with distance and overflow on long texts.

    >>> tuple(LayerNormLSTM(4)(np.ones((2, 5, 3))).shape)
    (2, 4)
    """

    options = {
        "norm_gamma_initializer": "ones",
        "norm_beta_initializer": "zeros",
        "recurrent_gamma_initializer": {"class_name": "Constant", "config": {"value": 0.3}},
        "norm_epsilon": 1e-3,
    }

    def build(self, input_shape: Shape) -> None:
        super().build(input_shape)
        for norm, blocks in (("kernel", self.gates), ("recurrent", self.gates), ("state", 1)):
            width = blocks * self.units
            gamma = self.recurrent_gamma_initializer if norm == "recurrent" else self.norm_gamma_initializer
            self.add_weight(name=f"{norm}_gamma", shape=(width,), initializer=gamma)
            self.add_weight(name=f"{norm}_beta", shape=(width,), initializer=self.norm_beta_initializer)

    def norm(self, weights: Weights, name: str, x: Tensor) -> Tensor:
        centred = x - ops.mean(x, axis=-1, keepdims=True)
        scale = ops.rsqrt(ops.mean(centred * centred, axis=-1, keepdims=True) + self.norm_epsilon)
        return centred * scale * weights[f"{name}_gamma"] + weights[f"{name}_beta"]

    def project(self, weights: Weights, inputs: Tensor) -> Tensor:
        projected = self.norm(weights, "kernel", ops.matmul(inputs, weights["kernel"]))
        return projected + weights["bias"] if self.use_bias else projected

    def step(self, weights: Weights, projected: Tensor, state: State) -> tuple[Tensor, State]:
        h, c = state
        z = self.by_gate(projected + self.norm(weights, "recurrent", self.recur(weights, h)))
        c = self.norm(weights, "state", self.remember(z, c))
        h = self.recurrent_activation(z["o"]) * self.activation(c)
        return h, [h, c]


@keras.saving.register_keras_serializable("recurra")
class LayerNormLSTM(CellLayer):
    """`LayerNormLSTMCell` over sequences."""

    cell_class = LayerNormLSTMCell
