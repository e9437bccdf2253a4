"""A recurrent classifier, whose scores are mixed with those of a linear n-gram model."""

from typing import Any

import tensorflow as tf

from recurra.apps.classify.ngrams import NgramModel
from recurra.apps.formats.text_limits import MOST_TEXT_BYTES
from recurra.apps.modelling.bounded import within_limits
from recurra.apps.modelling.parts import ConfiguredModel, Dropout, Embedding
from recurra.apps.text import Normalised, Subwords, normalise
from recurra.layers.typing import Tensor

EMBEDDING_SCALE = 0.3


class ClassifierModel(ConfiguredModel):
    """What the sequence and the tree classifier share. Each defines `recurrent_scores`."""

    most_text_bytes = MOST_TEXT_BYTES

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__(config)
        self.subwords = Subwords.from_config(config["subwords"])
        self.embedding = Embedding(
            len(self.subwords), config["embedding_width"], EMBEDDING_SCALE, name="embedding"
        )
        self.dropout = Dropout(config["dropout"])
        self.ngrams = NgramModel(len(config["labels"]), **config["ngrams"])
        # The weights of the two scores, and an offset. They are fitted on dev, which calibrates the sum.
        self.mix = self.add_weight((3,), "zeros", trainable=False, name="mix")

    def recurrent_scores(self, text: Tensor, plain: Normalised) -> Tensor:
        raise NotImplementedError

    @staticmethod
    def plain(text: Tensor) -> Normalised:
        """What the n-gram model reads."""
        return normalise(text)

    def probabilities(self, recurrent: Tensor, linear: Tensor) -> Tensor:
        weights = tf.unstack(self.mix)
        logits = weights[0] * recurrent + weights[1] * linear + weights[2]
        return tf.sigmoid(logits) if self.config["multi_label"] else tf.nn.softmax(logits)

    def call(self, text: Tensor) -> dict[str, Tensor]:
        text = within_limits(text, self.most_text_bytes, answers_a_row=len(self.config["labels"]))
        plain = self.plain(text)
        probabilities = self.probabilities(self.recurrent_scores(text, plain), self.ngrams(plain.text))
        labels = tf.constant(self.config["labels"])
        return {
            "label": tf.gather(labels, tf.argmax(probabilities, axis=1)),
            "score": tf.reduce_max(probabilities, axis=1),
            "classes": tf.gather(labels[None], tf.zeros_like(text, tf.int32)),
            "probabilities": probabilities,
        }
