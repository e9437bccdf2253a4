"""From letters and tokens to the numbers that a tagger's network takes."""

import tensorflow as tf

from recurra.apps.tag.features import keyed, word_features
from recurra.apps.tag.letters import Letters
from recurra.apps.tag.network import TagNetwork
from recurra.apps.tag.words import Words
from recurra.apps.text import Normalised, Subwords, normalise
from recurra.apps.text.encoders.encoder import Encoder
from recurra.layers.typing import Tensor

SPELT_CHARACTERS = 1000  # of a token, in pretrained pieces


class Featuriser:
    def __init__(self, network: TagNetwork, encoder: Encoder | None) -> None:
        self._encoder = encoder
        subwords = network.config.word_encoder.subwords
        self._subwords = Subwords.from_config(subwords) if subwords else None
        self._word_ids = network.words.features.lexicon.make_table()
        self._letter_ids = network.segmenter.features.lexicon.make_table()

    def letters(self, letters: Letters) -> Tensor:
        """[letters, features]"""
        return self._letter_ids.lookup(keyed(letters.features))

    def context(self, tokens: Tensor, lengths: Tensor) -> Tensor | None:
        return self._encoder.words(tokens, lengths) if self._encoder else None

    def words(self, tokens: Tensor) -> Words:
        distinct, which = tf.unique(tokens)
        words = normalise(distinct).text
        pieces = owners = tf.zeros([0], tf.int32)
        if self._subwords is not None:
            spelt = tf.strings.substr(words, 0, SPELT_CHARACTERS, "UTF8_CHAR")
            pieces, counts = self._subwords.encode(Normalised(spelt))
            owners = tf.repeat(tf.range(tf.size(counts)), counts)
        return Words(self._word_ids.lookup(keyed(word_features(words))), pieces, owners, which)
