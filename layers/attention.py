"""Multi-head attention over an encoder's states, whose keys and values are computed once."""

from typing import Any, NamedTuple

import keras
from keras import ops

from recurra.layers.base import Layer
from recurra.layers.masks import fitted_mask
from recurra.layers.typing import Shape, Tensor


class Memory(NamedTuple):
    """An encoder's states, ready to be attended to. It can be the `context` of `decode`."""

    keys: Tensor  # [batch, heads, steps, depth]
    values: Tensor  # [batch, heads, steps, depth]
    bias: Tensor  # [batch, 1, 1, steps]: 0, or very negative at masked steps


class Attention(Layer):
    """Base class: output = concat over heads of (softmax(score(q, k)) v), times W_o, plus b_o.

    Call the layer on `(query, memory)`, or call `prepare(memory)` once and `attend` at each decoding step.
    A subclass defines `score`. A row with no unmasked step gets zero weights.

    Args:
        units: Width of the output, and of all heads together.
        heads: Number of heads. It must divide `units`.
    """

    def __init__(self, units: int, heads: int = 1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if units <= 0 or heads <= 0 or units % heads:
            raise ValueError(
                f"Expected `units` to be a positive multiple of `heads`. Received: {units=}, {heads=}"
            )
        self.units = units
        self.heads = heads
        self.depth = units // heads
        self.supports_masking = True
        # Biases on keys and values would add nothing to those on the query and the output.
        self.query_dense, self.key_dense, self.value_dense, self.output_dense = (
            keras.layers.Dense(
                units, use_bias=name in ("query", "output"), dtype=self.dtype_policy, name=name
            )
            for name in ("query", "key", "value", "output")
        )

    def build(self, query_shape: Shape, memory_shape: Shape) -> None:
        widths = (query_shape[-1], memory_shape[-1], memory_shape[-1], self.units)
        layers = (self.query_dense, self.key_dense, self.value_dense, self.output_dense)
        for layer, width in zip(layers, widths, strict=True):
            if not layer.built:
                layer.build((None, width))

    def score(self, queries: Tensor, keys: Tensor) -> Tensor:
        """Scores [batch, heads, queries, steps], from two tensors [batch, heads, _, depth]."""
        raise NotImplementedError(f"{type(self).__name__} must define `score`.")

    def prepare(self, memory: Tensor, mask: Tensor | None = None) -> Memory:
        """Projects `memory` [batch, steps, width], of which `mask` [batch, steps] marks the real steps."""
        memory = ops.convert_to_tensor(memory)
        bias = ops.zeros(ops.shape(memory)[:2], self.variable_dtype)
        mask = fitted_mask(mask, memory)
        if mask is not None:
            memory = ops.where(mask[..., None], memory, 0)
            bias = ops.where(mask, bias, -1e9)
        keys = self._heads(self.key_dense, memory)
        values = self._heads(self.value_dense, memory)
        return Memory(keys, values, bias[:, None, None])

    def attend(self, query: Tensor, memory: Memory, return_weights: bool = False) -> Any:
        """Returns [batch, queries, units] and, on request, the weights [batch, heads, queries, steps].

        `query` is [batch, queries, width]. When decoding, a row's beams are its queries.
        """
        queries = self._heads(self.query_dense, query)
        scores = ops.cast(self.score(queries, memory.keys), memory.bias.dtype) + memory.bias
        weights = ops.cast(ops.softmax(scores), self.compute_dtype)
        mixed = ops.transpose(ops.matmul(weights, memory.values), (0, 2, 1, 3))
        output = self.output_dense(ops.reshape(mixed, (-1, self.units)))
        output = ops.reshape(output, (*ops.shape(query)[:2], self.units))
        return (output, ops.where(memory.bias < 0, 0, weights)) if return_weights else output

    def call(
        self, query: Tensor, memory: Tensor, memory_mask: Tensor | None = None, return_weights: bool = False
    ) -> Any:
        return self.attend(query, self.prepare(memory, memory_mask), return_weights)

    def _heads(self, dense: keras.layers.Dense, sequence: Tensor) -> Tensor:
        projected = dense(ops.reshape(sequence, (-1, sequence.shape[-1])))  # rank 2 takes the fewest ops
        split = ops.reshape(projected, (*ops.shape(sequence)[:2], self.heads, self.depth))
        return ops.transpose(split, (0, 2, 1, 3))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"units": self.units, "heads": self.heads}


@keras.saving.register_keras_serializable("recurra")
class MultiplicativeAttention(Attention):
    """score(q, k) = q . k / sqrt(depth), in each head.

    Luong et al. 2015, "Effective Approaches to Attention-based Neural Machine Translation", with the scale
    and heads of Vaswani et al. 2017, "Attention Is All You Need". See `Attention` for the arguments.

    >>> attention = MultiplicativeAttention(8, heads=2)
    >>> memory = attention.prepare(np.ones((3, 7, 5), "float32"))
    >>> output, weights = attention.attend(np.ones((3, 4, 6), "float32"), memory, return_weights=True)
    >>> tuple(output.shape), tuple(weights.shape)
    ((3, 4, 8), (3, 2, 4, 7))
    """

    def score(self, queries: Tensor, keys: Tensor) -> Tensor:
        return ops.einsum("bhqd,bhsd->bhqs", queries, keys) * self.depth**-0.5


@keras.saving.register_keras_serializable("recurra")
class AdditiveAttention(Attention):
    """score(q, k) = v . tanh(q + k), in each head.

    Bahdanau et al. 2015, "Neural Machine Translation by Jointly Learning to Align and Translate". See
    `Attention` for the arguments.

    >>> tuple(AdditiveAttention(8)(np.ones((3, 4, 6)), np.ones((3, 7, 5))).shape)
    (3, 4, 8)
    """

    def __init__(self, units: int, heads: int = 1, **kwargs: Any) -> None:
        super().__init__(units, heads, **kwargs)
        self.vector = self.add_weight(name="vector", shape=(heads, self.depth), initializer="glorot_uniform")

    def score(self, queries: Tensor, keys: Tensor) -> Tensor:
        hidden = ops.tanh(queries[:, :, :, None] + keys[:, :, None])  # [batch, heads, queries, steps, depth]
        return ops.sum(hidden * ops.cast(self.vector, self.compute_dtype)[:, None, None], axis=-1)
