"""A vector for each word, from the word, its first and last characters, its shape and any pretrained table."""

from typing import Any, NamedTuple

import keras
import tensorflow as tf

from recurra.apps.modelling.parts import Dropout, Embedding, Linear, Standardiser
from recurra.apps.tag.config import WordConfig
from recurra.apps.tag.embedding import FeatureEmbedding
from recurra.apps.tag.features import PREFIXES, SUFFIXES
from recurra.layers.typing import Tensor

WIDTH = 64
PRETRAINED_WIDTH = 128
PRETRAINED_DROPOUT = 0.2
PRETRAINED_SCALE = 0.3  # brings its vectors near the size of the others
CONTEXT_WIDTH = 256
CONTEXT_DROPOUT = 0.2


class Words(NamedTuple):
    """Tokens as numbers. A word that comes several times is spelt once."""

    features: Tensor  # [words, features]
    pieces: Tensor  # flat, and empty without a pretrained table
    owners: Tensor  # the word of each piece
    which: Tensor  # the word of each token


class WordEncoder(keras.layers.Layer):
    """Gives [tokens, width]."""

    def __init__(self, config: WordConfig, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.features = FeatureEmbedding(config.features, WIDTH)
        self.has_table = config.table_rows > 0
        self.width = 3 * WIDTH + (PRETRAINED_WIDTH if self.has_table else 0)
        if self.has_table:
            # Frozen, so that words that training never saw stay comparable with those that it did.
            self.pretrained = Embedding(config.table_rows, config.table_width, 0, trainable=False)
            self.dropout = Dropout(PRETRAINED_DROPOUT)
            self.projection = Linear(config.table_width, PRETRAINED_WIDTH)
        self.built = True

    def call(self, words: Words, training: bool = False) -> Tensor:
        vectors = self.features(words.features, training=training)
        word, prefixes, suffixes, kind = tf.split(vectors, [1, len(PREFIXES), len(SUFFIXES), 1], axis=1)
        parts = [word[:, 0], tf.reduce_sum(prefixes, axis=1) + kind[:, 0], tf.reduce_sum(suffixes, axis=1)]
        if self.has_table:
            count = tf.shape(words.features)[0]
            spelt = tf.math.unsorted_segment_sqrt_n(self.pretrained(words.pieces), words.owners, count)
            parts.append(PRETRAINED_SCALE * self.projection(self.dropout(spelt, training=training)))
        return tf.gather(tf.concat(parts, axis=1), words.which)


class Context(keras.layers.Layer):
    """Narrows an encoder's vector for each token."""

    width = CONTEXT_WIDTH

    def __init__(self, encoder_width: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.standardiser = Standardiser(encoder_width)
        self.dropout = Dropout(CONTEXT_DROPOUT)
        self.projection = Linear(encoder_width, self.width)
        self.built = True

    def call(self, states: Tensor, training: bool = False) -> Tensor:
        return self.projection(self.dropout(self.standardiser(states), training=training))
