"""Depth: recurrent layers on top of one another."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from recurra.layers.base import Layer
from recurra.layers.bidirectional import Bidirectional
from recurra.layers.masks import fitted_mask, passed_on
from recurra.layers.recurrent import Recurrent
from recurra.layers.typing import Shape, Tensor

CONNECTIONS = ("residual", "dense", "plain")
OPTIONS = ("bidirectional", "connection", "normalize", "dropout", "input_depth", "output_depth")


@keras.saving.register_keras_serializable("recurra")
class Stack(Layer):
    """Levels of any recurrent layers, each followed by layer normalisation.

        plain:     x[k] = norm(level(x[k - 1]))
        residual:  s[k] = s[k - 1] + level(x[k - 1]),  x[k] = norm(s[k])
        dense:     x[k] = norm(level([x[0], ..., x[k - 1]]))

    The output is the top x: a sequence, with zeros at masked steps, if the last layer given returns
    sequences. A residual connection is left out around a level that changes the shape. Feed-forward depth
    follows Pascanu et al. 2014, "How to construct deep recurrent neural networks".

    >>> stack = Stack(IndRNN(4, return_sequences=True), depth=3, bidirectional=True)
    >>> tuple(stack(np.ones((2, 5, 3))).shape)
    (2, 5, 8)

    Args:
        layers: A recurrent layer, or a list of them from the bottom up. They are copied, without weights.
        depth: How many times to repeat `layers`.
        bidirectional: Run each level both ways, which doubles its width.
        connection: "residual", "dense" or "plain".
        normalize: If False, leave out the norms.
        dropout: The rate between levels.
        input_depth: How many ReLU layers, as wide as the first level, come before it.
        output_depth: How many ReLU layers, as wide as the last level, come after it.
    """

    def __init__(
        self,
        layers: Recurrent | Sequence[Recurrent],
        depth: int = 1,
        bidirectional: bool = False,
        connection: str = "residual",
        normalize: bool = True,
        dropout: float = 0.0,
        input_depth: int = 0,
        output_depth: int = 0,
        **kwargs: Any,
    ) -> None:
        given = keras.tree.flatten(layers) * depth
        if not given or not all(isinstance(layer, Recurrent) for layer in given):
            raise ValueError(
                f"Expected one or more `recurra.layers` recurrent layers. Received: {layers}, depth={depth}. "
                "For both directions, pass `bidirectional=True`."
            )
        if any(layer.go_backwards or layer.return_state for layer in given):
            raise ValueError("Expected layers with neither `go_backwards` nor `return_state`.")
        if connection not in CONNECTIONS:
            raise ValueError(f"Expected `connection` in {CONNECTIONS}. Received: {connection!r}")
        kwargs.setdefault("dtype", given[0].dtype_policy)
        super().__init__(**kwargs)
        self.bidirectional = bidirectional
        self.connection = connection
        self.normalize = normalize
        self.dropout = dropout
        self.input_depth = input_depth
        self.output_depth = output_depth
        self.return_sequences = given[-1].return_sequences
        self.supports_masking = True

        policy = self.dtype_policy
        top = len(given) - 1
        copies = [
            layer.copy(name=f"level_{k}", return_sequences=k < top or self.return_sequences)
            for k, layer in enumerate(given)
        ]
        first, last = (layer.cell.output_size * (1 + bidirectional) for layer in (given[0], given[-1]))
        self.output_size = last
        self.way_in = [keras.layers.Dense(first, "relu", dtype=policy) for _ in range(input_depth)]
        self.levels = [Bidirectional(layer) if bidirectional else layer for layer in copies]
        self.norms = [keras.layers.LayerNormalization(epsilon=1e-5, dtype=policy) for _ in given if normalize]
        self.between = keras.layers.Dropout(dropout, dtype=policy)
        self.way_out = [keras.layers.Dense(last, "relu", dtype=policy) for _ in range(output_depth)]

    def build(self, sequences_shape: Shape) -> None:
        def built(layers: Sequence[keras.Layer], shape: Any) -> Any:
            for layer in layers:
                layer.build(shape)
                shape = layer.compute_output_shape(shape)
            return shape

        read = built(self.way_in, sequences_shape)
        for k, level in enumerate(self.levels):
            shape = built([level, *self.norms[k : k + 1]], read)
            read = (*shape[:-1], read[-1] + shape[-1]) if self.connection == "dense" else shape
        built(self.way_out, shape)

    def call(self, sequences: Tensor, mask: Tensor | None = None, training: bool = False) -> Tensor:
        mask = fitted_mask(mask, sequences)
        read = _zero_masked(sequences, mask) if self.way_in or self.connection == "residual" else sequences
        for layer in self.way_in:
            read = layer(read)
        total = read
        for k, level in enumerate(self.levels):
            x = level(read, mask=mask, training=training)
            if self.connection == "residual":
                same_shape = len(x.shape) == 3 and x.shape[-1] == total.shape[-1]
                x = total = total + x if same_shape else x
            if self.normalize:
                x = self.norms[k](x)
            if level is not self.levels[-1]:
                x = self.between(x, training=training)
                read = ops.concatenate([read, x], axis=-1) if self.connection == "dense" else x
        for layer in self.way_out:
            x = layer(x)
        return _zero_masked(x, mask) if self.return_sequences else x

    def reset_state(self) -> None:
        """Makes stateful levels start afresh."""
        for level in self.levels:
            level.reset_state()

    def compute_output_shape(self, sequences_shape: Shape) -> Shape:
        return (*sequences_shape[: 2 if self.return_sequences else 1], self.output_size)

    def compute_mask(self, sequences: Tensor, mask: Any) -> Any:
        return passed_on(mask) if self.return_sequences else None

    def get_config(self) -> dict[str, Any]:
        layers = [level.forward_layer if self.bidirectional else level for level in self.levels]
        options = {name: getattr(self, name) for name in OPTIONS}
        return super().get_config() | options | {"layers": keras.saving.serialize_keras_object(layers)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Stack:
        return cls(**(config | {"layers": keras.saving.deserialize_keras_object(config["layers"])}))


def _zero_masked(x: Tensor, mask: Tensor | None) -> Tensor:
    """On the way in, this keeps a NaN in the padding out of the per-step layers' gradients."""
    return x if mask is None else ops.where(ops.expand_dims(mask, -1), x, 0)
