"""The training scan on a CPU: lanes, concurrent shards of compiled chunks, and their gradient."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import tensorflow as tf
from tensorflow.python.ops import list_ops

from recurra.layers.engine import portable
from recurra.layers.engine.chunk import Chunk, Tensors
from recurra.layers.engine.flat import flatten
from recurra.layers.engine.job import Job, Result
from recurra.layers.engine.lanes import Layout, Packing
from recurra.layers.engine.shard import Shard, Slots
from recurra.layers.engine.step_graph import StepGraph
from recurra.layers.typing import Tensor, Weights

LAYOUT_RANKS = Layout(3, 3, 1, 1, 2, 2, 1, 1)  # type: ignore[arg-type]
_shards: dict[Hashable, Shard] = {}


def scan(job: Job, shards: int) -> Result:
    graph = StepGraph(job)
    key = (graph.key, job.all_outputs, job.return_state, job.state_is_zero)
    if key not in _shards:
        _shards[key] = Shard(Chunk(graph, job.all_outputs, job.return_state), job.state_is_zero)
    repeats = job.all_outputs and job.mask is not None and not (job.zero_masked or job.is_flat)
    program = _program(_shards[key], shards, job.reverse, job.all_outputs, repeats, job.is_flat)
    mask = tf.ones(tf.shape(job.inputs)[:2], tf.bool) if job.mask is None else job.mask
    arguments = (dict(job.weights), job.inputs, [] if job.state_is_zero else list(job.state))

    @tf.custom_gradient
    def run(*flat: Tensor) -> tuple[Tensors, Callable[..., Tensors]]:
        weights, inputs, initial = tf.nest.pack_sequence_as(arguments, _detached(flat))
        results, kept = program.forward(weights, inputs, initial, mask)

        @tf.custom_gradient
        def gradient(*both: Tensor) -> tuple[Tensors, Callable[..., Tensors]]:
            d_results = _detached(both[len(flat) :])
            gradients = tf.nest.flatten(program.backward(weights, kept, d_results))
            gradients = [tf.ensure_shape(g, x.shape) for g, x in zip(gradients, flat, strict=True)]
            return gradients, lambda *seeds: _second_order(job, arguments, both, seeds)

        return results, lambda *d_results: gradient(*flat, *map(tf.convert_to_tensor, d_results))

    outputs, *state = run(*tf.nest.flatten(arguments))
    return tf.ensure_shape(outputs, job.output_shape), job.unless_empty(state)


class Program:
    """Moves a batch into lanes and back. Traced once, for any batch size and length.

    With `repeats`, a masked step gives the output before it. With `flat`, the job `is_flat`.
    """

    def __init__(
        self, shard: Shard, shards: int, reverse: bool, all_outputs: bool, repeats: bool, flat: bool
    ) -> None:
        self.shard, self.shards, self.all_outputs, self.repeats = shard, shards, all_outputs, repeats
        graph, self.flat = shard.chunk.graph, flat
        packing = Packing(sum(graph.weights[name].shape.num_elements() for name in graph.matrices), shards)
        self.lay_out = functools.partial(packing.lay_out, reverse=reverse)
        weights = tf.nest.map_structure(_spec, graph.weights)
        inputs = tf.TensorSpec(
            graph.inputs.shape if flat else (None, *graph.inputs.shape), graph.inputs.dtype
        )
        initial = [] if shard.starts_at_zero else [_spec(s) for s in graph.state]
        mask = tf.TensorSpec((None, None), tf.bool)
        self.forward = tf.function(self._forward, autograph=False).get_concrete_function(
            weights, inputs, initial, mask
        )
        results, kept = tf.nest.map_structure(_spec, self.forward.structured_outputs)
        backward = tf.function(self._backward, autograph=False)
        self.backward = backward.get_concrete_function(weights, kept, results)

    def _forward(self, weights: Weights, inputs: Tensor, initial: Tensors, mask: Tensor) -> Any:
        arrays = tf.numpy_function(self.lay_out, [mask], [tf.int32] * len(LAYOUT_RANKS), stateful=False)
        layout = Layout(
            *(tf.ensure_shape(a, [None] * rank) for a, rank in zip(arrays, LAYOUT_RANKS, strict=True))
        )
        rows = layout.positions // tf.maximum(tf.shape(mask)[1], 1)
        if self.flat:
            tokens = tf.cumsum(tf.cast(tf.reshape(mask, [-1]), tf.int32), exclusive=True)
            layout = layout._replace(
                positions=tf.gather(tokens, layout.positions), input_slots=flatten(layout.input_slots, mask)
            )
        slots = Slots(tf.gather(_flat(inputs), layout.positions), layout.flags, layout.counts, rows)
        emitted = self.shard.chunk.emitted
        written, saved = zip(
            *(self.shard.forward(weights, slots, initial, *span) for span in self._spans(layout)),
            strict=True,
        )
        outputs = layout.latest_slots if self.repeats else layout.input_slots
        wanted = [
            outputs if self.all_outputs else layout.last_slots,
            *[layout.last_slots] * (len(emitted) - 1),
        ]
        return _collect(written, emitted, layout, wanted), (layout, slots, list(saved))

    def _backward(self, weights: Weights, kept: tuple[Layout, Slots, Tensors], d_results: Tensors) -> Any:
        (layout, slots, saved), graph = kept, self.shard.chunk.graph
        d_emitted = [tf.gather(d, slots.rows) for d in d_results[self.all_outputs :]]
        if self.all_outputs:
            d_emitted.insert(0, self._by_slot(_flat(d_results[0]), layout))
        transposed = {name: tf.transpose(weights[name]) for name in graph.matrices}
        sources = self.shard.sources
        written, totals = zip(
            *(
                self.shard.backward(weights, transposed, slots, own, d_emitted, *span)
                for own, span in zip(saved, self._spans(layout), strict=True)
            ),
            strict=True,
        )
        d_weights = {
            name: tf.cast(tf.add_n([t[name] for t in totals]), w.dtype) for name, w in weights.items()
        }
        wanted = [layout.input_slots, *[layout.first_slots] * (len(sources) - 1)]
        d_inputs, *d_initial = _collect(written, sources, layout, wanted)
        return d_weights, d_inputs, d_initial

    def _by_slot(self, d_outputs: Tensor, layout: Layout) -> Tensor:
        if not self.repeats:
            return tf.gather(d_outputs, layout.positions)
        # An output's repeats are its neighbours, and a sorted segment sum is 8 times as fast as any other.
        sources = tf.reshape(layout.latest_slots, [-1])
        runs = tf.cumsum(tf.cast(sources != tf.concat([sources[:1], sources[:-1]], 0), tf.int32))
        return tf.gather(tf.math.segment_sum(d_outputs, runs), tf.gather(runs, layout.positions))

    def _spans(self, layout: Layout) -> Iterator[tuple[Tensor, Tensor]]:
        return itertools.pairwise(tf.unstack(layout.bounds, self.shards + 1))


_program = functools.cache(Program)


def _flat(sequences: Tensor) -> Tensor:
    return tf.reshape(sequences, [-1, sequences.shape[-1]])


def _collect(by_shard: Any, likes: Tensors, layout: Layout, slots: Tensors) -> Tensors:
    """Picks `slots` out of the shards' lists of chunks."""
    picked = []
    for lists, like, index in zip(zip(*by_shard, strict=True), likes, slots, strict=True):
        shape = tf.concat([tf.shape(layout.flags)[1:], like.shape[1:]], 0)
        joined = functools.reduce(lambda a, b: list_ops.tensor_list_concat_lists(a, b, like.dtype), lists)
        joined = list_ops.tensor_list_push_back(joined, tf.zeros(shape, like.dtype))
        table = list_ops.tensor_list_stack(joined, like.dtype, element_shape=shape)
        picked.append(tf.gather(tf.reshape(table, [-1, *like.shape[1:]]), index))
    return picked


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
