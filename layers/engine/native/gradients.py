"""Tells TensorFlow how to differentiate a native scan, once or twice."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from recurra.layers.engine.primitives import pull_back
from recurra.layers.typing import Tensor

Tensors = list[Tensor]


def with_gradient(
    arguments: tuple[Any, ...],
    forward: Callable[..., tuple[Tensor, Tensors]],
    backward: Callable[..., Any] | None,
    plain: Callable[..., Tensors],
) -> Tensors:
    """The results of `forward(*arguments)`, which gives what it saved and then those.

    `backward(saved, d_results, *arguments)` gives the arguments' gradients. Any further derivative is that of
    `plain(*arguments)`, which computes the results with core ops. So is the first, without `backward`.
    """
    if backward is None and tf.executing_eagerly():
        return forward(*arguments)[1]
    count = len(tf.nest.flatten(arguments))

    def nested(flat: Sequence[Tensor]) -> Any:
        return tf.nest.pack_sequence_as(arguments, list(flat))

    def plain_gradient(*both: Tensor) -> Tensors:
        return tf.nest.flatten(pull_back(plain, nested(both[:count]), list(both[count:])))

    @tf.custom_gradient
    def run(*flat: Tensor) -> tuple[Tensors, Callable[..., Tensors]]:
        saved, results = forward(*nested(flat))

        @tf.custom_gradient
        def gradient(*both: Tensor) -> tuple[Tensors, Callable[..., Tensors]]:
            assert backward
            gradients = tf.nest.flatten(backward(saved, list(both[count:]), *nested(flat)))
            return shaped(gradients, [x.shape for x in flat]), lambda *d: pull_back(
                plain_gradient, both, list(d)
            )

        chosen = gradient if backward else plain_gradient
        return results, lambda *d_results: chosen(*flat, *map(tf.convert_to_tensor, d_results))

    return run(*tf.nest.flatten(arguments))


def shaped(tensors: Tensors, shapes: Sequence[Any]) -> Tensors:
    """A native op tells a graph nothing of its results' shapes."""
    if tf.executing_eagerly():
        return tensors
    return [tf.ensure_shape(tensor, shape) for tensor, shape in zip(tensors, shapes, strict=True)]


def local(tensor: Tensor) -> Tensor:
    """For `backward` to read: the gradient of a loop's body cannot take an eager tensor from outside it."""
    return tensor if tf.executing_eagerly() else tf.identity(tensor)
