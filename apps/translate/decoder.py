"""From the ids of translated sentences to an answer for each text."""

import tensorflow as tf

from recurra.apps.modelling.bounded import Outputs
from recurra.apps.text import Subwords
from recurra.apps.translate.sentences import join_sentences
from recurra.layers.typing import Tensor


class Decoder:
    def __init__(self, subwords: Subwords) -> None:
        self._subwords = subwords

    def sentences(self, ids: Tensor) -> Tensor:
        return self._subwords.decode(ids)

    def answers(self, sentences: Tensor, log_scores: Tensor, rows: Tensor, texts: Tensor) -> Outputs:
        """`rows` says which of so many `texts` each sentence is of."""
        return {
            "translation": join_sentences(sentences, rows, texts),
            "score": tf.exp(tf.math.unsorted_segment_mean(log_scores, rows, texts)),
        }
