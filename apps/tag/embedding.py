"""Vectors for features, and how rare ones are hidden in training."""

from typing import Any

import keras
import tensorflow as tf

from recurra.apps.modelling.lexicon import Lexicon
from recurra.apps.modelling.parts import Embedding
from recurra.layers.typing import Tensor

SCALE = 0.1


class FeatureEmbedding(keras.layers.Layer):
    """Feature ids to vectors. Id 0 stands for any feature that training did not see."""

    def __init__(self, features: int, width: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.lexicon = Lexicon(features)
        self.embedding = Embedding(features + 1, width, SCALE, name="embedding")
        self.hidden_share = self.add_weight((features + 1,), "zeros", trainable=False, name="hidden_share")
        self.seed_generator = keras.random.SeedGenerator()
        self.built = True

    def call(self, ids: Tensor, training: bool = False) -> Tensor:
        if training:
            draws = keras.random.uniform(tf.shape(ids), seed=self.seed_generator)
            ids = tf.where(draws < tf.gather(self.hidden_share.value, ids), 0, ids)
        return self.embedding(ids)
