"""What a step computes for one row of the batch.

An expression is a run of adjacent columns that one formula gives. Equal expressions are one object, so each is
computed once. What must be whole in memory, for a matmul or a sum, is a buffer that statements fill.
"""

import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple


class Unsupported(Exception):
    """The step cannot be compiled. The message says what in it."""


class Area(Enum):
    """Where buffers lie. Those of one area lie side by side, and make up a row of it."""

    INPUT = auto()
    OUTPUT = auto()
    D_INPUT = auto()
    D_OUTPUT = auto()
    STATE = auto()
    NEXT = auto()
    D_STATE = auto()
    D_NEXT = auto()
    WEIGHTS = auto()  # the weights that are no matrices: one row serves all
    TOTALS = auto()  # their gradients, likewise
    SAVED = auto()  # what the forward pass leaves for the backward one
    BLOCK = auto()  # lasts for a block of steps
    STEP = auto()  # lasts for one step


IN_PLACE = (Area.INPUT, Area.OUTPUT, Area.D_INPUT, Area.D_OUTPUT)  # in TensorFlow's tensors, row by row


@dataclass(eq=False)
class Buffer:
    width: int
    area: Area | None = None  # a temporary gets one once its readers are known
    is_backward: bool = False
    offset: int = 0  # in floats, within the area's row
    makers: list[Statement] = field(default_factory=list)

    def whole(self) -> Expression:
        return loaded(self, 0, self.width)


class Place(NamedTuple):
    buffer: Buffer
    column: int
    moves: bool  # or one value is repeated


def _operator(name: str, swapped: bool = False) -> Callable[[Any, Any], Expression]:
    return lambda self, other: apply(name, other, self) if swapped else apply(name, self, other)


class Expression:
    """`op` is "load" with a `Place` for `detail`, "constant" with a number, or a function of `arguments`."""

    def __init__(self, op: str, width: int, arguments: tuple[Expression, ...], detail: Any) -> None:
        self.op = op
        self.width = width
        self.arguments = arguments
        self.detail = detail
        self.depth: int = 1 + max((argument.depth for argument in arguments), default=0)
        self.is_uniform: bool = (
            detail.moves is False if op == "load" else all(a.is_uniform for a in arguments)
        )
        read = [detail.buffer] if op == "load" else [buffer for a in arguments for buffer in a.buffers]
        self.buffers: tuple[Buffer, ...] = tuple(dict.fromkeys(read))
        self._cuts: dict[tuple[int, int], Expression] = {}

    __add__ = __radd__ = _operator("add")
    __mul__ = __rmul__ = _operator("multiply")
    __sub__ = _operator("subtract")
    __rsub__ = _operator("subtract", swapped=True)
    __truediv__ = _operator("divide")
    __rtruediv__ = _operator("divide", swapped=True)
    __lt__ = _operator("less")
    __gt__ = _operator("less", swapped=True)
    __le__ = _operator("less_equal")
    __ge__ = _operator("less_equal", swapped=True)

    def __neg__(self) -> Expression:
        return apply("negative", self)

    def is_constant(self, value: float) -> bool:
        return self.op == "constant" and self.detail == value

    def cut(self, start: int, width: int) -> Expression:
        """Some of the columns. A uniform expression can also be made wider."""
        if (start, width) == (0, self.width):
            return self
        if (start, width) not in self._cuts:
            detail = self.detail
            if self.op == "load" and detail.moves:
                detail = Place(detail.buffer, detail.column + start, width > 1)
            arguments = tuple(argument.cut(start, width) for argument in self.arguments)
            self._cuts[start, width] = _interned(self.op, width, arguments, detail)
        return self._cuts[start, width]

    def rebuilt(self, change: Callable[[Expression], Expression]) -> Expression:
        return _interned(self.op, self.width, tuple(map(change, self.arguments)), self.detail)


_known: weakref.WeakValueDictionary[Any, Expression] = weakref.WeakValueDictionary()


def _interned(op: str, width: int, arguments: tuple[Expression, ...], detail: Any) -> Expression:
    # By identity, or the key would keep its own value alive through the buffers' makers.
    own = (id(detail.buffer), *detail[1:]) if op == "load" else repr(detail)
    key = (op, width, own, *map(id, arguments))
    return _known.get(key) or _known.setdefault(key, Expression(op, width, arguments, detail))


def constant(value: float, width: int) -> Expression:
    return _interned("constant", width, (), float(value))


def loaded(buffer: Buffer, column: int, width: int) -> Expression:
    return _interned("load", width, (), Place(buffer, column, width > 1))


def apply(op: str, *operands: Expression | float) -> Expression:
    width = next(operand.width for operand in operands if isinstance(operand, Expression))
    arguments = tuple(x if isinstance(x, Expression) else constant(x, width) for x in operands)
    # A slice's gradient is padded with zeros and added, which must cost nothing.
    neutral = {"add": 0.0, "multiply": 1.0}.get(op)
    if neutral is not None:
        for one, other in (arguments, arguments[::-1]):
            if one.is_constant(neutral):
                return other
    return _interned(op, width, arguments, None)


def where(condition: Expression, chosen: Expression | float, other: Expression | float) -> Expression:
    """A condition is 1 or 0."""
    return apply("where", condition, chosen, other)


def within(expressions: Iterable[Expression]) -> Iterator[Expression]:
    """Each of these and of their parts, once."""
    seen = set()
    pending = list(expressions)
    while pending:
        expression = pending.pop()
        if expression not in seen:
            seen.add(expression)
            pending += expression.arguments
            yield expression


@dataclass(eq=False)
class Matrix:
    depth: int
    width: int


@dataclass(eq=False)
class Statement:
    values: list[Expression]

    @property
    def reads(self) -> list[Buffer]:
        return [buffer for value in self.values for buffer in value.buffers]


@dataclass(eq=False)
class Write(Statement):
    buffer: Buffer

    def __post_init__(self) -> None:
        self.buffer.makers.append(self)


@dataclass(eq=False)
class Store(Write):
    column: int = 0


@dataclass(eq=False)
class Reduce(Write):
    op: str  # "add", "maximum" or "minimum", over the columns


@dataclass(eq=False)
class Product(Write):
    matrix: Matrix
    transposed: bool


@dataclass(eq=False)
class Outer(Statement):
    """Adds the outer product of its two values to a matrix's gradient."""

    matrix: Matrix


def fill(buffer: Buffer, pieces: Iterable[Expression]) -> Buffer:
    column = 0
    for piece in pieces:
        Store([piece], buffer, column)
        column += piece.width
    return buffer
