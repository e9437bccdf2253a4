"""Tells TensorFlow how to differentiate a native scan, once or twice."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import tensorflow as tf

from recurra.layers.engine.primitives import pull_back
from recurra.layers.typing import Tensor

Tensors = list[Tensor]


def with_gradient(
    structure: Tensors,
    arguments: tuple[Any, ...],
    forward: Callable[..., tuple[Tensor, Tensors]],
    backward: Callable[..., Any] | None,
    plain: Callable[..., Tensors],
) -> Tensors:
    """The results of `forward(structure, *arguments)`, which gives what it saved and then those.

    `structure` has no gradient. `backward(structure, saved, d_results, *arguments)` gives those of the arguments.
    Any further derivative is that of `plain(structure, *arguments)`, which computes the results with core ops. So is
    the first, without `backward`.
    """
    if backward is None and tf.executing_eagerly():
        return forward(structure, *arguments)[1]
    structure = _in_this_graph(structure)
    count = len(tf.nest.flatten(arguments))

    def nested(flat: Sequence[Tensor]) -> Any:
        return tf.nest.pack_sequence_as(arguments, list(flat))

    def plain_gradient(structure: Tensors, *both: Tensor) -> Tensors:
        return tf.nest.flatten(pull_back(partial(plain, structure), nested(both[:count]), list(both[count:])))

    @tf.custom_gradient
    def run(*flat: Tensor) -> tuple[Tensors, Callable[..., Tensors]]:
        saved, results = forward(structure, *nested(flat))

        @tf.custom_gradient
        def gradient(*given: Tensor) -> tuple[Tensors, Callable[..., Tensors]]:
            assert backward
            own = _in_this_graph(structure)
            both = _in_this_graph(list(given))
            gradients = tf.nest.flatten(backward(own, saved, both[count:], *nested(both[:count])))
            gradients = shaped(gradients, [tensor.shape for tensor in flat])
            return gradients, lambda *seeds: pull_back(partial(plain_gradient, own), tuple(both), list(seeds))

        chosen = gradient if backward else partial(plain_gradient, structure)
        return results, lambda *d_results: chosen(*flat, *map(tf.convert_to_tensor, d_results))

    return run(*tf.nest.flatten(arguments))


def shaped(tensors: Tensors, shapes: Sequence[Any]) -> Tensors:
    """A native op tells a graph nothing of its results' shapes."""
    if tf.executing_eagerly():
        return tensors
    return [tf.ensure_shape(tensor, shape) for tensor, shape in zip(tensors, shapes, strict=True)]


def _in_this_graph(tensors: Tensors) -> Tensors:
    """A gradient's graph can read the graph that it differentiates, and none around that."""
    return tensors if tf.executing_eagerly() else list(map(tf.identity, tensors))
