"""The loop over a schedule's levels, and its gradient.

Autodiff of this loop would build a gradient as large as the whole state table at every level. The backward
loop here touches one level's rows at a time, and leaves each matrix's gradient to one matmul at the end.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import keras
from keras import ops
from recurra.layers.engine.primitives import has_dynamic_shapes, pull_back, take_rows
from recurra.layers.engine.tree_schedule import Level, Schedule
from recurra.layers.typing import Tensor

Tensors = Sequence[Tensor]
Combine = Callable[[Level, Tensors, Tensors], Tensors]


def run_levels(
    schedule: Schedule,
    combine: Combine,
    leaf_states: Tensors,
    terms: Tensors,
    matrices: Tensors,
    training: bool,
) -> Tensor:
    """Returns the table of h, the first part of the state. At each level:

        gates[0] = terms[0] + gather(children's h) @ matrices[0]     a row for each inner node
        gates[1] = terms[1] + children's h @ matrices[1]             a row for each edge; optional
        state = combine(level, gates, the rest of the children's state)

    A child whose state is zero must have no effect in `combine`.
    """
    padding = ((ops.shape(schedule.inner)[0], 1), (0, 0))
    arguments = [[ops.pad(state, padding) for state in leaf_states], list(terms), list(matrices)]
    # A TensorFlow export holds no custom gradient. PyTorch's autograd needs none.
    if keras.backend.backend() == "torch" or (has_dynamic_shapes() and not training):
        return _forward(schedule, combine, *arguments, keep_gates=False)[0][0]

    @ops.custom_gradient
    def run(*flat: Tensor) -> tuple[Tensor, Callable[[Tensor], Any]]:
        tables, terms, matrices = keras.tree.pack_sequence_as(arguments, flat)
        tables, gates = _forward(schedule, combine, tables, terms, matrices, keep_gates=True)
        return tables[0], lambda upstream: _backward(schedule, combine, tables, gates, matrices, upstream)

    return run(*keras.tree.flatten(arguments))


def _forward(
    schedule: Schedule, combine: Combine, tables: Tensors, terms: Tensors, matrices: Tensors, keep_gates: bool
) -> tuple[Tensors, Tensors]:
    def advance(index: Tensor, tables: Tensors, kept: Tensors) -> tuple[Tensor, Tensors, Tensors]:
        level = schedule.level(index)
        h, *rest = (take_rows(table, level.sources) for table in tables)
        parts = zip(_read(terms, level), (level.gather(h), h), matrices, strict=False)
        gates = [term + ops.matmul(operand, matrix) for term, operand, matrix in parts]
        states = combine(level, gates, rest)
        tables = [_put(table, level.nodes, state) for table, state in zip(tables, states, strict=True)]
        return index + 1, tables, _write(kept, level, gates)

    start = (ops.zeros((), "int32"), list(tables), [ops.zeros_like(term) for term in terms if keep_gates])
    return ops.while_loop(lambda index, *_: index < schedule.depth, advance, start)[1:]


def _backward(
    schedule: Schedule, combine: Combine, tables: Tensors, gates: Tensors, matrices: Tensors, upstream: Tensor
) -> tuple[Tensor, ...]:
    transposed = [ops.transpose(matrix) for matrix in matrices]

    def retreat(index: Tensor, d_tables: Tensors, d_terms: Tensors) -> tuple[Tensor, Tensors, Tensors]:
        level = schedule.level(index)
        rest = [take_rows(table, level.sources) for table in tables[1:]]
        d_states = [take_rows(d_table, level.nodes) for d_table in d_tables]
        d_gates, d_rest = pull_back(partial(combine, level), (_read(gates, level), rest), d_states)
        d_h = level.spread(ops.matmul(d_gates[0], transposed[0]))
        if len(matrices) > 1:
            d_h += ops.matmul(d_gates[1], transposed[1])
        d_tables = [_put(t, level.sources, d, "add") for t, d in zip(d_tables, (d_h, *d_rest), strict=True)]
        return index - 1, d_tables, _write(d_terms, level, d_gates)

    d_tables = [ops.convert_to_tensor(upstream) + ops.zeros_like(tables[0]), *map(ops.zeros_like, tables[1:])]
    start = (schedule.depth - 1, d_tables, [ops.zeros_like(gate) for gate in gates])
    _, d_tables, d_terms = ops.while_loop(lambda index, *_: index >= 0, retreat, start)
    h = take_rows(tables[0], schedule.everything.sources)
    operands = (schedule.everything.gather(h), h)
    d_matrices = [ops.matmul(ops.transpose(x), d) for x, d in zip(operands, d_terms, strict=False)]
    return (*d_tables, *d_terms, *d_matrices)


def _read(gates: Tensors, level: Level) -> list[Tensor]:
    return [take_rows(table, rows) for table, rows in zip(gates, (level.nodes, level.edges), strict=False)]


def _write(gates: Tensors, level: Level, values: Tensors) -> list[Tensor]:
    return [_put(*parts) for parts in zip(gates, (level.nodes, level.edges), values, strict=False)]


def _put(table: Tensor, rows: Tensor, values: Tensor, reduction: str | None = None) -> Tensor:
    return ops.scatter_update(table, ops.expand_dims(rows, 1), values, reduction)
