"""From a tagger's scores to its tags."""

import numpy as np
import tensorflow as tf

from recurra.apps.tag.network import TagNetwork, span_rules
from recurra.layers.flat import flatten, mask_of, spread
from recurra.layers.typing import Tensor

BARRED = -1e9  # added to the score of a tag that would break a span


class Decoder:
    def __init__(self, network: TagNetwork) -> None:
        self._tags = network.config.tags
        self._crf = network.crf
        self._rules = span_rules(network.config) if network.config.spans else {}

    def names(self, ids: Tensor) -> Tensor:
        return tf.gather(self._tags, ids)

    def best_tags(self, scores: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """Flat tag ids, and the probability of each."""
        if self._crf is not None:
            mask = mask_of(lengths)
            padded = spread(scores, mask)
            best = flatten(self._crf.viterbi(padded, mask)[0], mask)
            probabilities = flatten(self._crf.marginals(padded, mask), mask)
        else:
            best = self._left_to_right(scores, lengths) if self._rules else tf.argmax(scores, 1, tf.int32)
            probabilities = tf.nn.softmax(scores)
        return best, tf.gather(probabilities, best, batch_dims=1)

    def best_after(self, previous: Tensor, scores: Tensor) -> Tensor:
        """A one-way model's best tags among those that may follow `previous`, which is -1 at the start."""
        if self._rules:
            allowed = np.concatenate(
                [self._rules["allowed_starts"][None], self._rules["allowed_transitions"]]
            )
            scores += tf.gather(_barred(allowed), previous + 1)
        return tf.argmax(scores, 1, tf.int32)

    def _left_to_right(self, scores: Tensor, lengths: Tensor) -> Tensor:
        """Unlike a stream, a whole sentence shows where it ends, and no span may be open there."""
        mask = mask_of(lengths)
        is_last = tf.one_hot(lengths - 1, tf.shape(mask)[1])[..., None]
        padded = spread(scores, mask) + is_last * _barred(self._rules["allowed_ends"])
        by_step = tf.scan(self.best_after, tf.transpose(padded, (1, 0, 2)), tf.zeros_like(lengths) - 1)
        return flatten(tf.transpose(by_step), mask)


def _barred(allowed: np.ndarray) -> np.ndarray:
    return np.where(allowed, 0, BARRED).astype("float32")
