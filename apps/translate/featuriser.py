"""From texts to sentences, and from those to the ids that a translator's network takes."""

import tensorflow as tf

from recurra.apps.text import Subwords, normalise, pad
from recurra.apps.translate.sentences import split_sentences
from recurra.layers.typing import Tensor


class Featuriser:
    def __init__(self, subwords: Subwords, longest: int) -> None:
        self._subwords = subwords
        self._longest = longest

    def sentences(self, text: Tensor) -> tuple[Tensor, Tensor]:
        """Flat, and the row of each."""
        return split_sentences(normalise(text), self._longest)

    def ids(self, sentences: Tensor) -> tuple[Tensor, Tensor]:
        """Padded, and their lengths. Padding closes each, in training too, so even an empty batch has a step."""
        ids, lengths = self._subwords.encode(sentences)
        return tf.pad(pad(ids, lengths), [[0, 0], [0, 1]]), lengths + 1
