"""Orders a lowered step's statements into stages, and gives each buffer its place."""

import functools
from collections.abc import Callable, Iterable
from enum import Enum, auto

from recurra.layers.engine.native.compiler.expressions import (
    IN_PLACE,
    Area,
    Buffer,
    Expression,
    Outer,
    Product,
    Statement,
    Store,
    Write,
    fill,
    within,
)
from recurra.layers.engine.native.compiler.step import LoweredStep
from recurra.layers.engine.native.machine.code import parts, rounded_up

LINE_FLOATS = 16
CHEAP_OPS = {"add", "subtract", "multiply", "negative", "where", "less", "less_equal", "not_equal", "fabs"}
MOST_REPEATED_OPS = 3  # so many cheap ops are done again, and more are stored


class Stage(Enum):
    PROJECT = auto()  # the matmuls that need no state, for a block of steps at once
    ADVANCE = auto()  # one step
    RETREAT = auto()  # one step's derivative
    SETTLE = auto()  # the matmuls that no earlier step waits for, for a block of steps at once


FORWARD = (Stage.PROJECT, Stage.ADVANCE)
BACKWARD = (Stage.RETREAT, Stage.SETTLE)


class Program:
    """A step, ready to be written out.

    Attributes:
        stages: Each stage's levels in order. The statements of one level do not depend on one another.
        strides: The floats from one row of an area to the next.
    """

    def __init__(self, step: LoweredStep) -> None:
        self.step = step
        self._kept: dict[Expression, Buffer] = {}
        results = [*step.buffers[Area.OUTPUT], *step.buffers[Area.NEXT]]
        gradients = [*step.buffers.get(Area.D_INPUT, []), *step.buffers.get(Area.D_STATE, [])]
        backward_roots = [*_makers([*gradients, *step.totals.values()]), *step.outer_products]
        self._save_for(_needed(backward_roots, is_backward=True))
        forward_roots = _makers([*results, *self._kept.values()])

        stages = _forward_stages(forward_roots) | _backward_stages(backward_roots)
        self.stages = {stage: self._in_levels(stage, statements) for stage, statements in stages.items()}
        self.strides = self._lay_out()

    def width(self, area: Area) -> int:
        return sum(buffer.width for buffer in self.step.buffers[area])

    def statements(self, *stages: Stage) -> list[Statement]:
        return [statement for stage in stages for level in self.stages[stage] for statement in level]

    def _keep(self, expression: Expression, area: Area | None, is_backward: bool = False) -> Expression:
        """Stores a value where it is computed, and gives its load."""
        stored = _narrowed(expression)
        if stored not in self._kept:
            self._kept[stored] = fill(Buffer(stored.width, area, is_backward), [stored])
        return self._kept[stored].whole().cut(0, expression.width)

    def _save_for(self, backward: list[Statement]) -> None:
        """Saves the forward values that these read, except those that follow cheaply from others."""

        def is_forward(expression: Expression) -> bool:
            return not any(buffer.is_backward for buffer in expression.buffers)

        def is_at_hand(expression: Expression) -> bool:
            if expression.op == "constant" or _narrowed(expression) in self._kept:
                return True
            if expression.op == "load":
                return expression.detail.buffer.area in (Area.INPUT, Area.WEIGHTS)
            return expression.op in CHEAP_OPS and all(map(is_at_hand, expression.arguments))

        @functools.cache
        def recalled(expression: Expression) -> Expression:
            if _narrowed(expression) in self._kept:
                return self._keep(expression, Area.SAVED)
            return expression.rebuilt(recalled)

        values = [value for statement in backward for value in statement.values]
        read = [a for part in within(values) if not is_forward(part) for a in part.arguments]
        for expression in sorted(filter(is_forward, values + read), key=lambda expression: expression.depth):
            if not is_at_hand(expression):
                self._keep(expression, Area.SAVED)
        for statement in backward:
            statement.values = list(map(recalled, statement.values))

    def _in_levels(self, stage: Stage, statements: list[Statement]) -> list[list[Statement]]:
        """Each statement goes as early as it can. A costly value that a later level needs is stored for it."""
        statements = list(statements)

        @functools.cache
        def ready_at(buffer: Buffer) -> int:
            return max((level(maker) + 1 for maker in buffer.makers if maker in statements), default=0)

        def level(statement: Statement) -> int:
            return max(map(ready_at, statement.reads), default=0)

        def earliest(expression: Expression) -> int:
            return max(map(ready_at, expression.buffers), default=0)

        @functools.cache
        def shared(expression: Expression) -> Expression:
            def argument(part: Expression) -> Expression:
                if earliest(part) == earliest(expression) or not _is_costly(part):
                    return shared(part)
                kept = self._kept.get(_narrowed(part))
                if kept is not None and kept.makers[0] not in statements:
                    del self._kept[_narrowed(part)]  # another stage's
                stored = self._keep(part, None, stage in BACKWARD)
                statements.extend(m for m in stored.detail.buffer.makers if m not in statements)
                return stored

            return expression.rebuilt(argument)

        for statement in statements:  # it grows as values are stored
            statement.values = list(map(shared, statement.values))
        ready_at.cache_clear()
        levels = {statement: level(statement) for statement in statements}
        # A plain copy that nothing here reads joins the last loop over the columns, and needs none of its own.
        read = {buffer for statement in statements for buffer in statement.reads}
        stores = [statement for statement in statements if isinstance(statement, Store)]
        last = max((levels[store] for store in stores), default=0)
        levels |= {
            store: last for store in stores if store.values[0].op == "load" and store.buffer not in read
        }
        return [[s for s in statements if levels[s] == own] for own in sorted(set(levels.values()))]

    def _lay_out(self) -> dict[Area, int]:
        step = self.step
        placed = [buffer for buffers in step.buffers.values() for buffer in buffers]
        placed += [weight for weight in step.weights if isinstance(weight, Buffer)]
        touched = {stage: _touched(self.statements(stage)) for stage in Stage}
        for buffer in [*touched[Stage.PROJECT], *touched[Stage.SETTLE]]:
            buffer.area = buffer.area or Area.BLOCK
        for buffer in [*touched[Stage.ADVANCE], *touched[Stage.RETREAT]]:
            buffer.area = buffer.area or Area.STEP

        # The two passes never run together, so their temporaries overlap.
        ends = {(area, is_backward): 0 for area in Area for is_backward in (False, True)}
        for buffer in dict.fromkeys([*placed, *(buffer for own in touched.values() for buffer in own)]):
            assert buffer.area is not None
            buffer.offset = ends[buffer.area, buffer.is_backward]
            ends[buffer.area, buffer.is_backward] += rounded_up(buffer.width, LINE_FLOATS)
        return {area: uneven(max(ends[area, False], ends[area, True])) for area in Area}


def _forward_stages(roots: list[Statement]) -> dict[Stage, list[Statement]]:
    _skip_copies(_needed(roots, is_backward=False), lambda buffer: buffer.area not in IN_PLACE)
    statements = _needed(roots, is_backward=False)
    recurrent = _following(statements, lambda s: any(buffer.area is Area.STATE for buffer in s.reads))
    early = _needed(
        [s for s in statements if isinstance(s, Product) and s not in recurrent], is_backward=False
    )
    return {Stage.PROJECT: early, Stage.ADVANCE: [s for s in statements if s not in early]}


def _backward_stages(roots: list[Statement]) -> dict[Stage, list[Statement]]:
    def is_recurrent(statement: Statement) -> bool:
        return any(buffer.area in (Area.D_STATE, Area.D_NEXT) for buffer in _touched([statement]))

    _skip_copies(_needed(roots, is_backward=True), lambda buffer: buffer.area in (None, Area.SAVED))
    statements = _needed(roots, is_backward=True)
    urgent = _needed(list(filter(is_recurrent, statements)), is_backward=True)
    late = _following(statements, lambda s: isinstance(s, Product | Outer) and s not in urgent)
    return {Stage.RETREAT: [s for s in statements if s not in late], Stage.SETTLE: late}


def _skip_copies(statements: list[Statement], may_read: Callable[[Buffer], bool]) -> None:
    """Lets a matmul read a factor where it already lies."""

    def source(factor: Expression) -> Expression:
        first, *others = factor.detail.buffer.makers
        copied = first.values[0]
        is_copy = not others and copied.op == "load" and not copied.is_uniform
        is_readable = (
            is_copy and may_read(copied.detail.buffer) and copied.detail.buffer.area is not Area.WEIGHTS
        )
        return copied if is_readable else factor

    for statement in statements:
        if isinstance(statement, Product | Outer):
            statement.values = list(map(source, statement.values))


def _needed(roots: list[Statement], is_backward: bool) -> list[Statement]:
    """These, and the statements of their pass that they depend on, each after its own."""
    found: dict[Statement, None] = {}

    def visit(statement: Statement) -> None:
        if statement not in found:
            for maker in _makers(buffer for buffer in statement.reads if buffer.is_backward == is_backward):
                visit(maker)
            found[statement] = None

    for root in roots:
        visit(root)
    return list(found)


def _following(statements: list[Statement], is_start: Callable[[Statement], bool]) -> list[Statement]:
    """The starts, and all that depend on one."""
    found: list[Statement] = []
    for statement in statements:
        if is_start(statement) or any(maker in found for maker in _makers(statement.reads)):
            found.append(statement)
    return found


def _makers(buffers: Iterable[Buffer]) -> list[Statement]:
    return [maker for buffer in buffers for maker in buffer.makers]


def _touched(statements: list[Statement]) -> list[Buffer]:
    written = [statement.buffer for statement in statements if isinstance(statement, Write)]
    return written + [buffer for statement in statements for buffer in statement.reads]


def _narrowed(expression: Expression) -> Expression:
    return expression.cut(0, 1) if expression.is_uniform else expression


def _is_costly(expression: Expression) -> bool:
    ops = [part.op for part in within([expression]) if part.arguments]
    return len(ops) > MOST_REPEATED_OPS or not CHEAP_OPS.issuperset(ops)


def uneven(floats: int) -> int:
    """An odd number of cache lines, so that rows do not crowd into a few of the cache's sets."""
    return (parts(floats, LINE_FLOATS) | 1) * LINE_FLOATS if floats else 0
