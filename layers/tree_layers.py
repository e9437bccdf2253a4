"""Recursive networks over batches of trees and directed acyclic graphs."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import keras
from keras import ops

from recurra.layers.engine.primitives import first_mask, take_rows
from recurra.layers.engine.tree_loop import Tensors, run_levels
from recurra.layers.engine.tree_schedule import Level, Schedule, unpadded
from recurra.layers.masks import fitted_mask
from recurra.layers.typing import Shape, Tensor


class TreeLayer(keras.layers.Layer):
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
        self.units, self.arity, self.slots = units, arity, arity or 1
        self.return_sequences, self.inner_inputs = return_sequences, inner_inputs
        self.activation = keras.activations.get(activation)
        self.kernel_regularizer = keras.regularizers.get(kernel_regularizer)
        self.recurrent_regularizer = keras.regularizers.get(recurrent_regularizer)
        self.supports_masking = True
        self.input_spec = [keras.InputSpec(ndim=3), keras.InputSpec(min_ndim=2, max_ndim=3)]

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

    def states(self, schedule: Schedule, leaves: Tensor, projected: Tensor, training: bool) -> Tensor:
        """The table of outputs, from the leaves' inputs and the inner nodes' x W + b (or b alone)."""
        raise NotImplementedError(f"{type(self).__name__} must define `states`.")

    def call(self, inputs: Tensors, mask: Any = None, training: bool = False) -> Tensor:
        features, links = inputs
        mask = fitted_mask(mask, links)
        mask = ops.ones(ops.shape(links)[:2], "bool") if mask is None else mask
        schedule = Schedule(links, mask, self.slots)
        flat = ops.reshape(features, (-1, features.shape[-1]))
        if schedule.windows is not None:  # padding is then computed too, and may hold NaN
            flat = ops.where(ops.reshape(unpadded(links, mask), (-1, 1)), flat, 0)
        projected = ops.convert_to_tensor(self.bias)
        if self.inner_inputs:
            projected = ops.matmul(take_rows(flat, schedule.inner), self.kernel) + projected
        table = self.states(schedule, take_rows(flat, schedule.leaves), projected, training)
        table = ops.pad(table, ((0, 1), (0, 0)), constant_values=math.nan)
        if self.return_sequences:
            return take_rows(table, ops.reshape(schedule.rows, ops.shape(links)[:2]))
        return take_rows(table, take_rows(schedule.rows, schedule.roots))

    def compute_mask(self, inputs: Tensors, previous_mask: Any) -> Tensor | None:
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

    def states(self, schedule: Schedule, leaves: Tensor, projected: Tensor, training: bool) -> Tensor:
        def combine(level: Level, gates: Tensors, rest: Tensors) -> Tensors:
            return [self.activation(gates[0])]

        h = self.activation(ops.matmul(leaves, self.kernel) + self.bias)
        return run_levels(schedule, combine, [h], [projected], [self.recurrent_kernel], training)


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
        self.recurrent_dropout, self.seed = recurrent_dropout, seed
        if recurrent_dropout:
            self.seed_generator = keras.random.SeedGenerator(seed)

    def build(self, input_shape: Sequence[Shape]) -> None:
        self.add_gates(input_shape, gates=4, recurrent_gates=3 + self.slots)

    def states(self, schedule: Schedule, leaves: Tensor, projected: Tensor, training: bool) -> Tensor:
        drop_leaves, drop_inner = (
            self._dropout(nodes, training) for nodes in (schedule.leaves, schedule.inner)
        )

        def update(i: Tensor, candidate: Tensor, o: Tensor, kept: Any = None) -> Tensors:
            c = ops.sigmoid(i) * candidate
            c = c if kept is None else c + kept
            return [ops.sigmoid(o) * self.activation(c), c]

        def child_sum(level: Level, gates: Tensors, cells: Tensors) -> Tensors:
            i, g, o = ops.split(gates[0], 3, axis=1)
            kept = level.gather(ops.sigmoid(gates[1]) * cells[0])
            return update(i, drop_inner(self.activation(g), level.nodes), o, kept)

        def n_ary(level: Level, gates: Tensors, cells: Tensors) -> Tensors:
            i, *forget, g, o = ops.split(gates[0], 3 + self.slots, axis=1)
            by_slot = zip(forget, ops.split(level.gather(cells[0]), self.slots, axis=1), strict=True)
            first, *others = (ops.sigmoid(f) * c for f, c in by_slot)
            return update(i, drop_inner(self.activation(g), level.nodes), o, sum(others, first))

        (kernel, _), (bias, _) = _split_off_forget(self.kernel), _split_off_forget(self.bias)
        i, g, o = ops.split(ops.matmul(leaves, kernel) + bias, 3, axis=1)
        leaf_states = update(i, drop_leaves(self.activation(g), None), o)
        if self.arity is None:
            others, forget = _split_off_forget(projected)
            terms = [others, schedule.everything.spread(forget) if self.inner_inputs else forget]
            return run_levels(
                schedule, child_sum, leaf_states, terms, _split_off_forget(self.recurrent_kernel), training
            )
        i, f, g, o = ops.split(projected, 4, axis=-1)
        terms = [ops.concatenate([i, *[f] * self.arity, g, o], axis=-1)]
        return run_levels(schedule, n_ary, leaf_states, terms, [self.recurrent_kernel], training)

    def _dropout(self, nodes: Tensor, training: bool) -> Callable[[Tensor, Tensor | None], Tensor]:
        """Draws a mask for all rows at once, so that the backward loop sees the one that the forward did."""
        if not (training and self.recurrent_dropout):
            return lambda values, rows: values
        ones = ops.ones((ops.shape(nodes)[0], self.units), self.compute_dtype)
        mask = keras.random.dropout(ones, self.recurrent_dropout, seed=self.seed_generator)
        return lambda values, rows: values * (mask if rows is None else take_rows(mask, rows))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"recurrent_dropout": self.recurrent_dropout, "seed": self.seed}


def _split_off_forget(gates: Tensor) -> list[Tensor]:
    i, f, g, o = ops.split(ops.convert_to_tensor(gates), 4, axis=-1)
    return [ops.concatenate([i, g, o], axis=-1), f]
