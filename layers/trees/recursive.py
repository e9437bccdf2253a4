"""Recursive networks over batches of trees and directed acyclic graphs."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from recurra.layers import engine
from recurra.layers.arguments import defaults_of
from recurra.layers.base import Layer
from recurra.layers.engine.job import TreeJob, TreeStep
from recurra.layers.engine.primitives import as_tensor, first_mask
from recurra.layers.engine.trees.schedule import unpadded
from recurra.layers.masks import fitted_mask
from recurra.layers.typing import Shape, State, Tensor, Weights


class TreeLayer(Layer):
    """Base class: computes each node's state from its input and its children's, a height at a time.

    Call it on `[inputs, links]`, with nodes in any order. `inputs` is [batch, nodes, width]. `links` is
    either each node's parent [batch, nodes] or, for DAGs too, its children [batch, nodes, most], with -1 for
    none. Masked nodes that have no children are padding, and get zeros. Nodes on a cycle get NaN.

    Args:
        units: Width of the output.
        arity: None sums a node's children, however many. A number N gives each of N positions its own
            weights. Positions are the columns of children, or the order of siblings among the nodes.
            Children past the N-th are summed with it.
        return_sequences: Whether to return all nodes [batch, nodes, units], or the highest [batch, units].
        inner_inputs: False ignores the inputs of nodes that have children, which saves time where only
            leaves hold words.
        activation, kernel_regularizer, recurrent_regularizer: As in `keras.layers.LSTM`.
    """

    state_parts = 1

    def __init__(
        self,
        units: int,
        arity: int | None = None,
        *,
        return_sequences: bool = False,
        inner_inputs: bool = True,
        activation: Any = "tanh",
        kernel_regularizer: Any = None,
        recurrent_regularizer: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if units <= 0 or (arity is not None and arity <= 0):
            raise ValueError(f"Expected `units` and `arity` to be positive. Received: {units=}, {arity=}")
        self.units = units
        self.arity = arity
        self.slots = arity or 1
        self.return_sequences = return_sequences
        self.inner_inputs = inner_inputs
        self.activation = keras.activations.get(activation)
        self.kernel_regularizer = keras.regularizers.get(kernel_regularizer)
        self.recurrent_regularizer = keras.regularizers.get(recurrent_regularizer)
        self.supports_masking = True
        self.input_spec = [keras.InputSpec(ndim=3), keras.InputSpec(min_ndim=2, max_ndim=3)]

    @classmethod
    def passed_options(cls) -> dict[str, Any]:
        return defaults_of(TreeLayer)

    def add_gates(self, input_shape: Sequence[Shape], gates: int, recurrent_gates: int) -> None:
        shape = (input_shape[0][-1], gates * self.units)
        self.kernel = self.add_weight(
            shape, "glorot_uniform", name="kernel", regularizer=self.kernel_regularizer
        )
        shape = (self.slots * self.units, recurrent_gates * self.units)
        self.recurrent_kernel = self.add_weight(
            shape, "orthogonal", name="recurrent_kernel", regularizer=self.recurrent_regularizer
        )
        self.bias = self.add_weight((gates * self.units,), "zeros", name="bias")

    def step_weights(self) -> dict[str, Tensor]:
        return {w.name: as_tensor(w, self.compute_dtype) for w in self.weights}

    def leaf(self, weights: Weights, inputs: Tensor, state: State) -> State:
        """A leaf's state. This, `edge` and `inner` are the steps of a `TreeJob`."""
        raise NotImplementedError(f"{type(self).__name__} must define `leaf`.")

    @property
    def edge(self) -> TreeStep | None:
        return None

    def inner(self, weights: Weights, inputs: Tensor, state: State) -> State:
        raise NotImplementedError(f"{type(self).__name__} must define `inner`.")

    def project(self, inputs: Tensor, kernel: Tensor, bias: Tensor, is_leaf: bool = False) -> Tensor:
        """x W + b, or b alone where the input is ignored."""
        if not (is_leaf or self.inner_inputs):
            return bias
        has_mask = inputs.shape[1] > kernel.shape[0]
        return ops.matmul(inputs[:, : kernel.shape[0]] if has_mask else inputs, kernel) + bias

    def node_inputs(self, features: Tensor, training: bool) -> Tensor:
        """The features, and after them any dropout mask that the steps need."""
        return features

    def call(self, inputs: Sequence[Tensor], mask: Any = None, training: bool = False) -> Tensor:
        features, links = inputs
        job = self.job(features, links, fitted_mask(mask, links), training)
        return engine.scan_trees(job, training=bool(training))

    def job(self, features: Tensor, links: Tensor, mask: Tensor | None, training: bool) -> TreeJob:
        """This layer's work, for the engine."""
        return TreeJob(
            layer=self,
            leaf=self.leaf,
            edge=self.edge,
            inner=self.inner,
            weights=self.step_weights(),
            inputs=self.node_inputs(as_tensor(features, self.compute_dtype), training),
            links=links,
            mask=mask,
            units=self.units,
            parts=self.state_parts,
            slots=self.slots,
            all_outputs=self.return_sequences,
        )

    def compute_mask(self, inputs: Sequence[Tensor], previous_mask: Any) -> Tensor | None:
        mask = first_mask(previous_mask)
        if mask is None or not self.return_sequences:
            return None
        return mask if keras.backend.is_keras_tensor(mask) else unpadded(inputs[1], mask)

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> Shape:
        return (*input_shape[0][: 2 if self.return_sequences else 1], self.units)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "units": self.units,
            "arity": self.arity,
            "return_sequences": self.return_sequences,
            "inner_inputs": self.inner_inputs,
            "activation": keras.activations.serialize(self.activation),
            "kernel_regularizer": keras.regularizers.serialize(self.kernel_regularizer),
            "recurrent_regularizer": keras.regularizers.serialize(self.recurrent_regularizer),
        }


@keras.saving.register_keras_serializable("recurra")
class Recursive(TreeLayer):
    """h = tanh(x W + s U + b), where s is the children's h: summed, or side by side if `arity` is given.

    Goller and Kuechler 1996, "Learning task-dependent distributed representations by backpropagation
    through structure". See `TreeLayer` for the inputs and arguments.

    >>> parents = np.array([[2, 2, -1]])
    >>> tuple(Recursive(4, arity=2)([np.ones((1, 3, 5)), parents]).shape)
    (1, 4)
    """

    def build(self, input_shape: Sequence[Shape]) -> None:
        self.add_gates(input_shape, gates=1, recurrent_gates=1)

    def leaf(self, weights: Weights, inputs: Tensor, state: State) -> State:
        return [self.activation(self.project(inputs, weights["kernel"], weights["bias"], is_leaf=True))]

    def inner(self, weights: Weights, inputs: Tensor, state: State) -> State:
        projected = self.project(inputs, weights["kernel"], weights["bias"])
        return [self.activation(projected + ops.matmul(state[0], weights["recurrent_kernel"]))]


@keras.saving.register_keras_serializable("recurra")
class TreeLSTM(TreeLayer):
    """Tai et al. 2015, "Improved semantic representations from tree-structured LSTM networks".

        i, o = sigmoid(x W_io + s U_io + b_io)
        f_k = sigmoid(x W_f + h_k U_f + b_f)      child-sum: s is the sum of the children's h_k
        f_k = sigmoid(x W_f + s U_fk + b_f)       N-ary: s is the children's h_k side by side
        c = i tanh(x W_c + s U_c + b_c) + sum_k f_k c_k
        h = o tanh(c)

    Gates are in the order i, f, c, o, with N blocks of f in an N-ary `recurrent_kernel`. So a child-sum
    layer has the weights of `keras.layers.LSTM`, and on a chain its outputs.

    >>> children = np.array([[[-1, -1], [-1, -1], [0, 1], [0, 2]]])  # a DAG: node 0 has two parents
    >>> tuple(TreeLSTM(4, return_sequences=True)([np.ones((1, 4, 5)), children]).shape)
    (1, 4, 4)

    Args:
        recurrent_dropout: Dropout on each node's candidate, tanh(x W_c + s U_c + b_c).
        seed: Seed of that dropout.
        **kwargs: See `TreeLayer`, also for the inputs.
    """

    state_parts = 2  # h and c

    def __init__(
        self,
        units: int,
        arity: int | None = None,
        *,
        recurrent_dropout: float = 0.0,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(units, arity, **kwargs)
        if not 0 <= recurrent_dropout < 1:
            raise ValueError(f"Expected `recurrent_dropout` in [0, 1). Received: {recurrent_dropout=}")
        self.recurrent_dropout = recurrent_dropout
        self.seed = seed
        if recurrent_dropout:
            self.seed_generator = keras.random.SeedGenerator(seed)

    def build(self, input_shape: Sequence[Shape]) -> None:
        self.add_gates(input_shape, gates=4, recurrent_gates=3 + self.slots)

    def step_weights(self) -> dict[str, Tensor]:
        """Each weight also as the columns of the forget gate, `_f`, and as the others, `_igo`."""
        weights = super().step_weights()
        for name in ("kernel", "bias") if self.arity else list(weights):
            i, weights[f"{name}_f"], g, o = ops.split(weights[name], 4, axis=-1)
            weights[f"{name}_igo"] = ops.concatenate([i, g, o], axis=-1)
        return weights

    def node_inputs(self, features: Tensor, training: bool) -> Tensor:
        if not (training and self.recurrent_dropout):
            return features
        ones = ops.ones((*ops.shape(features)[:2], self.units), self.compute_dtype)
        mask = keras.random.dropout(ones, self.recurrent_dropout, seed=self.seed_generator)
        return ops.concatenate([features, mask], axis=-1)

    def leaf(self, weights: Weights, inputs: Tensor, state: State) -> State:
        gates = self.project(inputs, weights["kernel_igo"], weights["bias_igo"], is_leaf=True)
        return self._update(inputs, *ops.split(gates, 3, axis=-1))

    @property
    def edge(self) -> TreeStep | None:
        return None if self.arity else self._forget

    def inner(self, weights: Weights, inputs: Tensor, state: State) -> State:
        h, c = state
        if self.arity is None:
            gates = self.project(inputs, weights["kernel_igo"], weights["bias_igo"])
            gates = gates + ops.matmul(h, weights["recurrent_kernel_igo"])
            i, g, o = ops.split(gates, 3, axis=-1)
            return self._update(inputs, i, g, o, [c])
        x_i, x_f, x_g, x_o = ops.split(self.project(inputs, weights["kernel"], weights["bias"]), 4, axis=-1)
        h_i, *h_f, h_g, h_o = ops.split(ops.matmul(h, weights["recurrent_kernel"]), 3 + self.slots, axis=-1)
        by_slot = zip(h_f, ops.split(c, self.slots, axis=-1), strict=True)
        kept = [ops.sigmoid(x_f + own_f) * own_c for own_f, own_c in by_slot]
        return self._update(inputs, x_i + h_i, x_g + h_g, x_o + h_o, kept)

    def _forget(self, weights: Weights, inputs: Tensor, state: State) -> State:
        """A child-sum node has a forget gate for each child."""
        h, c = state
        f = self.project(inputs, weights["kernel_f"], weights["bias_f"]) + ops.matmul(
            h, weights["recurrent_kernel_f"]
        )
        return [h, ops.sigmoid(f) * c]

    def _update(self, inputs: Tensor, i: Tensor, g: Tensor, o: Tensor, kept: Sequence[Tensor] = ()) -> State:
        candidate = self.activation(g)
        features = self.kernel.shape[0]
        if inputs.shape[1] > features:
            candidate = candidate * inputs[:, features:]
        c = sum(kept, ops.sigmoid(i) * candidate)
        return [ops.sigmoid(o) * self.activation(c), c]

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"recurrent_dropout": self.recurrent_dropout, "seed": self.seed}
