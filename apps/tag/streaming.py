"""A one-way tagger's signatures for one token at a time."""

import math
from typing import Any

import numpy as np
import tensorflow as tf

from recurra.apps.modelling.sequences import SequenceLayer
from recurra.apps.serving.export import Endpoint
from recurra.apps.tag.features import word_features
from recurra.apps.tag.model import TagModel
from recurra.layers.typing import Tensor


def step_endpoints(model: TagModel) -> dict[str, Endpoint]:
    """The state is each layer's, flat, and then the previous tag's id plus 1."""
    shapes = [shape for layer in model.encoder for shape in layer.state_shapes]
    sizes = [*map(math.prod, shapes), 1]

    def advance(vectors: Tensor, state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        *flat, previous = tf.split(state, sizes, axis=1)
        before = (tf.reshape(part, [-1, *shape]) for part, shape in zip(flat, shapes, strict=True))
        after: list[Tensor] = []

        def run(layer: SequenceLayer, inputs: Tensor) -> Tensor:
            output, state = layer.step(inputs, [next(before) for _ in layer.state_shapes])
            after.extend(state)
            return output

        scores = model.encode(vectors, run)
        best = model.best_after(tf.cast(previous[:, 0], tf.int32) - 1, scores)
        after.append(tf.cast(best + 1, tf.float32))
        state = tf.concat(
            [tf.reshape(part, [-1, size]) for part, size in zip(after, sizes, strict=True)], axis=1
        )
        return best, tf.nn.softmax(scores), state

    def step(token: Tensor, state: Tensor) -> dict[str, Tensor]:
        best, probabilities, state = advance(model.words(token), state)
        score = tf.gather(probabilities, best, batch_dims=1)
        return {"tag": tf.gather(model.config["tags"], best), "score": score, "state": state}

    def step_ids(ids: Tensor, state: Tensor) -> dict[str, Tensor]:
        _, probabilities, state = advance(model.words.from_ids(ids), state)
        return {"probabilities": probabilities, "state": state}

    def endpoint(function: Any, name: str, example: np.ndarray) -> Endpoint:
        inputs = {name: example, "state": np.zeros((1, sum(sizes)), "float32")}
        specs = {key: tf.TensorSpec((None, *value.shape[1:]), value.dtype) for key, value in inputs.items()}
        return Endpoint(function, specs, inputs)

    token = np.array(["the"], object)
    endpoints = {"step": endpoint(step, "token", token)}
    if model.words.subwords is None:
        ids = model.words.features.ids(word_features(tf.constant(token)))
        endpoints["step_ids"] = endpoint(step_ids, "ids", ids.numpy())
    return endpoints
