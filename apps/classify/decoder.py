"""From a classifier's probabilities to its answers."""

from collections.abc import Sequence

import tensorflow as tf

from recurra.apps.modelling.bounded import Outputs
from recurra.layers.typing import Tensor


def answers(probabilities: Tensor, labels: Sequence[str]) -> Outputs:
    names = tf.constant(labels)
    best = tf.argmax(probabilities, axis=1)
    return {
        "label": tf.gather(names, best),
        "score": tf.reduce_max(probabilities, axis=1),
        "classes": tf.gather(names[None], tf.zeros_like(best)),
        "probabilities": probabilities,
    }
