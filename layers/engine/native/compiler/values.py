"""A traced tensor as expressions, and the ops that only move its numbers about.

Slicing, joining, padding, broadcasting and their kin have one rule: run the op on labels in place of the
numbers, and see where each label lands.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from recurra.layers.engine.native.compiler.expressions import Expression, Unsupported, constant

ROWS = 3  # the batch that a step is traced on: enough to see whether rows mix
MOST_PIECES = 64
ROW_LABEL = 2**32  # a label is this times the row, from 1, plus the column, from 1. A label of 0 is a zero.


class Value(NamedTuple):
    """The numbers of one row, or with `has_rows` false those that all rows share, flattened."""

    pieces: tuple[Expression, ...]
    shape: tuple[int, ...]  # without the batch axis
    has_rows: bool

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    @property
    def full_shape(self) -> tuple[int, ...]:
        return (ROWS, *self.shape) if self.has_rows else self.shape

    def columns(self, chosen: np.ndarray) -> Value:
        return self._replace(pieces=_picked(self.pieces, chosen.ravel()), shape=chosen.shape)


def combined(formula: Callable[..., Expression], values: Sequence[Value]) -> Value:
    """An elementwise formula, with NumPy's broadcasting."""
    shape = np.broadcast_shapes(*(value.full_shape for value in values))
    has_rows = any(value.has_rows for value in values)
    values = [broadcast(value, shape, has_rows) for value in values]
    edges = sorted({0}.union(*(itertools.accumulate(p.width for p in value.pieces) for value in values)))
    spans = itertools.pairwise(edges)
    return values[0]._replace(pieces=tuple(formula(*(_span(v, *span) for v in values)) for span in spans))


def broadcast(value: Value, shape: tuple[int, ...], has_rows: bool) -> Value:
    if (value.full_shape, value.has_rows) == (shape, has_rows):
        return value
    return rearranged([value], lambda labels: [np.broadcast_to(labels[0], shape)], has_rows)[0]


def rearranged(
    values: Sequence[Value], move: Callable[[list[np.ndarray]], Sequence[np.ndarray]], has_rows: bool
) -> list[Value]:
    """The results of `move`, which takes arrays like `values` and only moves their numbers."""
    pieces = [constant(0, 1), *(piece for value in values for piece in value.pieces)]
    starts = itertools.accumulate((value.width for value in values), initial=1)
    results = []
    for labels in move([_labels(value, start) for value, start in zip(values, starts, strict=False)]):
        rows, chosen = np.divmod(labels, ROW_LABEL)
        if has_rows:
            if labels.shape[:1] != (ROWS,) or not _keeps_rows_apart(rows, chosen):
                raise Unsupported("mixes the rows of the batch")
            chosen = chosen[0]
        results.append(Value(_picked(pieces, chosen.ravel()), chosen.shape, has_rows))
    return results


def _labels(value: Value, start: int) -> np.ndarray:
    labels = np.arange(start, start + value.width)
    end = 0
    for piece in value.pieces:
        if piece.is_uniform:  # one label for all, as its columns may stand for one another
            labels[end : end + piece.width] = start + end
        end += piece.width
    if value.has_rows:
        labels = labels + ROW_LABEL * np.arange(1, ROWS + 1)[:, None]
    return labels.reshape(value.full_shape)


def _keeps_rows_apart(rows: np.ndarray, chosen: np.ndarray) -> bool:
    return all(
        np.isin(rows[row], (0, row + 1)).all() and (chosen[row] == chosen[0]).all() for row in range(ROWS)
    )


def _span(value: Value, start: int, stop: int) -> Expression:
    for piece in value.pieces:
        if stop <= piece.width:
            break
        start -= piece.width
        stop -= piece.width
    return piece.cut(start, stop - start)


def _picked(pieces: Sequence[Expression], chosen: np.ndarray) -> tuple[Expression, ...]:
    """The `chosen` columns, as runs of adjacent ones and runs of a repeated one."""
    ends = np.cumsum([piece.width for piece in pieces])
    owners = np.searchsorted(ends, chosen, "right")
    picked: list[Expression] = []
    done = 0
    while done < len(chosen):
        if len(picked) == MOST_PIECES:
            raise Unsupported(f"scatters its columns into more than {MOST_PIECES} runs")
        rest = chosen[done:]
        piece = pieces[owners[done]]
        start = int(rest[0] - ends[owners[done]]) + piece.width
        stride = int(len(rest) > 1 and rest[1] == rest[0] + 1)
        goes_on = (rest == rest[0] + stride * np.arange(len(rest))) & (owners[done:] == owners[done])
        width = len(rest) if goes_on.all() else int(goes_on.argmin())
        picked.append(piece.cut(start, width) if stride else piece.cut(start, 1).cut(0, width))
        done += width
    return tuple(picked)
