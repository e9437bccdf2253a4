"""Text handling that runs inside the graph, the same in training and in an export."""

from recurra.apps.text.normalise import Normalised, compose, decompose, fold_spaces, normalise
from recurra.apps.text.splitting import pad, words
from recurra.apps.text.subwords import END, PADDING, START, Subwords

__all__ = [
    "END",
    "PADDING",
    "START",
    "Normalised",
    "Subwords",
    "compose",
    "decompose",
    "fold_spaces",
    "normalise",
    "pad",
    "words",
]
