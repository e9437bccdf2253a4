"""A vector for each word, from the word, its affixes, its characters and any pretrained table."""

from typing import Any

import keras
import tensorflow as tf
from recurra.apps.modelling.parts import Dropout, Embedding, Linear, Padding
from recurra.apps.modelling.sequences import SequenceLayer, last_states
from recurra.apps.tag.features import FeatureEmbedding, word_features
from recurra.apps.text import Subwords, normalise
from recurra.layers.typing import Tensor

WIDTH = 64
PRETRAINED_WIDTH = 128
CHARACTER_ROWS, CHARACTER_WIDTH = 8191, 32


class WordEncoder(keras.layers.Layer):
    def __init__(
        self,
        cell: str,
        features: int,
        character_units: int,
        subwords: dict[str, Any] | None = None,
        table_width: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.features = FeatureEmbedding(features, WIDTH)
        self.width = 3 * WIDTH + 2 * character_units + (PRETRAINED_WIDTH if subwords else 0)
        self.speller = self.subwords = None
        if character_units:
            self.characters = Embedding(CHARACTER_ROWS, CHARACTER_WIDTH, 0.3, name="embedding")
            self.speller = SequenceLayer(cell, character_units, two_way=True)
            self.speller.build((None, None, CHARACTER_WIDTH))
        if subwords:
            self.subwords = Subwords.from_config(subwords)
            # Frozen, so that words that training never saw stay comparable with those that it did.
            self.pretrained = Embedding(len(self.subwords), table_width, 0, trainable=False)
            self.dropout = Dropout(0.2)
            self.projection = Linear(table_width, PRETRAINED_WIDTH)
        self.built = True

    def from_ids(self, ids: Tensor, training: bool = False) -> Tensor:
        """From [words, features] ids alone."""
        word, prefixes, suffixes, kind = tf.split(self.features(ids, training=training), [1, 4, 5, 1], axis=1)
        parts = [word[:, 0], tf.reduce_sum(prefixes, axis=1) + kind[:, 0], tf.reduce_sum(suffixes, axis=1)]
        return tf.concat(parts, axis=1)

    def call(self, tokens: Tensor, training: bool = False) -> Tensor:
        words = normalise(tokens)
        parts = [self.from_ids(self.features.ids(word_features(words.text)), training)]
        if self.speller is not None:
            short = tf.strings.regex_replace(words.text + " ", "^(.{8}).+(.{8})$", r"\1\2")
            splits, codes = tf.raw_ops.UnicodeDecode(input=short, input_encoding="UTF-8", Tsplits=tf.int32)
            lengths = splits[1:] - splits[:-1]
            states = self.speller(
                self.characters(Padding(lengths).spread(codes % CHARACTER_ROWS)), lengths, training=training
            )
            parts.append(last_states(states, lengths))
        if self.subwords is not None:
            ids, counts = self.subwords.encode(words)
            owners = tf.repeat(tf.range(tf.size(counts)), counts)
            vectors = tf.math.unsorted_segment_sqrt_n(self.pretrained(ids), owners, tf.size(counts))
            parts.append(0.3 * self.projection(self.dropout(vectors, training=training)))
        return tf.concat(parts, axis=1)
