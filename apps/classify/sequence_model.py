"""A bidirectional classifier over subwords."""

from typing import Any

import keras
import tensorflow as tf

from recurra.apps.classify.model import ClassifierModel
from recurra.apps.classify.pooling import Pooling
from recurra.apps.modelling.bounded import Outputs, in_groups
from recurra.apps.modelling.parts import Linear
from recurra.apps.modelling.sequences import SequenceLayer, over_sequences, rows_of
from recurra.apps.text import Normalised
from recurra.apps.text.cutting import cut
from recurra.layers.typing import Tensor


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
        self.pooling = Pooling(config["pooling"], width)
        self.classifier = Linear(width, len(config["labels"]))

    def recurrent_scores(self, text: Tensor, plain: Normalised) -> Tensor:
        """A long text is read in parts, as training read it in windows, and pooled over all of them."""

        def pooled(parts: Tensor) -> tuple[Outputs, Outputs]:
            vectors, log_weights = self._pooled(*self.subwords.encode(Normalised(tf.strings.strip(parts))))
            return {"vectors": vectors, "log_weights": log_weights}, {}

        parts, rows = cut(plain.text, " ")
        return self.classifier(self.pooling.joined(**in_groups(pooled, parts)[0], rows=rows))

    def logits(self, ids: Tensor, lengths: Tensor, training: bool = False) -> Tensor:
        """From flat ids."""
        return self.classifier(self.dropout(self._pooled(ids, lengths, training)[0], training=training))

    def _pooled(self, ids: Tensor, lengths: Tensor, training: bool = False) -> tuple[Tensor, Tensor]:
        """One step of padding stands for an empty text."""
        filled = tf.maximum(lengths, 1)
        is_real = tf.gather(lengths > 0, rows := rows_of(filled))
        ids = tf.scatter_nd(tf.where(is_real), ids, tf.shape(rows, tf.int64))

        def encode(states: Tensor) -> Tensor:
            for layer in self.encoder:
                states = layer(self.dropout(states, training=training), filled, training=training)
            return states

        return self.pooling(over_sequences(encode, self.embedding(ids), filled), filled)
