"""A graph network with a recurrent update."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from recurra.layers.base import Layer
from recurra.layers.cells.gru import GRUCell
from recurra.layers.engine.primitives import first_mask, take_rows
from recurra.layers.masks import fitted_mask
from recurra.layers.typing import Shape, Tensor

AGGREGATIONS = ("sum", "mean")


@keras.saving.register_keras_serializable("recurra")
class GraphNetwork(Layer):
    """Passes messages along edges, and updates every node with one recurrent cell, for some rounds.

        h_v = x_v W_x + b_x                                       to begin with
        m_v = sum over edges u -> v of relu(h_u W_m + b_m + e_uv W_e)
        h_v = cell(m_v, h_v)                                      in each round
        graph = sum over nodes of sigmoid(h_v W_g + b_g) * (h_v W_o + b_o)

    Li et al. 2016, "Gated Graph Sequence Neural Networks", with edge features as in Gilmer et al. 2017,
    "Neural Message Passing for Quantum Chemistry".

    Call it on `[nodes, edges]` or `[nodes, edges, edge_features]`: [batch, nodes, width], (source, target)
    pairs [batch, edges, 2] padded with -1, and [batch, edges, width]. List an undirected edge both ways.
    Masked nodes send nothing and get zeros.

    >>> edges = np.array([[[0, 1], [1, 0], [1, 2], [-1, -1]]])
    >>> tuple(GraphNetwork(8, rounds=2)([np.ones((1, 3, 5)), edges]).shape)
    (1, 8)

    Args:
        cell: Any recurrent cell whose output is its first state, or a number of units for a GRU.
        rounds: Number of updates, which is how many edges away a node can see.
        aggregation: "sum" can count neighbours and nodes. "mean" replaces both sums, and suits graphs whose
            degrees or sizes vary widely.
        return_sequences: Whether to return all nodes [batch, nodes, units], or the graph [batch, units].
        dropout: Dropout on the h_u that nodes send.
        seed: Seed of that dropout.
    """

    def __init__(
        self,
        cell: Any,
        rounds: int = 3,
        *,
        aggregation: str = "sum",
        return_sequences: bool = False,
        dropout: float = 0.0,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if rounds < 1 or aggregation not in AGGREGATIONS:
            raise ValueError(
                f"Expected `rounds` >= 1 and `aggregation` in {AGGREGATIONS}. "
                f"Received: {rounds=}, {aggregation=}"
            )
        self.cell = GRUCell(cell, dtype=self.dtype_policy) if isinstance(cell, int) else cell
        self.units = self.cell.output_size
        self.rounds = rounds
        self.aggregation = aggregation
        self.return_sequences = return_sequences
        self.drop = keras.layers.Dropout(dropout, seed=seed, dtype=self.dtype_policy)
        self.supports_masking = True

    def build(self, input_shape: Sequence[Shape]) -> None:
        if len(input_shape) not in (2, 3) or any(len(s) != 3 for s in input_shape) or input_shape[1][2] != 2:
            raise ValueError(
                "Expected nodes [batch, nodes, width], edges [batch, edges, 2] and perhaps edge features "
                f"[batch, edges, width]. Received shapes: {input_shape}"
            )

        def dense(name: str, width: int | None, **options: Any) -> keras.layers.Dense:
            layer = keras.layers.Dense(self.units, name=name, dtype=self.dtype_policy, **options)
            layer.build((None, width))
            return layer

        self.embed = dense("embed", input_shape[0][-1])
        self.message = dense("message", self.units)
        if len(input_shape) == 3:
            self.edge = dense("edge", input_shape[2][-1], use_bias=False)
        if not self.return_sequences:
            self.gate = dense("gate", self.units, activation="sigmoid")
            self.readout = dense("readout", self.units)
        if not self.cell.built:
            self.cell.build((None, self.units))

    def call(self, inputs: Sequence[Tensor], mask: Any = None, training: bool = False) -> Tensor:
        nodes, edges, *edge_features = inputs
        batch, size = ops.shape(nodes)[:2]
        mask = fitted_mask(mask, nodes)
        real = ops.ones((batch * size, 1), "bool") if mask is None else ops.reshape(mask, (-1, 1))
        source, target, is_edge = _flat_edges(ops.cast(edges, "int32"), real, size)
        from_edges = self.edge(_rows(edge_features[0], is_edge)) if edge_features else 0

        def at_targets(values: Tensor) -> Tensor:
            return ops.segment_sum(values, target, batch * size + 1)[:-1]

        degree = ops.maximum(at_targets(ops.cast(is_edge, "float32")), 1)
        h = self.embed(_rows(nodes, real))
        state = [h, *self.cell.get_initial_state(batch * size)[1:]]
        for _ in range(self.rounds):
            sent = self.message(self.drop(h, training=training))
            received = at_targets(ops.relu(take_rows(sent, source) + from_edges))
            if self.aggregation == "mean":
                received /= ops.cast(degree, h.dtype)
            h, state = self.cell(received, state, training=training)
        # A cell keeps its dropout masks between steps.
        for reset in ("reset_dropout_mask", "reset_recurrent_dropout_mask"):
            getattr(self.cell, reset, lambda: None)()

        outputs = h if self.return_sequences else self.gate(h) * self.readout(h)
        outputs = ops.reshape(ops.where(real, outputs, 0), (batch, size, self.units))
        if self.return_sequences:
            return outputs
        count = ops.maximum(ops.sum(ops.reshape(ops.cast(real, "float32"), (batch, size, 1)), axis=1), 1)
        return ops.sum(outputs, axis=1) / (ops.cast(count, h.dtype) if self.aggregation == "mean" else 1)

    def compute_mask(self, inputs: Sequence[Tensor], previous_mask: Any) -> Tensor | None:
        return first_mask(previous_mask) if self.return_sequences else None

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> Shape:
        return (*input_shape[0][: 2 if self.return_sequences else 1], self.units)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "cell": keras.saving.serialize_keras_object(self.cell),
            "rounds": self.rounds,
            "aggregation": self.aggregation,
            "return_sequences": self.return_sequences,
            "dropout": self.drop.rate,
            "seed": self.drop.seed,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> GraphNetwork:
        return cls(**config | {"cell": keras.saving.deserialize_keras_object(config["cell"])})


def _flat_edges(edges: Tensor, real: Tensor, size: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Sources [e] and targets [e] in the flattened batch, and which edges count [e, 1].

    The others go to a target past the last node.
    """
    inside = ops.reshape(ops.all((edges >= 0) & (edges < size), axis=2), (-1, 1))
    first = ops.arange(ops.shape(edges)[0], dtype="int32")[:, None, None] * size
    source, target = ops.unstack(ops.where(inside, ops.reshape(edges + first, (-1, 2)), 0), 2, axis=1)
    is_edge = inside & take_rows(real, source)
    return source, ops.where(is_edge[:, 0], target, ops.shape(real)[0]), is_edge


def _rows(features: Tensor, real: Tensor) -> Tensor:
    """Flattens the batch and clears the padding, which may hold NaN."""
    return ops.where(real, ops.reshape(features, (-1, features.shape[-1])), 0)
