"""The encoder and the decoder. Training and decoding run the same `decoder`."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from recurra import layers
from recurra.apps.modelling.bounded import Outputs, in_groups, within_limits
from recurra.apps.modelling.compiled import rowwise
from recurra.apps.modelling.parts import ConfiguredModel, Dropout, Embedding, Linear
from recurra.apps.modelling.sequences import SequenceLayer, last_states
from recurra.apps.text import Subwords, normalise, pad
from recurra.apps.translate.sentences import join_sentences, split_sentences
from recurra.layers.engine.flat import flatten
from recurra.layers.typing import Tensor

BEAM = 4


def _add_and_normalise(x: Tensor, update: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    total = x + update
    centred = total - tf.reduce_mean(total, -1, keepdims=True)
    return (
        centred * tf.math.rsqrt(tf.reduce_mean(tf.square(centred), -1, keepdims=True) + 1e-5) * scale + shift
    )


_compiled_add_and_normalise = rowwise(_add_and_normalise)


class Residual(keras.layers.Layer):
    """layer_norm(x + dropout(update))."""

    def __init__(self, width: int, dropout: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.dropout = Dropout(dropout)
        self.scale = self.add_weight((width,), "ones", name="scale")
        self.shift = self.add_weight((width,), "zeros", name="shift")
        self.built = True

    def call(self, x: Tensor, update: Tensor, training: bool = False) -> Tensor:
        combine = _compiled_add_and_normalise if training else _add_and_normalise
        return combine(
            x, self.dropout(update, training=training), *map(tf.convert_to_tensor, (self.scale, self.shift))
        )


@keras.saving.register_keras_serializable("recurra")
class TranslationModel(ConfiguredModel):
    """One table embeds both languages and scores the output.

    `outputs` in the config lists the pieces that the target language uses, `END` first. The decoder reads
    and writes places in that list, and `END` also starts a sentence.
    """

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__(config)
        cell, width, depth = config["cell"], config["units"], range(config["layers"])
        self.subwords = Subwords.from_config(config["subwords"])
        self.embedding = Embedding(len(self.subwords), width, width**-0.5, name="embedding")
        self.dropout = Dropout(config["dropout"])
        self.encoders = [SequenceLayer(cell, width // 2, two_way=True) for _ in depth]
        self.decoders = [SequenceLayer(cell, width, two_way=False) for _ in depth]
        for layer in (*self.encoders, *self.decoders):
            layer.build((None, None, width))
        kind = getattr(layers, config["attention"].title() + "Attention", None)
        self.attentions = [kind(width, 4 if width % 4 == 0 else 1) for _ in depth] if kind else []
        for attention in self.attentions:
            attention.build((None, None, width), (None, None, width))
        self.bridges = [] if kind else [Linear(width, width) for _ in depth]
        self.after_encoders, self.after_decoders, self.after_attentions = (
            [Residual(width, config["dropout"]) for _ in group]
            for group in (self.encoders, self.decoders, self.attentions)
        )

    def _embedded(self, vectors: Tensor, training: bool) -> Tensor:
        return self.dropout(vectors * self.config["units"] ** 0.5, training=training)

    def encode(self, ids: Tensor, lengths: Tensor, training: bool = False) -> tuple[list[Any], list[Any]]:
        """For each decoder layer, what it attends to and, if it attends to nothing, its first state."""
        x = self._embedded(self.embedding(ids), training)
        for layer, residual in zip(self.encoders, self.after_encoders, strict=True):
            states = layer(x, lengths, training=training)
            x = residual(x, states, training=training)
        mask = tf.sequence_mask(lengths, tf.shape(ids)[1])
        if self.attentions:
            return [attention.prepare(x, mask) for attention in self.attentions], [None] * len(self.decoders)
        last = last_states(flatten(states, mask), lengths)
        return [], [
            [
                tf.tanh(bridge(last)) if s.shape[1:] == last.shape[1:] else s
                for s in layer.zero_state(tf.size(lengths))
            ]
            for layer, bridge in zip(self.decoders, self.bridges, strict=True)
        ]

    def decoder(
        self,
        vectors: Tensor,
        memories: list[Any],
        run: Callable[[int, Tensor], Tensor],
        training: bool = False,
    ) -> tuple[Tensor, Tensor]:
        """[batch, queries, width] in and out, and the last attention weights. `run` runs a recurrent layer.

        Attention is not fed back into the layer below, so in training each layer is one whole scan.
        """
        x, weights = self._embedded(vectors, training), None
        for depth, residual in enumerate(self.after_decoders):
            x = residual(x, run(depth, x), training=training)
            if memories:
                update, weights = self.attentions[depth].attend(x, memories[depth], return_weights=True)
                x = self.after_attentions[depth](x, update, training=training)
        return x, weights

    def output_table(self) -> Tensor:
        return self.embedding(tf.constant(self.config["outputs"]))

    def teacher_forced(
        self,
        source: Tensor,
        source_lengths: Tensor,
        target: Tensor,
        target_lengths: Tensor,
        training: bool = False,
    ) -> tuple[Tensor, Tensor]:
        """The decoder's outputs for predicting each of `target`, which ends in `END`, from those before it."""
        memories, first = self.encode(source, source_lengths, training)
        previous = tf.gather(self.config["outputs"], tf.pad(target[:, :-1], [[0, 0], [1, 0]]))

        def run(depth: int, x: Tensor) -> Tensor:
            return self.decoders[depth](x, target_lengths, initial_state=first[depth], training=training)

        return self.decoder(self.embedding(previous), memories, run, training)

    def call(self, text: Tensor, beam: int = BEAM) -> dict[str, Tensor]:
        sentences, rows = split_sentences(normalise(within_limits(text)), self.config["longest"])
        best, _ = in_groups(lambda group: (self._search(group, beam), {}), sentences)
        return {
            "translation": join_sentences(best["translation"], rows, tf.size(text)),
            "score": tf.exp(tf.math.unsorted_segment_mean(best["log_score"], rows, tf.size(text))),
        }

    def _search(self, sentences: Tensor, beam: int) -> Outputs:
        ids, lengths = self.subwords.encode(sentences)
        # Padding closes each source, in training too, so even an empty batch has a step.
        memories, first = self.encode(tf.pad(pad(ids, lengths), [[0, 0], [0, 1]]), lengths + 1)
        first = [
            state or layer.zero_state(tf.size(lengths))
            for state, layer in zip(first, self.decoders, strict=True)
        ]
        table, width = self.output_table(), self.config["units"]

        def step(tokens: Tensor, before: list[Any], memories: list[Any]) -> tuple[Tensor, list[Any]]:
            after = []

            def run(depth: int, x: Tensor) -> Tensor:
                output, state = self.decoders[depth].step(tf.reshape(x, [-1, width]), before[depth])
                after.append(state)
                return tf.reshape(output, [-1, beam, width])

            x, _ = self.decoder(tf.reshape(tf.gather(table, tokens), [-1, beam, width]), memories, run)
            return tf.matmul(tf.reshape(x, [-1, width]), table, transpose_b=True), after

        limits = tf.cast(tf.cast(lengths, tf.float32) * 2 * self.config["length_ratio"], tf.int32) + 10
        longest = tf.reduce_max(tf.concat([limits, [1]], 0))
        best = layers.decode(
            step,
            tf.zeros_like(lengths),
            first,
            memories,
            end_token=0,
            max_length=longest,
            limits=limits,
            beam_size=beam,
        )
        translations = self.subwords.decode(tf.gather(self.config["outputs"], best.tokens[:, 0]))
        return {"translation": translations, "log_score": best.scores[:, 0]}
