"""What the tagger knows of a word's spelling."""

import numpy as np
import tensorflow as tf

from recurra.apps.modelling.lexicon import hashed
from recurra.layers.typing import Tensor

PREFIXES = [1, 2, 3, 4, 5, 6]
SUFFIXES = [1, 2, 3, 4, 5, 6]
_SHAPES = {r"\p{Lu}": "A", r"\p{Ll}": "a", r"[^\PL\p{Han}Aa]": "x", r"\p{Han}": "H", r"\pN": "0", r"\pM": ""}
_MARKS = {r"[^AaxH0 \pP]": "$", r"\pP": "."}


def shape(strings: Tensor, keep_marks: bool) -> Tensor:
    """Each character as its class: "Hi 5!" is "Aa 0!", or "Aa 0." without its marks."""
    for pattern, mark in (_SHAPES if keep_marks else _SHAPES | _MARKS).items():
        strings = tf.strings.regex_replace(strings, pattern, mark)
    return strings


def word_features(words: Tensor) -> Tensor:
    """[words, features] strings: the word in lower case, its prefixes, its suffixes and its shape."""
    lower = tf.strings.lower(words, "utf-8")
    padded = (" " * max(SUFFIXES) + lower)[:, None]
    prefixes = tf.strings.substr(lower[:, None], [0] * len(PREFIXES), PREFIXES, "UTF8_CHAR")
    suffixes = tf.strings.substr(padded, [-n for n in SUFFIXES], SUFFIXES, "UTF8_CHAR")
    short_shape = tf.strings.regex_replace(
        shape(words, True), "(AA)A+|(a)a+|(x)x+|(0000)0+|(HHHH)H+", r"\1\2\3\4\5"
    )
    affixes = [
        tf.ensure_shape(prefixes, [None, len(PREFIXES)]),
        tf.ensure_shape(suffixes, [None, len(SUFFIXES)]),
    ]
    return tf.concat([lower[:, None], *affixes, short_shape[:, None]], axis=1)


def keyed(features: Tensor) -> Tensor:
    """Hashes of [rows, features] strings. The same string in two columns gets two hashes."""
    return tf.bitwise.bitwise_xor(hashed(features), np.arange(features.shape[1]))
