"""A Tree-LSTM that labels every node of a bracketed tree."""

from typing import Any

import keras
import tensorflow as tf

from recurra.apps.classify import brackets
from recurra.apps.classify.model import ClassifierModel
from recurra.apps.formats.text_limits import MOST_TREE_BYTES
from recurra.apps.modelling.bounded import Outputs, in_groups
from recurra.apps.modelling.parts import Linear
from recurra.apps.text import Normalised, normalise, pad
from recurra.layers.tree_layers import TreeLSTM
from recurra.layers.typing import Tensor


@keras.saving.register_keras_serializable("recurra")
class TreeClassifier(ClassifierModel):
    plain = staticmethod(brackets.leaves)
    most_text_bytes = MOST_TREE_BYTES  # a tree cannot be read in parts

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__(config)
        self.tree = TreeLSTM(
            config["units"],
            config["arity"],
            return_sequences=True,
            inner_inputs=False,
            recurrent_dropout=config["dropout"] / 2,
        )
        self.tree.build([(None, None, config["embedding_width"]), (None, None)])
        self.classifier = Linear(config["units"], len(config["labels"]))

    def encode(self, trees: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Flat subword ids, and for each node its number of them and its parent; and each tree's nodes."""
        found, parents, counts = brackets.parse(trees)
        return *self.subwords.encode(found), parents, counts

    def logits(
        self, ids: Tensor, pieces: Tensor, parents: Tensor, counts: Tensor, training: bool = False
    ) -> Tensor:
        """[batch, nodes, classes], from padded `pieces` and `parents`. A word is the sum of its subwords."""
        batch, nodes = tf.unstack(tf.shape(parents))
        ends = tf.cumsum(tf.reshape(pieces, [-1]))
        owners = tf.searchsorted(ends[None], tf.range(tf.size(ids))[None], side="right")[0]
        vectors = self.dropout(self.embedding(ids), training=training)
        vectors *= tf.math.rsqrt(tf.cast(tf.gather(tf.reshape(pieces, [-1]), owners), vectors.dtype))[:, None]
        inputs = tf.reshape(
            tf.math.unsorted_segment_sum(vectors, owners, batch * nodes), [batch, nodes, vectors.shape[1]]
        )
        states = self.tree([inputs, parents], mask=tf.sequence_mask(counts, nodes), training=training)
        return self.classifier(self.dropout(states, training=training))

    def recurrent_scores(self, text: Tensor, plain: Normalised) -> Tensor:
        def of_roots(text: Tensor) -> tuple[Outputs, Outputs]:
            trees = tf.where(brackets.is_tree(text), text, brackets.balanced(normalise(text)))
            ids, pieces, parents, counts = self.encode(trees)
            logits = self.logits(ids, pad(pieces, counts), pad(parents + 1, counts) - 1, counts)
            return {"logits": tf.gather(logits, counts - 1, batch_dims=1)}, {}

        return in_groups(of_roots, text)[0]["logits"]
