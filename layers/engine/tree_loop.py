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

    A term of rank 1 is shared by all rows. A child whose state is zero must have no effect in `combine`.
    """
    padding = ((ops.shape(schedule.inner)[0], 1), (0, 0))
    matrices = [
        ops.reshape(matrix, matrix.shape) for matrix in matrices
    ]  # a custom gradient takes no variable
    terms = [ops.reshape(term, ops.shape(term)) for term in terms]
    tables = [ops.pad(state, padding) for state in leaf_states]
    # A TensorFlow export holds no custom gradient. PyTorch's autograd needs none.
    if keras.backend.backend() == "torch" or (has_dynamic_shapes() and not training):
        return _forward(schedule, combine, tables, terms, matrices, [])[0][0]
    arguments = [tables, terms, matrices]

    @ops.custom_gradient
    def run(*flat: Tensor) -> tuple[Tensor, Callable[[Tensor], Any]]:
        tables, terms, matrices = keras.tree.pack_sequence_as(arguments, flat)
        tables, gates = _forward(schedule, combine, tables, terms, matrices, _new_logs(schedule, matrices))
        return tables[0], lambda upstream: _backward(
            schedule, combine, tables, terms, matrices, gates, upstream
        )

    return run(*keras.tree.flatten(arguments))


def _forward(
    schedule: Schedule, combine: Combine, tables: Tensors, terms: Tensors, matrices: Tensors, logs: list[Any]
) -> tuple[Tensors, list[Any]]:
    def advance(index: Tensor, tables: Tensors, logs: list[Any]) -> tuple[Tensor, Tensors, list[Any]]:
        level = schedule.level(index)
        h, *rest = (take_rows(table, level.sources) for table in tables)
        gates = [
            ops.matmul(operand, matrix) + (term if len(term.shape) == 1 else take_rows(term, rows))
            for matrix, term, operand, rows in zip(
                matrices, terms, (level.gather(h), h), _rows(level), strict=False
            )
        ]
        states = combine(level, gates, rest)
        tables = [_put(table, level.nodes, state) for table, state in zip(tables, states, strict=True)]
        return index + 1, tables, _write(logs, index, level, gates)

    start = (ops.zeros((), "int32"), list(tables), logs)
    return ops.while_loop(lambda index, *_: index < schedule.depth, advance, start)[1:]


def _backward(
    schedule: Schedule,
    combine: Combine,
    tables: Tensors,
    terms: Tensors,
    matrices: Tensors,
    gates: list[Any],
    upstream: Tensor,
) -> tuple[Tensor, ...]:
    transposed = [ops.transpose(matrix) for matrix in matrices]

    def retreat(index: Tensor, d_tables: Tensors, logs: list[Any]) -> tuple[Tensor, Tensors, list[Any]]:
        level = schedule.level(index)
        rest = [take_rows(table, level.sources) for table in tables[1:]]
        d_states = [take_rows(d_table, level.nodes) for d_table in d_tables]
        d_gates, d_rest = pull_back(partial(combine, level), (_read(gates, index, level), rest), d_states)
        d_h = level.spread(ops.matmul(d_gates[0], transposed[0]))
        if len(matrices) > 1:
            d_h += ops.matmul(d_gates[1], transposed[1])
        d_tables = [_put(t, level.sources, d, "add") for t, d in zip(d_tables, (d_h, *d_rest), strict=True)]
        return index - 1, d_tables, _write(logs, index, level, d_gates)

    d_tables = [ops.reshape(upstream, (-1, tables[0].shape[1])), *map(ops.zeros_like, tables[1:])]
    start = (schedule.depth - 1, d_tables, _new_logs(schedule, matrices))
    _, d_tables, logs = ops.while_loop(lambda index, *_: index >= 0, retreat, start)
    d_gates = [log if ops.is_tensor(log) else log.concat() for log in logs]
    d_terms = [
        ops.sum(d, axis=0) if len(term.shape) == 1 else d for term, d in zip(terms, d_gates, strict=True)
    ]
    h = take_rows(tables[0], schedule.everything.sources)
    operands = (schedule.everything.gather(h), h)
    d_matrices = [ops.matmul(ops.transpose(x), d) for x, d in zip(operands, d_gates, strict=False)]
    return (*d_tables, *d_terms, *d_matrices)


def _new_logs(schedule: Schedule, matrices: Tensors) -> list[Any]:
    """Room for each level's gates: a list, which copies nothing, or a table where shapes must be fixed."""
    if not has_dynamic_shapes():
        counts = (ops.shape(rows)[0] for rows in _rows(schedule.everything))
        return [ops.zeros((count, m.shape[1]), m.dtype) for m, count in zip(matrices, counts, strict=False)]

    import tensorflow as tf

    new_list = partial(tf.TensorArray, size=schedule.depth, infer_shape=False, clear_after_read=False)
    return [new_list(matrix.dtype, element_shape=(None, matrix.shape[1])) for matrix in matrices]


def _read(logs: list[Any], index: Tensor, level: Level) -> list[Tensor]:
    parts = zip(logs, _rows(level), strict=False)
    return [take_rows(log, rows) if ops.is_tensor(log) else log.read(index) for log, rows in parts]


def _write(logs: list[Any], index: Tensor, level: Level, gates: Tensors) -> list[Any]:
    parts = zip(logs, _rows(level), gates, strict=False)
    return [_put(log, rows, new) if ops.is_tensor(log) else log.write(index, new) for log, rows, new in parts]


def _rows(level: Level) -> tuple[Tensor, Tensor]:
    return level.nodes, level.edges


def _put(table: Tensor, rows: Tensor, values: Tensor, reduction: str | None = None) -> Tensor:
    return ops.scatter_update(table, ops.expand_dims(rows, 1), values, reduction)
