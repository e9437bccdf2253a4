"""The training scan on a CPU: lanes, concurrent shards of compiled chunks, and their gradient."""

import dataclasses
import functools
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import tensorflow as tf

from recurra.layers.engine import portable
from recurra.layers.engine.chunk import Chunk, Tensors
from recurra.layers.engine.job import Job, Result
from recurra.layers.engine.lanes import Layout, lay_out
from recurra.layers.engine.shard import Shard
from recurra.layers.engine.step_graph import StepGraph
from recurra.layers.typing import Tensor, Weights

LAYOUT_RANKS = Layout(4, 4, 1, 2, 2, 1, 1)  # type: ignore[arg-type]
_shards: dict[Hashable, Shard] = {}


def scan(job: Job, shards: int) -> Result:
    graph = StepGraph(job)
    key = (graph.key, job.return_state, job.state_is_zero)
    if key not in _shards:
        _shards[key] = Shard(Chunk(graph, job.return_state), job.state_is_zero)
    program = _program(_shards[key], shards, job.reverse, job.all_outputs, job.zero_masked)
    mask = tf.ones(tf.shape(job.inputs)[:2], tf.bool) if job.mask is None else job.mask
    arguments = (dict(job.weights), job.inputs, [] if job.state_is_zero else list(job.state))

    @tf.custom_gradient
    def run(*flat: Tensor) -> tuple[Tensors, Callable[..., Tensors]]:
        weights, inputs, initial = tf.nest.pack_sequence_as(arguments, _detached(flat))
        results, layout, saved = program.forward(weights, inputs, initial, mask)

        @tf.custom_gradient
        def gradient(*both: Tensor) -> tuple[Tensors, Callable[..., Tensors]]:
            d_results = _detached(both[len(flat) :])
            gradients = tf.nest.flatten(program.backward(weights, inputs, layout, saved, d_results))
            gradients = [tf.ensure_shape(g, x.shape) for g, x in zip(gradients, flat, strict=True)]
            return gradients, lambda *seeds: _second_order(job, arguments, both, seeds)

        return results, lambda *d_results: gradient(*flat, *map(tf.convert_to_tensor, d_results))

    outputs, *state = run(*tf.nest.flatten(arguments))
    return tf.ensure_shape(outputs, job.output_shape), job.unless_empty(state)


class Program:
    """Moves a batch into lanes and back. Traced once, for any batch size and length."""

    def __init__(
        self, shard: Shard, shards: int, reverse: bool, all_outputs: bool, zero_masked: bool
    ) -> None:
        self.shard, self.shards, self.all_outputs = shard, shards, all_outputs
        graph = shard.chunk.graph
        # A matrix that overflows the cache is read from memory at each step, so more lanes share the read.
        large = sum(graph.weights[name].shape.num_elements() for name, _ in graph.products) > 200_000
        self.lay_out = functools.partial(
            lay_out, shards=shards, most_lanes=64 if large else 32, reverse=reverse, zero_masked=zero_masked
        )
        weights = tf.nest.map_structure(_spec, graph.weights)
        inputs = tf.TensorSpec((None, *graph.inputs.shape), graph.inputs.dtype)
        initial = [] if shard.starts_at_zero else [_spec(s) for s in graph.state]
        mask = tf.TensorSpec((None, None), tf.bool)
        self.forward = tf.function(self._forward, autograph=False).get_concrete_function(
            weights, inputs, initial, mask
        )
        results, layout, saved = tf.nest.map_structure(_spec, self.forward.structured_outputs)
        backward = tf.function(self._backward, autograph=False)
        self.backward = backward.get_concrete_function(weights, inputs, layout, saved, results)

    def _forward(self, weights: Weights, inputs: Tensor, initial: Tensors, mask: Tensor) -> Any:
        types = [tf.bool if field == "starts" else tf.int32 for field in Layout._fields]
        arrays = tf.numpy_function(self.lay_out, [mask], types, stateful=False)
        layout = Layout(
            *(tf.ensure_shape(a, [None] * rank) for a, rank in zip(arrays, LAYOUT_RANKS, strict=True))
        )
        emitted, saved = zip(
            *(
                self.shard.forward(weights, inputs, initial, *self._part(layout, i))
                for i in range(self.shards)
            ),
            strict=True,
        )
        return _collect(emitted, self._result_slots(layout)), layout, list(saved)

    def _backward(
        self, weights: Weights, inputs: Tensor, layout: Layout, saved: Tensors, d_results: Tensors
    ) -> Any:
        shape = tf.shape(layout.positions)
        d_emitted = [
            tf.reshape(
                tf.math.unsorted_segment_sum(d, slots, tf.size(layout.positions) + 1)[:-1],
                [*tf.unstack(shape), *d.shape[slots.shape.rank :]],
            )
            for d, slots in zip(d_results, self._result_slots(layout), strict=True)
        ]
        transposed = {name: tf.transpose(weights[name]) for name in self.shard.chunk.graph.matrices}
        totals, d_sources = zip(
            *(
                self.shard.backward(
                    weights, transposed, inputs, *self._part(layout, i), saved[i], d_emitted, tf.constant(i)
                )
                for i in range(self.shards)
            ),
            strict=True,
        )
        d_weights = {
            name: tf.cast(tf.add_n([t[name] for t in totals]), w.dtype) for name, w in weights.items()
        }
        slots = [layout.input_slots] + [layout.first_slots] * (len(d_sources[0]) - 1)
        d_inputs, *d_initial = _collect(d_sources, slots)
        return d_weights, d_inputs, d_initial

    def _part(self, layout: Layout, shard: int) -> tuple[Tensor, Tensor, Tensor]:
        return layout.positions[shard], layout.starts[shard], layout.shard_steps[shard]

    def _result_slots(self, layout: Layout) -> Tensors:
        outputs = layout.output_slots if self.all_outputs else layout.last_slots
        return [outputs] + [layout.last_slots] * (len(self.shard.chunk.emitted) - 1)


_program = functools.cache(Program)


def _collect(by_shard: Any, slots: Tensors) -> Tensors:
    """Picks rows out of each shard's [slots, ...] tensors."""
    return [
        tf.gather(
            tf.concat([*parts, np.zeros((1, *parts[0].shape[1:]), parts[0].dtype.as_numpy_dtype)], 0), index
        )
        for parts, index in zip(zip(*by_shard, strict=True), slots, strict=True)
    ]


def _spec(tensor: Tensor) -> tf.TensorSpec:
    return tf.TensorSpec(tensor.shape, tensor.dtype)


def _detached(tensors: Any) -> Tensors:
    """Keeps a tape from differentiating the compiled programs themselves."""
    return [tf.stop_gradient(t) for t in tensors]


def _second_order(job: Job, arguments: Any, both: tuple[Tensor, ...], seeds: tuple[Tensor, ...]) -> Tensors:
    """The gradient of the gradient, by autodiff of the plain scan. `both` is arguments, then `d_results`."""
    both = tuple(_detached(both))
    flat, d_results = both[: len(seeds)], both[len(seeds) :]
    weights, inputs, initial = tf.nest.pack_sequence_as(arguments, flat)
    plain = dataclasses.replace(job, weights=weights, inputs=inputs, state=initial or job.state)
    with tf.GradientTape() as outer:
        outer.watch(both)
        with tf.GradientTape() as inner:
            inner.watch(flat)
            outputs, state = portable.scan(plain)
        gradients = inner.gradient(
            [outputs, *state], list(flat), list(d_results), unconnected_gradients="zero"
        )
    return outer.gradient(gradients, list(both), list(seeds), unconnected_gradients="zero")
