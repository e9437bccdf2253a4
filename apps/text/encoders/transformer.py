"""BERT's forward pass. Only attention sees padding."""

import math
import zlib
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from recurra.apps.text.encoders.architectures import Architecture
from recurra.layers.flat import mask_of
from recurra.layers.typing import Tensor

ENCODER_SCOPE = "frozen_encoder"  # starts the name of each variable
MASKED = -1e9


class _Affine(NamedTuple):
    """A dense layer's weights, or a layer norm's."""

    weight: tf.Variable
    bias: tf.Variable


class _Block(NamedTuple):
    attend: _Affine  # queries, keys and values
    merge: _Affine
    attention_norm: _Affine
    widen: _Affine
    narrow: _Affine
    output_norm: _Affine


class _Layout(NamedTuple):
    """Between a flat batch and a padded one."""

    tokens: Tensor  # [batch, steps]: the token in each place, and any token in the padding
    places: Tensor  # [tokens]: each one's place among all the padded ones
    penalty: Tensor  # [batch, 1, 1, steps]: keeps attention from the padding


class Transformer:
    """It takes the arrays out of `weights` one by one, so that memory never holds two copies.

    Attributes:
        checksum: Of the weights.
        most_tokens: In a sequence, with the two that mark its ends.
    """

    def __init__(self, architecture: Architecture, weights: dict[str, np.ndarray]) -> None:
        self._architecture = architecture
        self.checksum = 0
        self.rows, self.width = weights["word.weight"].shape
        positions = weights.pop("position.weight")[architecture.first_position :]
        if "token_type.weight" in weights:
            positions = positions + weights.pop("token_type.weight")[0]
        self.most_tokens = len(positions)
        self._words = self._variable(weights.pop("word.weight"))
        self._positions = self._variable(positions)
        self._norm = self._affine(weights, "norm")
        self._blocks = [self._block(weights, depth) for depth in range(architecture.layers)]

    def _variable(self, values: np.ndarray) -> tf.Variable:
        values = np.ascontiguousarray(values)
        self.checksum = zlib.crc32(values.data, self.checksum)
        return tf.Variable(values, trainable=False, name=ENCODER_SCOPE)

    def _affine(self, weights: dict[str, np.ndarray], *names: str) -> _Affine:
        """Several dense layers of one input become one."""
        weight = np.concatenate([weights.pop(f"{name}.weight") for name in names])
        bias = np.concatenate([weights.pop(f"{name}.bias") for name in names])
        return _Affine(self._variable(weight.T), self._variable(bias))

    def _block(self, weights: dict[str, np.ndarray], depth: int) -> _Block:
        scale = np.float32(1 / math.sqrt(self.width // self._architecture.heads))
        for part in ("weight", "bias"):
            weights[f"{depth}.query.{part}"] = weights[f"{depth}.query.{part}"] * scale
        attend = self._affine(weights, *(f"{depth}.{name}" for name in ("query", "key", "value")))
        return _Block(attend, *(self._affine(weights, f"{depth}.{name}") for name in _Block._fields[1:]))

    def __call__(self, ids: Tensor, lengths: Tensor) -> list[Tensor]:
        """Each layer's output [tokens, width], for flat `ids`."""
        mask = mask_of(lengths)
        steps = tf.shape(mask, tf.int64)[1]
        places = tf.where(tf.reshape(mask, [-1]))[:, 0]
        tokens = tf.cumsum(lengths, exclusive=True)[:, None] + tf.range(tf.shape(mask)[1])
        layout = _Layout(tf.where(mask, tokens, 0), places, tf.where(mask, 0.0, MASKED)[:, None, None])

        x = self._normalised(
            tf.gather(self._words, ids) + tf.gather(self._positions, places % steps), self._norm
        )
        outputs = []
        for block in self._blocks:
            attended = self._attention(_dense(x, block.attend), layout)
            x = self._normalised(x + _dense(attended, block.merge), block.attention_norm)
            widened = self._activated(_dense(x, block.widen))
            x = self._normalised(x + _dense(widened, block.narrow), block.output_norm)
            outputs.append(x)
        return outputs

    def _attention(self, projected: Tensor, layout: _Layout) -> Tensor:
        """Gathering a head's rows pads and transposes in one pass."""
        heads = self._architecture.heads
        by_head = tf.reshape(projected, [-1, self.width // heads])
        first_rows = layout.tokens[:, None] * (3 * heads) + np.arange(heads, dtype="int32")[:, None]
        queries, keys, values = (tf.gather(by_head, first_rows + part * heads) for part in range(3))
        weights = tf.nn.softmax(tf.matmul(queries, keys, transpose_b=True) + layout.penalty)
        attended = tf.reshape(tf.matmul(weights, values), [-1, self.width // heads])
        steps = tf.shape(layout.tokens, tf.int64)[1]
        rows = layout.places // steps * (heads * steps) + layout.places % steps
        return tf.reshape(tf.gather(attended, rows[:, None] + np.arange(heads) * steps), [-1, self.width])

    def _activated(self, x: Tensor) -> Tensor:
        activation = self._architecture.activation
        return tf.nn.relu(x) if activation == "relu" else tf.nn.gelu(x, approximate=activation != "gelu")

    def _normalised(self, x: Tensor, norm: _Affine) -> Tensor:
        centred = x - tf.reduce_mean(x, 1, keepdims=True)
        variance = tf.reduce_mean(tf.square(centred), 1, keepdims=True)
        return tf.nn.bias_add(
            centred * tf.math.rsqrt(variance + self._architecture.epsilon) * norm.weight, norm.bias
        )


def _dense(x: Tensor, layer: _Affine) -> Tensor:
    product = tf.matmul(x, layer.weight)
    # This keeps the two ops apart. Fused, oneDNN would generate code for each new number of rows.
    return tf.nn.bias_add(tf.ensure_shape(product, product.shape), layer.bias)
