"""A translator's weights. Training and the search run the same decoder layers."""

from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from recurra import layers
from recurra.apps.modelling.network import StoredNetwork
from recurra.apps.modelling.parts import Dropout, Embedding, Linear
from recurra.apps.modelling.sequences import build_stack, last_states
from recurra.apps.translate.config import TranslationConfig
from recurra.apps.translate.residual import Residual
from recurra.layers.flat import flatten
from recurra.layers.typing import State, Tensor

ATTENTIONS = {"multiplicative": layers.MultiplicativeAttention, "additive": layers.AdditiveAttention}
HEADS = 4  # where they divide the width


class Encoded(NamedTuple):
    """A batch of sources, as each decoder layer gets it. One of the two lists is empty."""

    memories: list[Any]  # to attend to
    states: list[State]  # to start from, with no attention


@keras.saving.register_keras_serializable("recurra", "TranslationModel")
class TranslationNetwork(StoredNetwork):
    """One table embeds both languages and scores the output.

    The decoder reads and writes places in the config's `outputs`. Place 0, `END`, also starts a sentence.
    """

    config_class = TranslationConfig
    config: TranslationConfig

    def __init__(self, config: TranslationConfig) -> None:
        super().__init__(config)
        width = config.units
        depth = config.layers
        self.embedding = Embedding(config.vocabulary_size, width, width**-0.5, name="embedding")
        self.dropout = Dropout(config.dropout)
        self.encoders = build_stack(config.cell, width // 2, depth, width, two_way=True)
        self.decoders = build_stack(config.cell, width, depth, width, two_way=False)
        kind = ATTENTIONS.get(config.attention)
        heads = 1 if width % HEADS else HEADS
        self.attentions = [kind(width, heads) for _ in range(depth)] if kind else []
        for attention in self.attentions:
            attention.build((None, None, width), (None, None, width))
        self.bridges = [] if kind else [Linear(width, width) for _ in range(depth)]
        self.after_encoders = [Residual(width, config.dropout) for _ in self.encoders]
        self.after_decoders = [Residual(width, config.dropout) for _ in self.decoders]
        self.after_attentions = [Residual(width, config.dropout) for _ in self.attentions]

    def call(
        self,
        source: Tensor,
        source_lengths: Tensor,
        target: Tensor,
        target_lengths: Tensor,
        training: bool = False,
    ) -> tuple[Tensor, Tensor]:
        """What `decode` gives for predicting each of `target`, which ends in `END`, from those before it."""
        encoded = self.encode(source, source_lengths, training)
        previous = tf.gather(self.config.outputs, tf.pad(target[:, :-1], [[0, 0], [1, 0]]))

        def run(depth: int, x: Tensor) -> Tensor:
            first = encoded.states[depth] if encoded.states else None
            return self.decoders[depth](x, target_lengths, initial_state=first, training=training)

        return self.decode(self.embedding(previous), encoded.memories, run, training)

    def encode(self, ids: Tensor, lengths: Tensor, training: bool = False) -> Encoded:
        x = self._scaled(self.embedding(ids), training)
        for layer, residual in zip(self.encoders, self.after_encoders, strict=True):
            states = layer(x, lengths, training=training)
            x = residual(x, states, training=training)
        mask = tf.sequence_mask(lengths, tf.shape(ids)[1])
        if self.attentions:
            return Encoded([attention.prepare(x, mask) for attention in self.attentions], [])
        last = last_states(flatten(states, mask), lengths)
        bridged = zip(self.decoders, self.bridges, strict=True)
        return Encoded([], [layer.state_from(tf.tanh(bridge(last))) for layer, bridge in bridged])

    def decode(
        self,
        vectors: Tensor,
        memories: list[Any],
        run: Callable[[int, Tensor], Tensor],
        training: bool = False,
    ) -> tuple[Tensor, Tensor]:
        """[batch, queries, width] in and out, and the last attention weights. `run` runs a recurrent layer.

        Attention is not fed back into the layer below, so in training each layer is one whole scan.
        """
        x = self._scaled(vectors, training)
        weights = None
        for depth, residual in enumerate(self.after_decoders):
            x = residual(x, run(depth, x), training=training)
            if memories:
                update, weights = self.attentions[depth].attend(x, memories[depth], return_weights=True)
                x = self.after_attentions[depth](x, update, training=training)
        return x, weights

    def output_table(self) -> Tensor:
        return self.embedding(tf.constant(self.config.outputs))

    def _scaled(self, vectors: Tensor, training: bool) -> Tensor:
        return self.dropout(vectors * self.config.units**0.5, training=training)
