"""Takes one shard's lanes through their chunks, forwards and then backwards."""

from typing import Any

import numpy as np
import tensorflow as tf

from recurra.layers.engine.chunk import Chunk, Tensors
from recurra.layers.typing import Tensor, Weights


class Shard:
    """`positions` and `starts` are one shard's part of a `Layout`, and `steps` how many hold anything."""

    def __init__(self, chunk: Chunk, starts_at_zero: bool) -> None:
        self.chunk, self.starts_at_zero = chunk, starts_at_zero
        self.forward = tf.function(self._forward, autograph=False)
        self.backward = tf.function(self._backward, autograph=False)

    def _forward(
        self,
        weights: Weights,
        inputs: Tensor,
        initial: Tensors,
        positions: Tensor,
        starts: Tensor,
        steps: Tensor,
    ) -> tuple[Tensors, Tensor]:
        """Returns what each slot emits, and a list of what each chunk saved."""
        chunks, size, lanes = tf.unstack(tf.shape(positions))
        rows = tf.reshape(inputs, [-1, inputs.shape[-1]])

        def advance(i: Tensor, carry: Tensors, emitted: Tensors, saved: Tensor) -> Any:
            places = tf.gather(positions, i)
            fresh = [tf.gather(s, places // tf.shape(inputs)[1]) for s in initial]
            count = tf.minimum(size, steps - i * size)
            x = tf.gather(rows, places)
            carry, values, keep = self.chunk.forward(weights, x, tf.gather(starts, i), fresh, count, carry)
            # One bundle, because each variable of a loop costs several ops an iteration.
            bundle = tf.raw_ops.OptionalFromValue(components=[x, *keep])
            return i + 1, carry, _set(emitted, i, values), _push(saved, bundle)

        saved = tf.raw_ops.EmptyTensorList(
            element_shape=_SCALAR, max_num_elements=-1, element_dtype=tf.variant
        )
        start = (0, self._zero_state(lanes), _lists(self.chunk.emitted, chunks), saved)
        _, _, emitted, saved = tf.while_loop(lambda i, *_: i * size < steps, advance, start)
        return _stack(emitted, self.chunk.emitted, size, lanes), saved

    def _backward(
        self,
        weights: Weights,
        transposed: Weights,
        inputs: Tensor,
        positions: Tensor,
        starts: Tensor,
        steps: Tensor,
        saved: Tensor,
        d_emitted: Tensors,
        shard: Tensor,
    ) -> tuple[Weights, Tensors]:
        """Returns the weights' gradients, and each slot's gradient of its input and of its initial state."""
        graph = self.chunk.graph
        chunks, size, lanes = tf.unstack(tf.shape(positions))
        sources = [graph.inputs, *([] if self.starts_at_zero else graph.state)]
        bundled = [graph.inputs, *graph.saved]

        def retreat(i: Tensor, d_carry: Tensors, totals: Weights, d_sources: Tensors) -> Any:
            bundle = tf.raw_ops.TensorListGetItem(
                input_handle=saved, index=i, element_shape=_SCALAR, element_dtype=tf.variant
            )
            x, *keep = tf.raw_ops.OptionalGetValue(
                optional=bundle,
                output_types=[t.dtype for t in bundled],
                output_shapes=[[None, None, *t.shape[1:]] for t in bundled],
            )
            count = tf.minimum(size, steps - i * size)
            d_values = [d[shard, i] for d in d_emitted]
            d_carry, totals, d_x, d_initial = self.chunk.backward(
                weights,
                transposed,
                x,
                tf.gather(starts, i),
                count,
                keep,
                d_values,
                d_carry,
                totals,
                len(sources) > 1,
            )
            return i - 1, d_carry, totals, _set(d_sources, i, [d_x, *d_initial])

        # Sums of many small terms need more than 16 bits.
        totals = {
            n: tf.zeros(w.shape, w.dtype if w.dtype.size > 2 else tf.float32) for n, w in weights.items()
        }
        start = ((steps - 1) // size, self._zero_state(lanes), totals, _lists(sources, chunks))
        _, _, totals, d_sources = tf.while_loop(lambda i, *_: i >= 0, retreat, start)
        return totals, _stack(d_sources, sources, size, lanes)

    def _zero_state(self, lanes: Tensor) -> Tensors:
        return [tf.zeros([lanes, *s.shape[1:]], s.dtype) for s in self.chunk.graph.state]


_SCALAR = np.zeros(0, np.int32)


def _lists(likes: Tensors, length: Tensor) -> Tensors:
    return [
        tf.raw_ops.TensorListReserve(element_shape=-1, num_elements=length, element_dtype=t.dtype)
        for t in likes
    ]


def _set(lists: Tensors, index: Tensor, values: Tensors) -> Tensors:
    return [
        tf.raw_ops.TensorListSetItem(input_handle=handle, index=index, item=value)
        for handle, value in zip(lists, values, strict=True)
    ]


def _push(handle: Tensor, value: Tensor) -> Tensor:
    return tf.raw_ops.TensorListPushBack(input_handle=handle, tensor=value)


def _stack(lists: Tensors, likes: Tensors, size: Tensor, lanes: Tensor) -> Tensors:
    """[slots, ...] from each list of chunks. A chunk that never ran is zeros."""
    return [
        tf.reshape(
            tf.raw_ops.TensorListStack(
                input_handle=handle, element_shape=[size, lanes, *t.shape[1:]], element_dtype=t.dtype
            ),
            [-1, *t.shape[1:]],
        )
        for handle, t in zip(lists, likes, strict=True)
    ]
