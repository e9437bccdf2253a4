"""One matmul, which keeps a tile of the result in registers, and the packing of its right factor.

Where the CPU multiplies bfloat16, a pair of those takes the place of each float, and the depth halves.
"""

from dataclasses import dataclass
from typing import NamedTuple

from llvmlite import ir

from recurra.layers.engine.native.machine import jit, vectors
from recurra.layers.engine.native.machine.code import Code, Int, Number, parts, rounded_up
from recurra.layers.engine.native.machine.host import host
from recurra.layers.engine.native.machine.threads import in_parallel
from recurra.layers.engine.native.machine.vectors import F32, FLOAT, I32, Storage, Vector

TILE_ROWS = 6
MOST_DEPTH = 512  # so much of a panel stays in the second cache while every row passes
LEAST_SHARED_WORK = 2**17  # multiplications that are worth a second thread


class Left(NamedTuple):
    """A left factor. Strides are in bytes."""

    address: Number
    row_stride: Number
    depth_stride: Number = FLOAT


class Right(NamedTuple):
    """A right factor, as panels of adjacent columns. It is read in whole vectors."""

    address: Number
    panel_stride: Number
    depth_stride: Number


class Rows(NamedTuple):
    address: Number
    stride: Number

    def row(self, index: Number) -> Number:
        return self.address + index * self.stride

    def as_right(self) -> Right:
        return Right(self.address, panel_width() * FLOAT, self.stride)


def tile_vectors() -> int:
    """As many as leave registers for a row of the right factor and a value of the left."""
    return (host().registers - 1) // (TILE_ROWS + 1)


def panel_width() -> int:
    return tile_vectors() * host().lanes


@dataclass(frozen=True)
class Matmul:
    """The routines for weights of one storage."""

    storage: Storage

    @property
    def pairs(self) -> bool:
        return self.storage is Storage.bfloat16 and host().multiplies_bfloat16

    def words(self, depth: Number) -> Number:
        return parts(depth, 2) if self.pairs else depth

    def packed_size(self, depth: Number, width: int) -> Number:
        return self.words(rounded_up(depth, host().lanes)) * rounded_up(width, panel_width()) * FLOAT

    def packed(self, address: Number, depth: Number) -> Right:
        return Right(address, self.packed_size(depth, 1), panel_width() * FLOAT)

    def pack(
        self,
        code: Code,
        source: Rows,
        depth: Number,
        width: Number,
        target: Right,
        storage: Storage = Storage.float32,
        transposed: bool = False,
    ) -> None:
        """Fills `target` [depth, width] from `source`, or from its transpose, with zeros up to whole vectors."""
        code.call(self._name("pack", storage.name, transposed), *source, depth, width, *target)

    def multiply(
        self,
        code: Code,
        shape: tuple[Number, Number, Number],
        left: Left,
        right: Right,
        result: Rows,
        adding: Number = False,
        threads: Number = 1,
    ) -> None:
        """`shape` is rows, depth and width. The result is written in whole vectors."""
        rows, depth, width = shape
        arguments = (rows, self.words(depth), width, *left, *right, *result, adding, threads)
        code.call(self._name("multiply"), *arguments)

    def load_library(self) -> None:
        jit.load_library(self._name("matmul"), self._write)

    def _write(self, code: Code) -> None:
        self._write_tiles(code)
        self._write_panels(code)
        self._write_multiply(code)
        self._write_pack(code, self.storage, transposed=False)
        self._write_pack(code, self.storage, transposed=True)
        if self.pairs:
            self._write_pack(code, Storage.float32, transposed=False)

    def _name(self, *words: object) -> str:
        return "_".join(map(str, ("recurra", self.storage.name, *words)))

    def _write_multiply(self, code: Code) -> None:
        """Shares the panels among threads, which changes no sum."""
        with code.function(self._name("multiply"), 13) as (rows, depth, width, *factors, adding, threads):
            left = Left(*factors[:3])
            right = Right(*factors[3:6])
            result = Rows(*factors[6:])
            with code.when(threads.equals(1)):
                code.give_back(code.call("panels", rows, depth, width, *factors, adding))
            panels = parts(width, panel_width())
            worth = code.most(rows * depth * width // LEAST_SHARED_WORK, 1)
            tasks = code.least(code.least(threads, panels), worth)
            for task in in_parallel(code, tasks):
                first = panels * task // tasks
                start = first * panel_width()
                stop = code.least(panels * (task + 1) // tasks * panel_width(), width)
                own_right = right._replace(address=right.address + first * right.panel_stride)
                own_result = result._replace(address=result.address + start * FLOAT)
                code.call("panels", rows, depth, stop - start, *left, *own_right, *own_result, adding)

    def _write_panels(self, code: Code) -> None:
        with code.function("panels", 12, exported=False) as (rows, depth, width, *factors, adding):
            left = Left(*factors[:3])
            right = Right(*factors[3:6])
            result = Rows(*factors[6:])
            # Even parts, because a sliver costs nearly as much as a whole one.
            part_depth = parts(depth, code.most(parts(depth, MOST_DEPTH), 1))
            for level in code.range(0, depth, part_depth):
                levels = code.least(part_depth, depth - level)
                for panel in code.range(parts(width, panel_width())):
                    column = panel * panel_width()
                    count = code.least(parts(width - column, host().lanes), tile_vectors())
                    row = code.variable(0)
                    with code.as_long_as(lambda: row < rows):  # noqa: B023 - it is called at once
                        rest = rows - row
                        height = code.choose(rest < 2 * TILE_ROWS, parts(rest, 2), TILE_ROWS)
                        height = code.choose(rest <= TILE_ROWS, rest, height)
                        code.call(
                            "tile",
                            height * tile_vectors() + count,
                            levels,
                            left.address + row * left.row_stride + level * left.depth_stride,
                            *left[1:],
                            right.address + panel * right.panel_stride + level * right.depth_stride,
                            right.depth_stride,
                            result.row(row) + column * FLOAT,
                            result.stride,
                            adding | level,
                        )
                        row.add(height)

    def _write_tiles(self, code: Code) -> None:
        with code.function("tile", 10, exported=False) as (kind, depth, *factors, adding):
            left = Left(*factors[:3])
            right = Rows(*factors[3:5])
            result = Rows(*factors[5:])
            for height in range(TILE_ROWS, 0, -1):
                for count in range(tile_vectors(), 0, -1):
                    with code.when(kind.equals(height * tile_vectors() + count)):
                        self._write_tile(code, (height, count), depth, left, right, result, adding)
                        code.give_back()

    def _write_tile(
        self,
        code: Code,
        shape: tuple[int, int],
        depth: Int,
        left: Left,
        right: Rows,
        result: Rows,
        adding: Int,
    ) -> None:
        height, count = shape
        lanes = host().lanes
        builder = code.builder
        zeros = vectors.filled(code, 0, lanes)
        offsets = [vector * lanes * FLOAT for vector in range(count)]
        places = [result.row(row) + offset for row in range(height) for offset in offsets]
        sums = [code.slot(zeros.raw.type) for _ in places]
        for total, place in zip(sums, places, strict=True):
            builder.store(zeros.raw, total)
            _prefetch(code, place)
        left_rows = [left.address + row * left.row_stride for row in range(height)]
        for level in code.range(depth):
            right_row = right.row(level)
            along = level * left.depth_stride
            weights = [vectors.load(code, right_row + offset, lanes) for offset in offsets]
            for row, address in enumerate(left_rows):
                value = vectors.load(code, address + along, 1).repeated(lanes)
                for total, weight in zip(sums[row * count :], weights, strict=False):
                    builder.store(
                        self._add_product(Vector(code, builder.load(total)), value, weight).raw, total
                    )
        with code.when(adding):
            for total, place in zip(sums, places, strict=True):
                builder.store(
                    (Vector(code, builder.load(total)) + vectors.load(code, place, lanes)).raw, total
                )
        for total, place in zip(sums, places, strict=True):
            Vector(code, builder.load(total)).store(place)

    def _add_product(self, total: Vector, a: Vector, b: Vector) -> Vector:
        if not self.pairs:
            return a.intrinsic("fmuladd", b, total)
        # LLVM has no portable name for this instruction.
        code = total.code
        halves = [code.builder.bitcast(x.raw, ir.VectorType(_BFloat(), 2 * x.lanes)) for x in (a, b)]
        return Vector(
            code, code.intrinsic("llvm.x86.avx512bf16.dpbf16ps.512", total.raw.type, total.raw, *halves)
        )

    def _write_pack(self, code: Code, storage: Storage, transposed: bool) -> None:
        lanes = host().lanes
        with code.function(self._name("pack", storage.name, transposed), 7) as arguments:
            source = Rows(*arguments[:2])
            (depth, width) = arguments[2:4]
            target = Right(*arguments[4:])
            source_rows, source_columns = (width, depth) if transposed else (depth, width)
            for top in code.range(0, source_rows, lanes):
                for side in code.range(0, source_columns, lanes):
                    level, column = (side, top) if transposed else (top, side)
                    corner = Rows(source.row(top) + side * storage.size, source.stride)
                    square = _load_square(code, corner, source_rows - top, source_columns - side, storage)
                    if transposed:
                        square = _transposed(square)
                    if self.pairs:
                        square = list(map(vectors.paired, square[::2], square[1::2], strict=False))
                    panel = target.address + column // panel_width() * target.panel_stride
                    place = Rows(panel + column % panel_width() * FLOAT, target.depth_stride)
                    first = place.row(self.words(level))
                    for index, vector in enumerate(square):
                        vector.store(first + index * place.stride)


def _load_square(code: Code, corner: Rows, rows: Int, width: Int, storage: Storage) -> list[Vector]:
    """As many vectors as lanes, with zeros past `rows` and `width`."""
    lanes = host().lanes
    slots = [code.slot(ir.VectorType(F32, lanes)) for _ in range(lanes)]
    with code.either((rows >= lanes) & (width >= lanes)) as (whole, part):
        with whole:
            for row, slot in enumerate(slots):
                code.builder.store(vectors.load(code, corner.row(row), lanes, storage).raw, slot)
        with part:
            for row, slot in enumerate(slots):
                only = code.least(width, lanes) * (rows > row)
                code.builder.store(vectors.load(code, corner.row(row), lanes, storage, only).raw, slot)
    return [Vector(code, code.builder.load(slot)) for slot in slots]


def _transposed(square: list[Vector]) -> list[Vector]:
    """Each round interleaves the upper rows with the lower, as a perfect shuffle does."""
    lanes = len(square)
    half = lanes // 2
    orders = [[start + i // 2 + i % 2 * lanes for i in range(lanes)] for start in (0, half)]
    for _ in range(half.bit_length()):
        square = [square[row].shuffled(order, square[row + half]) for row in range(half) for order in orders]
    return square


def _prefetch(code: Code, address: Number) -> None:
    reading = I32(0)
    to_first_cache = I32(3)
    data = I32(1)
    code.intrinsic(
        "llvm.prefetch.p0", ir.VoidType(), code.pointer(address, F32), reading, to_first_cache, data
    )


class _BFloat(ir.Type):
    def _to_string(self) -> str:
        return "bfloat"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _BFloat)

    def __hash__(self) -> int:
        return hash(_BFloat)
