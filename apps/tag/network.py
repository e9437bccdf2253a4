"""A tagger's weights: the segmenter, and recurrent layers that score each word's tags."""

from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf

from recurra.apps.formats.text.tag_schemes import in_bioes
from recurra.apps.modelling.network import StoredNetwork
from recurra.apps.modelling.parts import Dropout, Linear
from recurra.apps.modelling.sequences import SequenceLayer, build_stack, over_sequences, through_stack
from recurra.apps.tag.config import TagConfig
from recurra.apps.tag.segmenter import Segmenter
from recurra.apps.tag.words import Context, WordEncoder, Words
from recurra.layers import CRF, span_constraints
from recurra.layers.typing import Tensor


def span_rules(config: TagConfig) -> dict[str, np.ndarray]:
    return span_constraints(list(map(in_bioes, config.tags)))


@keras.saving.register_keras_serializable("recurra", "TagModel")
class TagNetwork(StoredNetwork):
    config_class = TagConfig
    config: TagConfig

    def __init__(self, config: TagConfig) -> None:
        super().__init__(config)
        two_way = not config.one_way
        self.segmenter = Segmenter(config.cell, config.segmenter.features)
        self.words = WordEncoder(config.word_encoder)
        self.dropout = Dropout(config.dropout)
        width = self.words.width
        if config.encoder:
            self.context = Context(config.encoder.width)
            width += self.context.width
        self.encoder = build_stack(config.cell, config.units, config.layers, width, two_way)
        self.output_layer = Linear(self.encoder[-1].width, len(config.tags))
        self.crf = CRF(len(config.tags), **span_rules(config)) if config.spans and two_way else None

    def finalise(self) -> None:
        for layer in (self.segmenter.encoder, *self.encoder):
            layer.finalise()

    def call(
        self, words: Words, lengths: Tensor, context: Tensor | None = None, training: bool = False
    ) -> Tensor:
        """Each tag's score, [tokens, tags]. `context` is the encoder's vector for each token, if there is one."""

        def scores(vectors: Tensor) -> Tensor:
            return self.scores(vectors, lambda layer, x: layer(x, lengths, training=training), training)

        vectors = self.words(words, training=training)
        if context is not None:
            vectors = tf.concat([vectors, self.context(context, training=training)], axis=1)
        return over_sequences(scores, vectors, lengths)

    def scores(
        self, vectors: Tensor, run: Callable[[SequenceLayer, Tensor], Tensor], training: bool = False
    ) -> Tensor:
        """From the words' vectors. `run` runs a layer, on sequences or for one step."""

        def run_with_dropout(layer: SequenceLayer, inputs: Tensor) -> Tensor:
            return run(layer, self.dropout(inputs, training=training))

        states = through_stack(self.encoder, vectors, run_with_dropout, residual=True)
        return self.output_layer(self.dropout(states, training=training))
