"""Vectors of floats: loads, stores, arithmetic, and exp, tanh and the sigmoid, good to about 2e-7."""

import math
from collections.abc import Callable, Iterator
from enum import Enum
from typing import Any

import numpy as np
from llvmlite import ir

from recurra.layers.engine.native.machine.code import Code, Number
from recurra.layers.engine.native.machine.host import host

F32 = ir.FloatType()
I16 = ir.IntType(16)
I32 = ir.IntType(32)
FLOAT = 4  # bytes

MANTISSA_BITS = 23
EXPONENT_BIAS = 127
ROUNDER = 1.5 * 2**MANTISSA_BITS  # adding it leaves the nearest integer in a float's last bits
LOG_2_HIGH = 355 / 512  # log 2 in so few bits that its multiples are exact
TAYLOR_DEGREE = 7
EXP_RANGE = (-87.0, 88.3)  # where the nearest power of two is a normal float
TANH_IS_ONE_FROM = 10.0


class Storage(Enum):
    """How floats lie in memory. Arithmetic is always in float32."""

    float32 = 4
    bfloat16 = 2

    @property
    def size(self) -> int:
        return self.value


def _arithmetic(name: str, swapped: bool = False) -> Callable[[Vector, Vector | float], Vector]:
    def method(self: Vector, other: Vector | float) -> Vector:
        operands = [self.raw, self.like(other).raw]
        emit = getattr(self.code.builder, name)
        return Vector(self.code, emit(*(operands[::-1] if swapped else operands), flags=["contract"]))

    return method


class Vector:
    def __init__(self, code: Code, raw: ir.Value) -> None:
        self.code = code
        self.raw = raw
        self.lanes: int = raw.type.count

    __add__ = __radd__ = _arithmetic("fadd")
    __mul__ = __rmul__ = _arithmetic("fmul")
    __sub__ = _arithmetic("fsub")
    __truediv__ = _arithmetic("fdiv")
    __rtruediv__ = _arithmetic("fdiv", swapped=True)

    def __neg__(self) -> Vector:
        return Vector(self.code, self.code.builder.fneg(self.raw))

    def like(self, other: Vector | float) -> Vector:
        return other if isinstance(other, Vector) else filled(self.code, other, self.lanes)

    def intrinsic(self, name: str, *others: Vector) -> Vector:
        arguments = [vector.raw for vector in (self, *others)]
        return Vector(
            self.code, self.code.intrinsic(f"llvm.{name}.v{self.lanes}f32", self.raw.type, *arguments)
        )

    def compare(self, symbol: str, other: Vector | float) -> ir.Value:
        """Only "!=" holds for NaN."""
        builder = self.code.builder
        compare = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
        return compare(symbol, self.raw, self.like(other).raw)

    def replaced(self, condition: ir.Value, other: Vector | float) -> Vector:
        return Vector(self.code, self.code.builder.select(condition, self.like(other).raw, self.raw))

    def at_most(self, limit: Vector | float) -> Vector:
        """NaN here stays."""
        return self.replaced(self.compare(">", limit), limit)

    def at_least(self, limit: Vector | float) -> Vector:
        return self.replaced(self.compare("<", limit), limit)

    def bits(self) -> ir.Value:
        return self.code.builder.bitcast(self.raw, ir.VectorType(I32, self.lanes))

    def shuffled(self, order: list[int], other: Vector | None = None) -> Vector:
        """Picks lanes, where those of `other` are counted after these."""
        indices = ir.VectorType(I32, len(order))(order)
        return Vector(self.code, self.code.builder.shuffle_vector(self.raw, (other or self).raw, indices))

    def repeated(self, lanes: int) -> Vector:
        return self.shuffled([0] * lanes)

    def store(self, address: Number, storage: Storage = Storage.float32) -> None:
        builder = self.code.builder
        value = self.raw
        if storage is Storage.bfloat16:
            high = builder.lshr(bfloat16_bits(self), _integers(16, self.lanes))
            value = builder.trunc(high, ir.VectorType(I16, self.lanes))
        builder.store(value, self.code.pointer(address, value.type), align=storage.size)


def filled(code: Code, value: float, lanes: int) -> Vector:
    return Vector(code, ir.VectorType(F32, lanes)([float(np.float32(value))] * lanes))


def from_bits(code: Code, bits: ir.Value) -> Vector:
    return Vector(code, code.builder.bitcast(bits, ir.VectorType(F32, bits.type.count)))


def load(
    code: Code, address: Number, lanes: int, storage: Storage = Storage.float32, only: Number | None = None
) -> Vector:
    """With `only`, just so many lanes are read, and the others are zero."""
    builder = code.builder
    kind = ir.VectorType(F32 if storage is Storage.float32 else I16, lanes)
    pointer = code.pointer(address, kind)
    if only is None:
        value = builder.load(pointer, align=storage.size)
    else:
        count = from_bits(code, builder.bitcast(code.value(only), ir.VectorType(I32, 2))).repeated(lanes)
        wanted = builder.icmp_signed("<", ir.VectorType(I32, lanes)(list(range(lanes))), count.bits())
        name = f"llvm.masked.load.v{lanes}{kind.element.intrinsic_name}.p0"
        value = code.intrinsic(name, kind, pointer, I32(storage.size), wanted, kind(None))
    if storage is Storage.float32:
        return Vector(code, value)
    return from_bits(code, builder.shl(builder.zext(value, ir.VectorType(I32, lanes)), _integers(16, lanes)))


def columns(code: Code, width: int) -> Iterator[tuple[Number, int]]:
    """Each vector of a row: its first column and its lanes. The body is emitted again for a last, short one."""
    lanes = host().lanes
    whole = width - width % lanes
    if whole:
        for column in code.range(0, whole, lanes):
            yield column, lanes
    if whole < width:
        yield whole, width - whole


def copy_row(
    code: Code,
    width: int,
    source: Number,
    target: Number,
    source_storage: Storage = Storage.float32,
    target_storage: Storage = Storage.float32,
    adding: bool = False,
) -> None:
    for column, lanes in columns(code, width):
        place = target + column * target_storage.size
        value = load(code, source + column * source_storage.size, lanes, source_storage)
        if adding:
            value += load(code, place, lanes, target_storage)
        value.store(place, target_storage)


def bfloat16_bits(x: Vector) -> ir.Value:
    """The nearest bfloat16, in the high half of each lane. The low half is left over."""
    builder = x.code.builder
    is_odd = builder.and_(builder.lshr(x.bits(), _integers(16, x.lanes)), _integers(1, x.lanes))
    nearest = builder.add(builder.add(x.bits(), _integers(0x7FFF, x.lanes)), is_odd)
    return builder.select(x.compare("!=", x), x.like(math.nan).bits(), nearest)


def paired(low: Vector, high: Vector) -> Vector:
    """Two vectors as bfloat16, side by side in each lane."""
    builder = low.code.builder
    low_half = builder.lshr(bfloat16_bits(low), _integers(16, low.lanes))
    high_half = builder.and_(bfloat16_bits(high), _integers(-0x10000, low.lanes))
    return from_bits(low.code, builder.or_(low_half, high_half))


def by_lane(name: str, *arguments: Vector) -> Vector:
    """A function of C's maths library."""
    code = arguments[0].code
    result = arguments[0].raw
    for lane in map(I32, range(arguments[0].lanes)):
        value = code.intrinsic(name, F32, *(code.builder.extract_element(a.raw, lane) for a in arguments))
        result = code.builder.insert_element(result, value, lane)
    return Vector(code, result)


def exp(x: Vector) -> Vector:
    """The square of exp(x / 2), which overflows and underflows where exp(x) does."""
    power, excess = _exp_parts(_clipped(x * 0.5, *EXP_RANGE))
    return power * (excess * (excess + 2.0) + 1.0) * power


def sigmoid(x: Vector) -> Vector:
    power, excess = _exp_parts(_clipped(-x, *EXP_RANGE))
    return 1.0 / (power * excess + (power + 1.0))


def tanh(x: Vector) -> Vector:
    """By way of exp(2x) - 1, which keeps its precision near zero."""
    x = _clipped(x, -TANH_IS_ONE_FROM, TANH_IS_ONE_FROM)
    power, excess = _exp_parts(x + x)
    growth = power * excess + (power - 1.0)
    return growth / (growth + 2.0)


def _exp_parts(x: Vector) -> tuple[Vector, Vector]:
    """exp(x) as power * (1 + excess), where `power` is a power of two and `excess` is small."""
    builder = x.code.builder
    rounder = ROUNDER + EXPONENT_BIAS
    shifted = x * (1 / math.log(2)) + rounder
    exponent = shifted - rounder
    rest = x - exponent * LOG_2_HIGH - exponent * (math.log(2) - LOG_2_HIGH)
    series: Any = 1 / math.factorial(TAYLOR_DEGREE)
    for degree in range(TAYLOR_DEGREE - 1, 0, -1):
        series = rest * series + 1 / math.factorial(degree)
    power = from_bits(x.code, builder.shl(shifted.bits(), _integers(MANTISSA_BITS, x.lanes)))
    return power, rest * series


def _clipped(x: Vector, lowest: float, highest: float) -> Vector:
    return x.at_least(lowest).at_most(highest)


def _integers(value: int, lanes: int) -> ir.Constant:
    return ir.VectorType(I32, lanes)([value] * lanes)
