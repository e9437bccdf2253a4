"""Writes LLVM functions in Python's own syntax.

`for i in code.range(n)` and `with code.when(i > 0)` run their bodies once, and that emits the loop or the branch.
Every scalar is a 64-bit integer, addresses included.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from llvmlite import ir

I64 = ir.IntType(64)
WORD = 8  # bytes
MOST_CAPTURED = 96


def _arithmetic(name: str, swapped: bool = False) -> Callable[[Int, Number], Int]:
    def method(self: Int, other: Number) -> Int:
        operands = [self.code.value(self), self.code.value(other)]
        return Int(self.code, getattr(self.code.builder, name)(*(operands[::-1] if swapped else operands)))

    return method


def _comparison(symbol: str) -> Callable[[Int, Number], Int]:
    def method(self: Int, other: Number) -> Int:
        holds = self.code.builder.icmp_signed(symbol, self.code.value(self), self.code.value(other))
        return Int(self.code, self.code.builder.zext(holds, I64))

    return method


class Int:
    """An integer that is known when the code runs. As an address, `x[i]` is the i-th integer there."""

    def __init__(self, code: Code, raw: ir.Value) -> None:
        self.code = code
        self.raw = raw
        self.owner = code.builder.function

    def read(self) -> ir.Value:
        return self.raw

    __add__ = __radd__ = _arithmetic("add")
    __mul__ = __rmul__ = _arithmetic("mul")
    __sub__ = _arithmetic("sub")
    __rsub__ = _arithmetic("sub", swapped=True)
    __floordiv__ = _arithmetic("udiv")
    __rfloordiv__ = _arithmetic("udiv", swapped=True)
    __mod__ = _arithmetic("urem")
    __and__ = _arithmetic("and_")
    __or__ = _arithmetic("or_")
    __lt__ = _comparison("<")
    __le__ = _comparison("<=")
    __gt__ = _comparison(">")
    __ge__ = _comparison(">=")
    equals = _comparison("==")
    differs = _comparison("!=")

    def __bool__(self) -> bool:
        raise TypeError("This value is not known yet. Branch on it with `code.when`.")

    def __getitem__(self, index: Number) -> Int:
        return Int(self.code, self.code.builder.load(self.code.pointer(self + index * WORD, I64)))

    def __setitem__(self, index: Number, value: Number) -> None:
        self.code.builder.store(self.code.value(value), self.code.pointer(self + index * WORD, I64))

    def accumulate(self, last: Number) -> None:
        """Turns a table's entries, up to `last`, into their running totals."""
        for index in self.code.range(last):
            self[index + 1] += self[index]

    def byte(self) -> Int:
        builder = self.code.builder
        return Int(self.code, builder.zext(builder.load(self.code.pointer(self, ir.IntType(8))), I64))


Number = Int | int


class Variable(Int):
    """An `Int` that can change. Each use reads it anew, so `now()` keeps a value from before a change."""

    def read(self) -> ir.Value:
        return self.code.builder.load(self.raw)

    def set(self, value: Number) -> None:
        self.code.builder.store(self.code.value(value), self.raw)

    def add(self, value: Number) -> None:
        self.set(self + value)

    def now(self) -> Int:
        return Int(self.code, self.read())


class Code:
    """One LLVM module, and the place in it where instructions go."""

    def __init__(self) -> None:
        self.module = ir.Module()
        self.builder = ir.IRBuilder()
        self.exports: list[str] = []
        self._captures: list[tuple[Int, dict[Int, Int]]] = []

    @contextlib.contextmanager
    def function(self, name: str, arity: int, exported: bool = True) -> Iterator[list[Int]]:
        """Gives the arguments. The function returns 0 unless it calls `give_back`."""
        function = ir.Function(self.module, ir.FunctionType(I64, [I64] * arity), name)
        function.attributes.add("nounwind")
        # Without this LLVM splits 512-bit vectors on some CPUs. llvmlite's `add` takes no such attribute.
        set.add(function.attributes, '"min-legal-vector-width"="512"')
        if exported:
            self.exports.append(name)
        else:
            function.linkage = "internal"
            function.attributes.add("noinline")
        outer = self.builder
        self.builder = ir.IRBuilder(function.append_basic_block())
        self.jump(self.block())  # the first block is kept for `slot`
        yield [Int(self, argument) for argument in function.args]
        self.builder.ret(I64(0))
        self.builder = outer

    @contextlib.contextmanager
    def closure(self) -> Iterator[tuple[Int, Int, Int]]:
        """A function `(captured, argument)` that may read the integers of the present one.

        Gives its argument for use inside, then its address and `captured` for use after.
        """
        captured = self.table(MOST_CAPTURED)
        name = self.module.get_unique_name("closure")
        address = Int(self, I64(0))
        with self.function(name, 2, exported=False) as (own_captured, argument):
            self._captures.append((own_captured, {}))
            yield argument, address, captured
            _, values = self._captures.pop()
        for index, value in enumerate(values):
            captured[index] = value
        address.raw = self.builder.ptrtoint(self.module.globals[name], I64)

    def value(self, number: Number) -> ir.Value:
        if not isinstance(number, Int):
            return I64(int(number))
        if number.owner is self.builder.function:
            return number.read()
        captured, values = self._captures[-1]
        if number not in values:
            assert len(values) < MOST_CAPTURED
            with self.builder.goto_entry_block():
                values[number] = captured[len(values)]
        return values[number].raw

    def known(self, number: Number) -> Int:
        return Int(self, self.value(number))

    def pointer(self, address: Number, to: ir.Type) -> ir.Value:
        return self.builder.inttoptr(self.value(address), to.as_pointer())

    def slot(self, kind: ir.Type, count: int | None = None) -> ir.Value:
        """Room on the stack. It is made once, even in a loop."""
        first = ir.IRBuilder()
        first.position_at_start(self.builder.function.blocks[0])
        return first.alloca(kind, count)

    def variable(self, start: Number) -> Variable:
        variable = Variable(self, self.slot(I64))
        variable.set(start)
        return variable

    def table(self, contents: int | Sequence[Number]) -> Int:
        """The address of some integers on the stack: these, or so many."""
        values = [] if isinstance(contents, int) else contents
        size = contents if isinstance(contents, int) else len(contents)
        table = Int(self, self.builder.ptrtoint(self.slot(I64, size), I64))
        for index, value in enumerate(values):
            table[index] = value
        return table

    def static(self, contents: bytes) -> Int:
        """The address of bytes that live as long as the code."""
        kind = ir.ArrayType(ir.IntType(8), len(contents))
        variable = ir.GlobalVariable(self.module, kind, self.module.get_unique_name("static"))
        variable.linkage = "internal"
        variable.initializer = kind(bytearray(contents))
        return Int(self, self.builder.ptrtoint(variable, I64))

    def declared(self, name: str, result: ir.Type, arguments: Sequence[ir.Type]) -> ir.Function:
        if name not in self.module.globals:
            ir.Function(self.module, ir.FunctionType(result, arguments), name)
        return self.module.globals[name]

    def address_of(self, name: str, arity: int) -> Int:
        return Int(self, self.builder.ptrtoint(self.declared(name, I64, [I64] * arity), I64))

    def call(self, function: str | Int, *arguments: Number) -> Int:
        """Calls a function of integers, ours or C's, by its name or its address."""
        if isinstance(function, str):
            callee = self.declared(function, I64, [I64] * len(arguments))
        else:
            callee = self.pointer(function, ir.FunctionType(I64, [I64] * len(arguments)))
        return Int(self, self.builder.call(callee, [self.value(argument) for argument in arguments]))

    def intrinsic(self, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
        return self.builder.call(self.declared(name, result, [a.type for a in arguments]), arguments)

    def give_back(self, result: Number = 0) -> None:
        self.builder.ret(self.value(result))
        self.builder.position_at_end(self.block())

    def block(self) -> ir.Block:
        return self.builder.append_basic_block()

    def jump(self, block: ir.Block) -> None:
        """Goes to `block`, and goes on writing there."""
        self.builder.branch(block)
        self.builder.position_at_end(block)

    def holds(self, condition: Number) -> ir.Value:
        return self.builder.icmp_signed("!=", self.value(condition), I64(0))

    def when(self, condition: Number) -> Any:
        return self.builder.if_then(self.holds(condition))

    def either(self, condition: Number) -> Any:
        """`with code.either(x) as (then, otherwise)`, and then `with` each of the two."""
        return self.builder.if_else(self.holds(condition))

    @contextlib.contextmanager
    def as_long_as(self, condition: Callable[[], Number]) -> Iterator[None]:
        test = self.block()
        body = self.block()
        after = self.block()
        self.jump(test)
        self.builder.cbranch(self.holds(condition()), body, after)
        self.builder.position_at_end(body)
        yield
        self.builder.branch(test)
        self.builder.position_at_end(after)

    def range(self, start: Number, stop: Number | None = None, step: Number = 1) -> Iterator[Int]:
        """As Python's, with a positive step."""
        index = self.variable(0 if stop is None else start)
        end = self.known(start if stop is None else stop)
        with self.as_long_as(lambda: index < end):
            yield index.now()
            index.add(step)

    def range_down(self, start: Number, stop: Number) -> Iterator[Int]:
        """`reversed(range(start, stop))`."""
        last = self.known(stop) - 1
        for passed in self.range(last + 1 - start):
            yield last - passed

    def choose(self, condition: Number, chosen: Number, other: Number) -> Int:
        return Int(self, self.builder.select(self.holds(condition), self.value(chosen), self.value(other)))

    def least(self, a: Number, b: Number) -> Int:
        return self.choose(self.known(a) < b, a, b)

    def most(self, a: Number, b: Number) -> Int:
        return self.choose(self.known(a) > b, a, b)

    def clear(self, address: Number, size: Number) -> None:
        self.call("memset", address, 0, size)


def parts(total: Any, size: Any) -> Any:
    """How many parts of `size` cover `total`."""
    return (total + size - 1) // size


def rounded_up(total: Any, size: Any) -> Any:
    return parts(total, size) * size
