"""From texts or bracketed trees to the numbers that a classifier's network takes."""

from typing import NamedTuple

import tensorflow as tf

from recurra.apps.classify import brackets
from recurra.apps.classify.config import ClassifierConfig
from recurra.apps.formats.text.limits import MOST_TEXT_BYTES, MOST_TREE_BYTES
from recurra.apps.text import Normalised, Subwords, normalise, pad
from recurra.apps.text.encoders.encoder import Encoded, Encoder
from recurra.layers.typing import Tensor


class SubwordFeaturiser:
    most_text_bytes = MOST_TEXT_BYTES

    def __init__(self, config: ClassifierConfig) -> None:
        assert config.subwords
        self.subwords = Subwords.from_config(config.subwords)

    @staticmethod
    def plain(text: Tensor) -> Normalised:
        """What the n-grams are taken from."""
        return normalise(text)

    def __call__(self, text: Normalised) -> tuple[Tensor, Tensor]:
        """Flat ids, and how many each text has."""
        return self.subwords.encode(text)


class EncoderFeaturiser:
    most_text_bytes = MOST_TEXT_BYTES
    plain = staticmethod(normalise)

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder

    def __call__(self, text: Tensor) -> Encoded:
        return self._encoder.texts(text)


class Trees(NamedTuple):
    ids: Tensor  # of the words' subwords, flat
    pieces: Tensor  # for each node, how many of those are its own
    parents: Tensor  # for each node; -1 at a root
    counts: Tensor  # for each tree, its nodes


class TreeFeaturiser:
    most_text_bytes = MOST_TREE_BYTES  # a tree cannot be read in parts
    plain = staticmethod(brackets.leaves)

    def __init__(self, config: ClassifierConfig) -> None:
        assert config.subwords
        self.subwords = Subwords.from_config(config.subwords)

    def parsed(self, trees: Tensor) -> Trees:
        """Well-formed trees, with their nodes flat."""
        words, parents, counts = brackets.parse(trees)
        ids, pieces = self.subwords.encode(words)
        return Trees(ids, pieces, parents, counts)

    def __call__(self, text: Tensor) -> Trees:
        """With the nodes padded, [batch, nodes]. A text that is no tree becomes a balanced one."""
        trees = self.parsed(tf.where(brackets.is_tree(text), text, brackets.balanced(normalise(text))))
        return trees._replace(
            pieces=pad(trees.pieces, trees.counts), parents=pad(trees.parents + 1, trees.counts) - 1
        )
