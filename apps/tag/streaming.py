"""A one-way tagger's signatures for one token at a time."""

import math

import numpy as np
import tensorflow as tf

from recurra.apps.modelling.sequences import SequenceLayer
from recurra.apps.serving.endpoints import endpoint_like
from recurra.apps.serving.export import Endpoint
from recurra.apps.tag.signatures import Signatures
from recurra.apps.tag.words import Words
from recurra.layers.typing import Tensor


def step_endpoints(signatures: Signatures) -> dict[str, Endpoint]:
    """The state is each layer's, flat, and then the previous tag's id plus 1."""
    network = signatures.network
    shapes = [shape for layer in network.encoder for shape in layer.state_shapes]
    sizes = [*map(math.prod, shapes), 1]

    def advance(words: Words, state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        *flat, previous = tf.split(state, sizes, axis=1)
        before = (tf.reshape(part, [-1, *shape]) for part, shape in zip(flat, shapes, strict=True))
        after: list[Tensor] = []

        def run(layer: SequenceLayer, inputs: Tensor) -> Tensor:
            output, state = layer.step(inputs, [next(before) for _ in layer.state_shapes])
            after.extend(state)
            return output

        scores = network.scores(network.words(words), run)
        best = signatures.decoder.best_after(tf.cast(previous[:, 0], tf.int32) - 1, scores)
        after.append(tf.cast(best + 1, tf.float32))
        parts = [tf.reshape(part, [-1, size]) for part, size in zip(after, sizes, strict=True)]
        return best, tf.nn.softmax(scores), tf.concat(parts, axis=1)

    def step(token: Tensor, state: Tensor) -> dict[str, Tensor]:
        best, probabilities, state = advance(signatures.featuriser.words(token), state)
        score = tf.gather(probabilities, best, batch_dims=1)
        return {"tag": signatures.decoder.names(best), "score": score, "state": state}

    def step_ids(ids: Tensor, state: Tensor) -> dict[str, Tensor]:
        no_pieces = tf.zeros([0], tf.int32)
        _, probabilities, state = advance(Words(ids, no_pieces, no_pieces, tf.range(tf.shape(ids)[0])), state)
        return {"probabilities": probabilities, "state": state}

    token = np.array(["the"], object)
    state = np.zeros((1, sum(sizes)), "float32")
    endpoints = {"step": endpoint_like(step, token=token, state=state)}
    if not network.words.has_table:
        ids = signatures.featuriser.words(tf.constant(token)).features.numpy()
        endpoints["step_ids"] = endpoint_like(step_ids, ids=ids, state=state)
    return endpoints
