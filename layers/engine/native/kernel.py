"""Writes the code of a program's stages, for whichever rows a schedule gives it."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from recurra.layers.engine.native.compiler.expressions import (
    IN_PLACE,
    Area,
    Buffer,
    Expression,
    Outer,
    Product,
    Reduce,
    Store,
    within,
)
from recurra.layers.engine.native.compiler.program import Program, Stage
from recurra.layers.engine.native.machine import vectors
from recurra.layers.engine.native.machine.code import Code, Int, Number, rounded_up
from recurra.layers.engine.native.machine.host import host
from recurra.layers.engine.native.machine.matmul import Left, Matmul, Rows, panel_width
from recurra.layers.engine.native.machine.vectors import FLOAT, Storage, Vector
from recurra.layers.engine.native.weights import PackedWeights, Totals


def _test(symbol: str) -> Callable[[Vector, Vector], Vector]:
    return lambda a, b: a.like(0).replaced(a.compare(symbol, b), 1)


def _intrinsic(name: str) -> Callable[..., Vector]:
    return lambda first, *others: first.intrinsic(name, *others)


# Any other op is the function of that name in C's maths library.
PRIMITIVES: dict[str, Callable[..., Vector]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "less": _test("<"),
    "less_equal": _test("<="),
    "not_equal": _test("!="),
    "where": lambda condition, chosen, other: other.replaced(condition.compare("!=", 0), chosen),
    "exp": vectors.exp,
    "tanh": vectors.tanh,
    "sigmoid": vectors.sigmoid,
    **{name: _intrinsic(name) for name in ("fabs", "sqrt", "floor", "ceil", "rint", "maximum", "minimum")},
}
NEUTRAL = {"add": 0.0, "maximum": -math.inf, "minimum": math.inf}


class Scattered(NamedTuple):
    """Rows that a table of indices picks."""

    table: Int
    rows: Rows

    def row(self, index: Number) -> Number:
        return self.rows.row(self.table[index])


Areas = Mapping[Area, Any]  # `Rows`, or `Scattered` ones for an area that is in place


@dataclass
class Kernel:
    """One shard's code for one program.

    Attributes:
        threads: How many may share a matmul.
        spare: The address of `spare_size` bytes.
        adds_input_gradient: Several rows may have read one input.
    """

    code: Code
    program: Program
    matmul: Matmul
    weights: PackedWeights
    threads: Int
    spare: Number
    shard: Int
    totals: Totals | None = None
    adds_input_gradient: bool = False

    @staticmethod
    def spare_size(program: Program, matmul: Matmul, rows: Number) -> Number:
        """Room for the factors of a matmul over so many rows, as bfloat16."""
        widest = max((value.width for s in program.statements(*Stage) for value in s.values), default=0)
        return 2 * matmul.packed_size(rows, widest) if matmul.pairs else 0

    def run(self, stage: Stage, areas: Areas, count: Int) -> None:
        areas = {**areas, Area.WEIGHTS: Rows(self.weights.vectors, 0)}
        if self.totals:
            areas[Area.TOTALS] = Rows(self.totals.vectors(self.shard), 0)
        waiting: list[list[Any]] = []  # levels with no matmul between them share one loop over the rows
        for level in self.program.stages[stage]:
            waiting.append([statement for statement in level if isinstance(statement, Store | Reduce)])
            for statement in level:
                if isinstance(statement, Product | Outer):
                    self._by_row(waiting, areas, count)
                    waiting = []
                    write = self._product if isinstance(statement, Product) else self._outer
                    write(statement, areas, count)  # type: ignore[arg-type]
        self._by_row(waiting, areas, count)

    def _by_row(self, levels: Sequence[Sequence[Store | Reduce]], areas: Areas, count: Int) -> None:
        if not any(levels):
            return
        for index in self.code.range(count):
            row = _Row(self, {area: rows.row(index) for area, rows in areas.items()})
            for level in levels:
                for width in dict.fromkeys(statement.values[0].width for statement in level):
                    row.loop([statement for statement in level if statement.values[0].width == width], width)

    def _product(self, product: Product, areas: Areas, count: Int) -> None:
        code = self.code
        (factor,) = product.values
        left = _in_memory(factor, areas)
        if self.matmul.pairs:
            halves = Rows(self.spare, rounded_up(factor.width, 2) * Storage.bfloat16.size)
            for row in code.range(count):
                if factor.width % 2:
                    vectors.filled(code, 0, 1).store(halves.row(row + 1) - FLOAT)
                vectors.copy_row(
                    code, factor.width, left.row(row), halves.row(row), target_storage=Storage.bfloat16
                )
            left = halves
        shape = (count, factor.width, product.buffer.width)
        right = self.weights.matrices[product.matrix, product.transposed]
        result = _in_memory(product.buffer.whole(), areas)
        self.matmul.multiply(code, shape, Left(*left), right, result, threads=self.threads)

    def _outer(self, outer: Outer, areas: Areas, count: Int) -> None:
        assert self.totals
        code = self.code
        matmul = self.matmul
        matrix = outer.matrix
        left, rows = (_in_memory(factor, areas) for factor in outer.values)
        right = rows.as_right()
        if matmul.pairs:
            pairs = Rows(self.spare, rounded_up(matrix.depth, panel_width()) * FLOAT)
            right = matmul.packed(self.spare + matmul.packed_size(count, matrix.depth), count)
            matmul.pack(code, left, count, matrix.depth, pairs.as_right())
            matmul.pack(code, rows, count, matrix.width, right)
            left = pairs
        shape = (matrix.depth, count, matrix.width)
        transposed = Left(left.address, FLOAT, left.stride)
        result = self.totals.rows(self.shard, matrix)
        matmul.multiply(code, shape, transposed, right, result, adding=True, threads=self.threads)


def _in_memory(load: Expression, areas: Areas) -> Rows:
    buffer, column, _ = load.detail
    rows = areas[buffer.area]
    return Rows(rows.address + (buffer.offset + column) * FLOAT, rows.stride)


class _Row:
    """The elementwise work on one row."""

    def __init__(self, kernel: Kernel, addresses: Mapping[Any, Number]) -> None:
        self.code = kernel.code
        self.kernel = kernel
        self.addresses = addresses
        self.scalars: dict[Expression, Vector] = {}

    def loop(self, statements: Sequence[Store | Reduce], width: int) -> None:
        """One pass over the columns, for statements of that width."""
        code = self.code
        lanes = host().lanes
        for part in within(statement.values[0] for statement in statements):
            if part.is_uniform:
                self._value(part.cut(0, 1), 0, 1, self.scalars)
        partial = {}
        for statement in statements:
            if isinstance(statement, Reduce):
                start = vectors.filled(code, NEUTRAL[statement.op], lanes).raw
                partial[statement] = code.slot(start.type)
                code.builder.store(start, partial[statement])

        for column, own_lanes in vectors.columns(code, width):
            known: dict[Expression, Vector] = {}
            # All loads come before any store, so that none waits for a store that only looks related.
            results = [self._value(statement.values[0], column, own_lanes, known) for statement in statements]
            for statement, result in zip(statements, results, strict=True):
                if isinstance(statement, Store):
                    self._store(result, statement.buffer, column + statement.column)
                    continue
                padded = result.shuffled(
                    [min(i, own_lanes) for i in range(lanes)], result.like(NEUTRAL[statement.op])
                )
                total = PRIMITIVES[statement.op](Vector(code, code.builder.load(partial[statement])), padded)
                code.builder.store(total.raw, partial[statement])

        for statement, slot in partial.items():
            total = Vector(code, code.builder.load(slot))
            while (half := total.lanes // 2) > 0:
                halves = (total.shuffled(list(range(start, start + half))) for start in (0, half))
                total = PRIMITIVES[statement.op](*halves)
            self._store(total, statement.buffer, 0)

    def _value(
        self, expression: Expression, column: Number, lanes: int, known: dict[Expression, Vector]
    ) -> Vector:
        if expression not in known:
            if expression.op == "constant":
                value = vectors.filled(self.code, expression.detail, lanes)
            elif expression.is_uniform and known is not self.scalars:
                value = self.scalars[expression.cut(0, 1)].repeated(lanes)
            elif expression.op == "load":
                address, storage = self._place(expression.detail.buffer, column + expression.detail.column)
                value = vectors.load(self.code, address, lanes, storage)
            else:
                arguments = [self._value(argument, column, lanes, known) for argument in expression.arguments]
                primitive = PRIMITIVES.get(expression.op)
                value = primitive(*arguments) if primitive else vectors.by_lane(expression.op, *arguments)
            known[expression] = value
        return known[expression]

    def _store(self, value: Vector, buffer: Buffer, column: Number) -> None:
        address, storage = self._place(buffer, column)
        if buffer.area is Area.TOTALS or (buffer.area is Area.D_INPUT and self.kernel.adds_input_gradient):
            value += vectors.load(self.code, address, value.lanes, storage)
        value.store(address, storage)

    def _place(self, buffer: Buffer, column: Number) -> tuple[Number, Storage]:
        storage = self.kernel.matmul.storage if buffer.area in IN_PLACE else Storage.float32
        return self.addresses[buffer.area] + (column + buffer.offset) * storage.size, storage
