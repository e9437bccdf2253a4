"""Takes one shard's lanes through their chunks, forwards and then backwards."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from recurra.layers.engine.chunk import Chunk, Tensors
from recurra.layers.typing import Tensor, Weights


class Slots(NamedTuple):
    """Every shard's chunks: [chunks, chunk steps, lanes, ...], as in a `Layout`."""

    inputs: Tensor
    flags: Tensor
    counts: Tensor
    rows: Tensor  # in the batch


class Shard:
    """Runs the chunks from `first` up to `stop`. Results are lists, with an item for each chunk."""

    def __init__(self, chunk: Chunk, starts_at_zero: bool) -> None:
        self.chunk, self.starts_at_zero = chunk, starts_at_zero
        self.sources = [chunk.graph.inputs, *([] if starts_at_zero else chunk.graph.state)]
        self.forward = tf.function(self._forward, autograph=False)
        self.backward = tf.function(self._backward, autograph=False)

    def _forward(
        self,
        weights: Weights,
        slots: Slots,
        initial: Tensors,
        first: Tensor,
        stop: Tensor,
    ) -> tuple[Tensors, Tensor]:
        """Returns what the chunks emitted, and what they saved."""

        def advance(i: Tensor, carry: Tensors, lists: Tensors) -> Any:
            fresh = [tf.gather(s, tf.gather(slots.rows, i)) for s in initial]
            carry, emitted, keep = self.chunk.forward(weights, *_chunk(slots, i), fresh, carry)
            # One bundle, because each variable of a loop costs several ops an iteration.
            bundle = tf.raw_ops.OptionalFromValue(components=keep or [i])  # it may not be empty
            return i + 1, carry, _set(lists, i - first, [*emitted, bundle])

        types = [*(t.dtype for t in self.chunk.emitted), tf.variant]
        start = (first, self._zero_state(slots), _lists(types, stop - first))
        *emitted, saved = tf.while_loop(lambda i, *_: i < stop, advance, start)[2]
        return emitted, saved

    def _backward(
        self,
        weights: Weights,
        transposed: Weights,
        slots: Slots,
        saved: Tensor,
        d_emitted: Tensors,
        first: Tensor,
        stop: Tensor,
    ) -> tuple[Tensors, Weights]:
        """Returns the gradients of `sources`, and of the weights."""
        kept = self.chunk.graph.saved

        def retreat(i: Tensor, d_carry: Tensors, lists: Tensors, totals: Weights) -> Any:
            bundle = tf.raw_ops.TensorListGetItem(
                input_handle=saved, index=i - first, element_shape=_SCALAR, element_dtype=tf.variant
            )
            keep = kept and tf.raw_ops.OptionalGetValue(
                optional=bundle,
                output_types=[t.dtype for t in kept],
                output_shapes=[[None, None, *t.shape[1:]] for t in kept],
            )
            d_carry, totals, d_sources = self.chunk.backward(
                weights,
                transposed,
                *_chunk(slots, i),
                keep,
                [d[i] for d in d_emitted],
                d_carry,
                totals,
                not self.starts_at_zero,
            )
            return i - 1, d_carry, _set(lists, i - first, d_sources), totals

        # Sums of many small terms need more than 16 bits.
        totals = {
            n: tf.zeros(w.shape, w.dtype if w.dtype.size > 2 else tf.float32) for n, w in weights.items()
        }
        lists = _lists([t.dtype for t in self.sources], stop - first)
        start = (stop - 1, self._zero_state(slots), lists, totals)
        return tf.while_loop(lambda i, *_: i >= first, retreat, start)[2:]

    def _zero_state(self, slots: Slots) -> Tensors:
        lanes = tf.shape(slots.flags)[2]
        return [tf.zeros([lanes, *s.shape[1:]], s.dtype) for s in self.chunk.graph.state]


_SCALAR = np.zeros(0, np.int32)


def _chunk(slots: Slots, index: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    # A slice of the first axis copies nothing, and a gather of something small takes fewer ops.
    return slots.inputs[index], tf.gather(slots.flags, index), tf.gather(slots.counts, index)


def _lists(types: list[tf.DType], length: Tensor) -> Tensors:
    return [
        tf.raw_ops.TensorListReserve(element_shape=-1, num_elements=length, element_dtype=t) for t in types
    ]


def _set(lists: Tensors, index: Tensor, values: Tensors) -> Tensors:
    return [
        tf.raw_ops.TensorListSetItem(input_handle=handle, index=index, item=value)
        for handle, value in zip(lists, values, strict=True)
    ]
