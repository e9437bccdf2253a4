"""A bidirectional recurrent classifier, whose scores are mixed with those of a linear n-gram model."""

from typing import Any

import keras
import tensorflow as tf

from recurra.apps.classify.ngrams import NgramModel
from recurra.apps.modelling.parts import ConfiguredModel, Dropout, Embedding, Linear
from recurra.apps.modelling.sequences import SequenceLayer, last_states
from recurra.apps.text import Normalised, Subwords, normalise, pad
from recurra.layers.typing import Tensor

EMBEDDING_SCALE = 0.3


class ClassifierModel(ConfiguredModel):
    """What the sequence and the tree classifier share. Each defines `recurrent_scores`."""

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
        plain = self.plain(text)
        probabilities = self.probabilities(self.recurrent_scores(text, plain), self.ngrams(plain.text))
        labels = tf.constant(self.config["labels"])
        return {
            "label": tf.gather(labels, tf.argmax(probabilities, axis=1)),
            "score": tf.reduce_max(probabilities, axis=1),
            "classes": tf.tile(labels[None], [tf.size(text), 1]),
            "probabilities": probabilities,
        }


@keras.saving.register_keras_serializable("recurra")
class SequenceClassifier(ClassifierModel):
    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__(config)
        self.encoder = [
            SequenceLayer(config["cell"], config["units"], two_way=True) for _ in range(config["layers"])
        ]
        width = config["embedding_width"]
        for layer in self.encoder:
            layer.build((None, None, width))
            width = layer.width
        if config["pooling"] == "attention":
            self.attention = Linear(width, 1)
        self.classifier = Linear(width, len(config["labels"]))

    def recurrent_scores(self, text: Tensor, plain: Normalised) -> Tensor:
        ids, lengths = self.subwords.encode(plain)
        return self.logits(pad(ids, lengths), lengths)

    def logits(self, ids: Tensor, lengths: Tensor, training: bool = False) -> Tensor:
        # One step of padding stands for an empty text.
        ids, lengths = tf.pad(ids, [[0, 0], [0, 1 - tf.minimum(tf.shape(ids)[1], 1)]]), tf.maximum(lengths, 1)
        states = self.embedding(ids)
        for layer in self.encoder:
            states = layer(self.dropout(states, training=training), lengths, training=training)
        return self.classifier(self.dropout(self._pool(states, lengths), training=training))

    def _pool(self, states: Tensor, lengths: Tensor) -> Tensor:
        if self.config["pooling"] == "mean":
            return tf.reduce_sum(states, axis=1) / tf.cast(lengths, states.dtype)[:, None]
        if self.config["pooling"] == "last":
            return last_states(states, lengths)
        outside = tf.where(tf.sequence_mask(lengths, tf.shape(states)[1]), 0.0, -1e9)[:, :, None]
        if self.config["pooling"] == "max":
            return tf.reduce_max(states + outside, axis=1)
        return tf.reduce_sum(tf.nn.softmax(self.attention(states) + outside, axis=1) * states, axis=1)
