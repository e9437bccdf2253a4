"""The two XLA programs: one chunk of steps forwards, and one backwards.

A chunk's projection and its weights' gradients are large matmuls in the same programs, so their
temporaries stay in the cache.
"""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla

from recurra.layers.engine.lanes import FRESH, LAST, LIVE
from recurra.layers.engine.step_graph import StepGraph, distinct, named, replay, transpose
from recurra.layers.typing import Tensor, Weights

Tensors = list[Tensor]


class Chunk:
    """Tensors are [chunk steps, lanes, ...], but for the carried state [lanes, ...].

    `initial` is the state to reset to where `flags` say so; it is empty if that is zero. `emitted` is the
    output, followed by the state if the caller wants it. Only the first `count` steps are run.
    """

    def __init__(self, graph: StepGraph, all_outputs: bool, emit_state: bool) -> None:
        graph.differentiate()
        self.graph = graph
        self.emitted = [graph.output, *graph.next_state] if emit_state else [graph.output]
        self.wanted_at = [LIVE if all_outputs else LAST] + [LAST] * (len(self.emitted) - 1)
        self.forward = tf.function(self._forward, jit_compile=True, autograph=False)
        self.backward = tf.function(self._backward, jit_compile=True, autograph=False)

    def _forward(
        self,
        weights: Weights,
        inputs: Tensor,
        flags: Tensor,
        count: Tensor,
        initial: Tensors,
        carry: Tensors,
    ) -> tuple[Tensors, Tensors, Tensors]:
        """Returns the next carry, what is emitted, and what the backward program needs."""
        graph, fed = self.graph, self.graph.feed_weights(weights)
        projected = _by_step(
            replay([graph.projection], fed | {graph.inputs.name: _rows(inputs)}, {})[0], flags
        )
        kept = distinct([*self.emitted, *graph.saved])

        def advance(t: Tensor, carry: Tensors) -> tuple[Tensors, Tensors]:
            fresh = [tf.gather(s, t) for s in initial] or [tf.zeros_like(s) for s in carry]
            state = [_where(flags, t, FRESH, new, old) for new, old in zip(fresh, carry, strict=True)]
            values = fed | named([graph.projected, *graph.state], [tf.gather(projected, t), *state])
            return replay(graph.next_state, values, {}), replay(kept, values, {})

        carry, stacks = _loop(advance, carry, kept, flags, count, reverse=False)
        stacked = named(kept, stacks)
        return carry, [stacked[t.name] for t in self.emitted], [stacked[t.name] for t in graph.saved]

    def _backward(
        self,
        weights: Weights,
        transposed: Weights,
        inputs: Tensor,
        flags: Tensor,
        count: Tensor,
        saved: Tensors,
        d_emitted: Tensors,
        d_carry: Tensors,
        totals: Weights,
        want_initial: bool,
    ) -> tuple[Tensors, Weights, Tensors]:
        """Returns the gradients of the carry, of the weights so far, and of the inputs and `initial`."""
        graph, fed = self.graph, self.graph.feed_weights(weights)
        transposes = {graph.weights[name].name: matrix for name, matrix in transposed.items()}
        stacked = named(graph.saved, saved)
        kept = [*graph.d_stacked, *(graph.state if want_initial else [])]

        def retreat(t: Tensor, carry: tuple[Tensors, Tensors]) -> tuple[tuple[Tensors, Tensors], Tensors]:
            d_next, sums = carry
            d_output, *d_emitted_state = (
                _where(flags, t, flag, now := tf.gather(d, t), tf.zeros_like(now))
                for d, flag in zip(d_emitted, self.wanted_at, strict=True)
            )
            if d_emitted_state:
                d_next = [a + b for a, b in zip(d_next, d_emitted_state, strict=True)]
            # Only the shapes of these are read, so XLA drops what is computed from them.
            values = fed | {s.name: _zeros(s, tf.shape(flags)[1]) for s in (graph.projected, *graph.state)}
            values |= {r.name: tf.gather(stacked[r.name], t) for r in graph.read}
            values |= named(graph.d_results, [d_output, *d_next])
            d_stacked = replay(graph.d_stacked, values, transposes)
            d_state = replay(graph.d_state, values, transposes)
            if sums:
                terms = replay(graph.d_summed, values, transposes)
                sums = [total + tf.cast(term, total.dtype) for total, term in zip(sums, terms, strict=True)]
            d_before = [_where(flags, t, FRESH, tf.zeros_like(d), d) for d in d_state]
            return (d_before, sums), [*d_stacked, *(d_state if want_initial else [])]

        carry = (d_carry, [totals[name] for name in graph.summed])
        (d_carry, sums), stacks = _loop(retreat, carry, kept, flags, count, reverse=True)
        stacked |= named(graph.d_stacked, stacks[: len(graph.d_stacked)])

        values = fed | {
            graph.inputs.name: _rows(inputs),
            graph.d_projection.name: _rows(stacked[graph.d_projected.name]),
        }
        d_rows, *d_weights = replay([graph.d_inputs, *graph.d_weights.values()], values, transposes)
        terms = list(zip(graph.d_weights, d_weights, strict=True))
        for (name, op), d_product in zip(graph.products, graph.d_products, strict=True):
            terms.append(
                (
                    name,
                    tf.matmul(transpose(_rows(stacked[op.inputs[0].name])), _rows(stacked[d_product.name])),
                )
            )
        totals = dict(totals) | dict(zip(graph.summed, sums, strict=True))
        for name, term in terms:
            totals[name] += tf.cast(term, totals[name].dtype)
        return d_carry, totals, [_by_step(d_rows, flags), *stacks[len(graph.d_stacked) :]]


def _loop(
    body: Callable[[Tensor, Any], tuple[Any, Tensors]],
    carry: Any,
    kept: Sequence[Tensor],
    flags: Tensor,
    count: Tensor,
    reverse: bool,
) -> tuple[Any, Tensors]:
    """Runs `body` for `count` steps, and stacks what it keeps. Later steps are left as zeros."""
    steps, lanes = tf.unstack(tf.shape(flags))

    def advance(i: Tensor, carry: Any, stacks: Tensors) -> tuple[Tensor, Any, Tensors]:
        t = count - 1 - i if reverse else i
        next_carry, values = body(t, carry)
        next_carry = tf.nest.map_structure(
            lambda new, old: tf.ensure_shape(new, old.shape), next_carry, carry
        )
        return (
            i + 1,
            next_carry,
            [_write(stack, t, value) for stack, value in zip(stacks, values, strict=True)],
        )

    stacks = [tf.zeros([steps, lanes, *t.shape[1:]], t.dtype) for t in kept]
    return tf.while_loop(lambda i, *_: i < count, advance, (0, carry, stacks))[1:]


def _write(stack: Tensor, t: Tensor, value: Tensor) -> Tensor:
    start = [t] + [0] * (stack.shape.rank - 1)
    return tf.ensure_shape(xla.dynamic_update_slice(stack, value[None], start), stack.shape)


def _where(flags: Tensor, t: Tensor, flag: int, chosen: Tensor, other: Tensor) -> Tensor:
    """`chosen` in the lanes that have `flag` at step `t`."""
    is_set = tf.bitwise.bitwise_and(tf.gather(flags, t), flag) > 0
    return tf.compat.v1.where(is_set, chosen, other)  # this form takes one condition a row


def _zeros(like: Tensor, lanes: Tensor) -> Tensor:
    return tf.zeros([lanes, *like.shape[1:]], like.dtype)


def _rows(stack: Tensor) -> Tensor:
    return tf.reshape(stack, [-1, stack.shape[-1]])


def _by_step(rows: Tensor, flags: Tensor) -> Tensor:
    return tf.reshape(rows, [*tf.unstack(tf.shape(flags)), *rows.shape[1:]])
