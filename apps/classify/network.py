"""A classifier's weights: a recurrent network, whose scores are mixed with those of a linear n-gram model."""

import keras
import tensorflow as tf

from recurra.apps.classify.config import ClassifierConfig, SequenceConfig, TreeConfig
from recurra.apps.classify.linear import NgramModel
from recurra.apps.classify.pooling import Pooling
from recurra.apps.classify.summary import SummaryModel
from recurra.apps.modelling.network import StoredNetwork
from recurra.apps.modelling.parts import Dropout, Embedding, Linear, Standardiser
from recurra.apps.modelling.sequences import SequenceLayer, build_stack, over_sequences, through_stack
from recurra.layers import TreeLSTM
from recurra.layers.flat import rows_of
from recurra.layers.typing import Tensor

EMBEDDING_SCALE = 0.3
TREE_DROPOUT_SHARE = 0.5  # of the rate, for the Tree-LSTM's candidates


class ClassifierNetwork(StoredNetwork):
    """What the networks for sequences and for trees share. A call gives the recurrent part's logits."""

    config: ClassifierConfig

    def __init__(self, config: ClassifierConfig) -> None:
        super().__init__(config)
        if config.subwords:
            self.embedding = Embedding(
                config.vocabulary_size, config.embedding_width, EMBEDDING_SCALE, name="embedding"
            )
        else:
            self.standardiser = Standardiser(config.embedding_width)
            self.summary_model = SummaryModel(len(config.labels), config.embedding_width)
        self.dropout = Dropout(config.dropout)
        self.ngrams = NgramModel(len(config.labels), config.ngrams.features)
        # The weight of each part's scores, and an offset. They are fitted on dev, which calibrates the sum.
        parts = 2 if config.subwords else 3
        self.mix = self.add_weight((parts + 1,), "zeros", trainable=False, name="mix")

    def probabilities(self, *scores: Tensor) -> Tensor:
        """From the recurrent part's scores, the n-gram model's and, with an encoder, the summary model's."""
        *factors, offset = tf.unstack(self.mix)
        logits = tf.add_n([factor * part for factor, part in zip(factors, scores, strict=True)]) + offset
        return tf.sigmoid(logits) if self.config.multi_label else tf.nn.softmax(logits)


@keras.saving.register_keras_serializable("recurra", "SequenceClassifier")
class SequenceNetwork(ClassifierNetwork):
    """Bidirectional layers over a flat batch, of subwords' ids or of an encoder's states, and pooling."""

    config_class = SequenceConfig
    config: SequenceConfig

    def __init__(self, config: SequenceConfig) -> None:
        super().__init__(config)
        self.encoder = build_stack(config.cell, config.units, config.layers, config.embedding_width, True)
        width = self.encoder[-1].width
        self.pooling = Pooling(config.pooling, width)
        self.classifier = Linear(width, len(config.labels))

    def finalise(self) -> None:
        for layer in self.encoder:
            layer.finalise()

    def call(self, inputs: Tensor, lengths: Tensor, training: bool = False) -> Tensor:
        vectors, _ = self.pooled(inputs, lengths, training)
        return self.classifier(self.dropout(vectors, training=training))

    def pooled(self, inputs: Tensor, lengths: Tensor, training: bool = False) -> tuple[Tensor, Tensor]:
        """What `Pooling` gives. One step of padding stands for an empty text."""
        filled = tf.maximum(lengths, 1)
        rows = rows_of(filled)
        is_real = tf.gather(lengths > 0, rows)
        inputs = tf.scatter_nd(tf.where(is_real), inputs, [tf.size(rows, tf.int64), *inputs.shape[1:]])
        vectors = self.embedding(inputs) if self.config.subwords else self.standardiser(inputs)

        def run(layer: SequenceLayer, states: Tensor) -> Tensor:
            return layer(self.dropout(states, training=training), filled, training=training)

        states = over_sequences(lambda x: through_stack(self.encoder, x, run), vectors, filled)
        return self.pooling(states, filled)

    def joined(self, vectors: Tensor, log_weights: Tensor, rows: Tensor) -> Tensor:
        """The logits of texts whose parts were `pooled` one by one. `rows` says whose each part is."""
        return self.classifier(self.pooling.joined(vectors, log_weights, rows))


@keras.saving.register_keras_serializable("recurra", "TreeClassifier")
class TreeNetwork(ClassifierNetwork):
    """A Tree-LSTM that labels every node."""

    config_class = TreeConfig
    config: TreeConfig

    def __init__(self, config: TreeConfig) -> None:
        super().__init__(config)
        self.tree = TreeLSTM(
            config.units,
            config.arity,
            return_sequences=True,
            inner_inputs=False,
            recurrent_dropout=TREE_DROPOUT_SHARE * config.dropout,
        )
        self.tree.build([(None, None, config.embedding_width), (None, None)])
        self.classifier = Linear(config.units, len(config.labels))

    def call(
        self, ids: Tensor, pieces: Tensor, parents: Tensor, counts: Tensor, training: bool = False
    ) -> Tensor:
        """[batch, nodes, classes], from padded `Trees`."""
        mask = tf.sequence_mask(counts, tf.shape(parents)[1])
        states = self.tree([self._words(ids, pieces, training), parents], mask=mask, training=training)
        return self.classifier(self.dropout(states, training=training))

    def _words(self, ids: Tensor, pieces: Tensor, training: bool) -> Tensor:
        """[batch, nodes, width]. A word is the sum of its subwords, over the root of their number."""
        batch, nodes = tf.unstack(tf.shape(pieces))
        pieces = tf.reshape(pieces, [-1])
        owners = tf.searchsorted(tf.cumsum(pieces)[None], tf.range(tf.size(ids))[None], side="right")[0]
        vectors = self.dropout(self.embedding(ids), training=training)
        vectors *= tf.math.rsqrt(tf.cast(tf.gather(pieces, owners), vectors.dtype))[:, None]
        words = tf.math.unsorted_segment_sum(vectors, owners, batch * nodes)
        return tf.reshape(words, [batch, nodes, vectors.shape[1]])
