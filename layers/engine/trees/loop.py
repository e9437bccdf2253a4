"""The loop over a schedule's levels in plain ops, and its gradient.

Autodiff of this loop would build a gradient as large as the whole state table at every level, and JAX has none
for a loop of unknown length. The backward loop here touches one level's rows at a time.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import keras
from keras import ops

from recurra.layers.engine.job import TreeJob
from recurra.layers.engine.primitives import pull_back, take_rows
from recurra.layers.engine.trees.schedule import Level, Schedule, unpadded
from recurra.layers.typing import State, Tensor, Weights

Tensors = Sequence[Tensor]


def scan(job: TreeJob, own_gradient: bool) -> Tensor:
    batch_and_nodes = ops.shape(job.links)[:2]
    mask = ops.ones(batch_and_nodes, "bool") if job.mask is None else job.mask
    schedule = Schedule(job.links, mask, job.slots)
    flat = ops.reshape(job.inputs, (-1, job.inputs.shape[-1]))
    if schedule.windows is not None:  # padding is then computed too, and may hold NaN
        flat = ops.where(ops.reshape(unpadded(job.links, mask), (-1, 1)), flat, 0)
    padding = ((ops.shape(schedule.inner)[0], 1), (0, 0))
    tables = [ops.pad(part, padding) for part in job.leaf(job.weights, take_rows(flat, schedule.leaves), [])]
    arguments: list[Any] = [dict(job.weights), take_rows(flat, schedule.inner), tables]

    def with_gradient(*flat: Tensor) -> tuple[Tensor, Callable[[Tensor], Any]]:
        weights, inputs, tables = keras.tree.pack_sequence_as(arguments, flat)
        tables = _forward(job, schedule, weights, inputs, tables)
        return tables[0], lambda upstream: _backward(job, schedule, weights, inputs, tables, upstream)

    if own_gradient:
        table = ops.custom_gradient(with_gradient)(*keras.tree.flatten(arguments))
    else:
        table = _forward(job, schedule, *arguments)[0]
    table = ops.pad(table, ((0, 1), (0, 0)), constant_values=math.nan)
    if job.all_outputs:
        return take_rows(table, ops.reshape(schedule.rows, batch_and_nodes))
    return take_rows(table, take_rows(schedule.rows, schedule.roots))


def _states(job: TreeJob, level: Level, weights: Weights, inputs: Tensor, children: State) -> list[Tensor]:
    if job.edge:
        children = job.edge(weights, take_rows(inputs, level.places // level.slots), children)
    return list(job.inner(weights, inputs, [level.gather(part) for part in children]))


def _forward(job: TreeJob, schedule: Schedule, weights: Weights, inputs: Tensor, tables: Tensors) -> Tensors:
    def advance(index: Tensor, tables: Tensors) -> tuple[Tensor, Tensors]:
        level = schedule.level(index)
        children = [take_rows(table, level.sources) for table in tables]
        states = _states(job, level, weights, take_rows(inputs, level.nodes), children)
        return index + 1, [_put(table, level.nodes, part) for table, part in zip(tables, states, strict=True)]

    start = (ops.zeros((), "int32"), list(tables))
    return ops.while_loop(lambda index, _: index < schedule.depth, advance, start)[1]


def _backward(
    job: TreeJob, schedule: Schedule, weights: Weights, inputs: Tensor, tables: Tensors, upstream: Tensor
) -> tuple[Tensor, ...]:
    def retreat(index: Tensor, d_weights: Weights, d_inputs: Tensor, d_tables: Tensors) -> Any:
        level = schedule.level(index)
        arguments = (
            weights,
            take_rows(inputs, level.nodes),
            [take_rows(table, level.sources) for table in tables],
        )
        d_states = [take_rows(d_table, level.nodes) for d_table in d_tables]
        own_d_weights, own_d_inputs, d_children = pull_back(partial(_states, job, level), arguments, d_states)
        return (
            index - 1,
            keras.tree.map_structure(ops.add, d_weights, own_d_weights),
            _put(d_inputs, level.nodes, own_d_inputs),
            [_put(table, level.sources, d, "add") for table, d in zip(d_tables, d_children, strict=True)],
        )

    d_tables = [ops.reshape(upstream, (-1, job.units)), *map(ops.zeros_like, tables[1:])]
    start = (schedule.depth - 1, *keras.tree.map_structure(ops.zeros_like, (weights, inputs)), d_tables)
    return tuple(keras.tree.flatten(ops.while_loop(lambda index, *_: index >= 0, retreat, start)[1:]))


def _put(table: Tensor, rows: Tensor, values: Tensor, reduction: str | None = None) -> Tensor:
    return ops.scatter_update(table, ops.expand_dims(rows, 1), values, reduction)
