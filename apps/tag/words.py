"""A vector for each word, from the word, its first and last characters, its shape and any pretrained table."""

from typing import Any, NamedTuple

import keras
import tensorflow as tf

from recurra.apps.modelling.parts import Dropout, Embedding, Linear
from recurra.apps.tag.features import PREFIXES, SUFFIXES, FeatureEmbedding, word_features
from recurra.apps.text import Normalised, Subwords, normalise
from recurra.layers.typing import Tensor

WIDTH = 64
PRETRAINED_WIDTH = 128
SPELT_CHARACTERS = 1000  # of a token, in pretrained pieces


class WordIds(NamedTuple):
    """Words as numbers."""

    features: Tensor  # [words, features]
    pieces: Tensor  # flat, and empty without a pretrained table
    owners: Tensor  # the word of each piece


class WordEncoder(keras.layers.Layer):
    def __init__(
        self,
        features: int,
        subwords: dict[str, Any] | None = None,
        table_width: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.features = FeatureEmbedding(features, WIDTH)
        self.width = 3 * WIDTH + (PRETRAINED_WIDTH if subwords else 0)
        self.subwords = None
        if subwords:
            self.subwords = Subwords.from_config(subwords)
            # Frozen, so that words that training never saw stay comparable with those that it did.
            self.pretrained = Embedding(len(self.subwords), table_width, 0, trainable=False)
            self.dropout = Dropout(0.2)
            self.projection = Linear(table_width, PRETRAINED_WIDTH)
        self.built = True

    def from_ids(self, ids: Tensor, training: bool = False) -> Tensor:
        """From [words, features] ids alone."""
        word, prefixes, suffixes, kind = tf.split(
            self.features(ids, training=training), [1, len(PREFIXES), len(SUFFIXES), 1], axis=1
        )
        parts = [word[:, 0], tf.reduce_sum(prefixes, axis=1) + kind[:, 0], tf.reduce_sum(suffixes, axis=1)]
        return tf.concat(parts, axis=1)

    def ids(self, tokens: Tensor) -> WordIds:
        words = normalise(tokens)
        pieces = owners = tf.zeros([0], tf.int32)
        if self.subwords is not None:
            spelt = tf.strings.substr(words.text, 0, SPELT_CHARACTERS, "UTF8_CHAR")
            pieces, counts = self.subwords.encode(Normalised(spelt))
            owners = tf.repeat(tf.range(tf.size(counts)), counts)
        return WordIds(self.features.ids(word_features(words.text)), pieces, owners)

    def vectors(self, ids: WordIds, training: bool = False) -> Tensor:
        parts = [self.from_ids(ids.features, training)]
        if self.subwords is not None:
            words = tf.shape(ids.features)[0]
            spelt = tf.math.unsorted_segment_sqrt_n(self.pretrained(ids.pieces), ids.owners, words)
            parts.append(0.3 * self.projection(self.dropout(spelt, training=training)))
        return tf.concat(parts, axis=1)

    def call(self, tokens: Tensor) -> Tensor:
        return self.vectors(self.ids(tokens))
