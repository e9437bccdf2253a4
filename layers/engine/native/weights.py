"""A call's weights, packed for the matmul, and their gradients, which each shard sums for itself."""

from collections.abc import Sequence

import tensorflow as tf

from recurra.layers.engine.native.compiler.expressions import Area, Buffer, Matrix, Product
from recurra.layers.engine.native.compiler.program import Program, Stage, uneven
from recurra.layers.engine.native.machine import vectors
from recurra.layers.engine.native.machine.code import Code, Int, Number, parts
from recurra.layers.engine.native.machine.matmul import Matmul, Right, Rows, panel_width
from recurra.layers.engine.native.machine.memory import Layout
from recurra.layers.engine.native.machine.threads import in_parallel
from recurra.layers.engine.native.machine.vectors import FLOAT
from recurra.layers.engine.native.op import Call, Input


class PackedWeights:
    """The weights as `stages` read them.

    Attributes:
        vectors: The address of `Area.WEIGHTS`.
        matrices: By the matrix, and whether it is transposed.
    """

    def __init__(
        self, call: Call, program: Program, stages: Sequence[Stage], tensors: Sequence[Input], matmul: Matmul
    ) -> None:
        self._code = call.code
        self._matmul = matmul
        self._sources = dict(zip(program.step.weights, tensors, strict=True))
        for weight, tensor in self._sources.items():
            call.require_size(tensor, _rows(weight) * weight.width * matmul.storage.size, "weights")
        products = [statement for statement in program.statements(*stages) if isinstance(statement, Product)]
        shapes = {(p.matrix, p.transposed): (p.values[0].width, p.buffer.width) for p in products}
        layout = Layout()
        layout.add(program.strides[Area.WEIGHTS] * FLOAT)
        offsets = {use: layout.add(matmul.packed_size(*shape)) for use, shape in shapes.items()}
        self.vectors = call.scratch(layout)
        self.matrices = {use: matmul.packed(self.vectors + offsets[use], shapes[use][0]) for use in shapes}

    def pack(self, task: Int, tasks: Int) -> None:
        """Does one task's share."""
        code = self._code
        storage = self._matmul.storage
        with code.when(task.equals(0)):
            for weight, tensor in self._sources.items():
                if isinstance(weight, Buffer):
                    vectors.copy_row(
                        code, weight.width, tensor.address, self.vectors + weight.offset * FLOAT, storage
                    )
        for (matrix, transposed), target in self.matrices.items():
            depth, width = (matrix.width, matrix.depth) if transposed else (matrix.depth, matrix.width)
            first, last = _share(parts(width, panel_width()), task, tasks)
            start = first * panel_width()
            source = Rows(self._sources[matrix].address, matrix.width * storage.size)
            corner = source.row(start) if transposed else source.address + start * storage.size
            own_width = code.least(last * panel_width(), width) - start
            own_target = Right(target.address + first * target.panel_stride, *target[1:])
            self._matmul.pack(
                code, Rows(corner, source.stride), depth, own_width, own_target, storage, transposed
            )


class Totals:
    """The gradients of the weights. Shards are added in a fixed order, so that runs repeat bit for bit."""

    def __init__(self, call: Call, program: Program, shards: Int, dtype: tf.DType) -> None:
        self._code = call.code
        self._shards = shards
        self._storage = vectors.Storage[dtype.name]
        layout = Layout()
        layout.add(program.strides[Area.TOTALS] * FLOAT)
        self._places: dict[Matrix | Buffer, Rows] = {}
        for weight in program.step.weights:
            stride = uneven(weight.width) * FLOAT
            if weight in program.step.totals:
                self._places[weight] = Rows(program.step.totals[weight].offset * FLOAT, stride)
            else:
                self._places[weight] = Rows(layout.add(_rows(weight) * stride), stride)
        self._size = layout.size
        self._address = call.scratch(layout.repeated(shards))
        shapes = dict(zip(program.step.weights, program.step.argument_shapes, strict=True))
        self._results = {weight: call.output(dtype, shape) for weight, shape in shapes.items()}

    def vectors(self, shard: Number) -> Int:
        """The address of a shard's `Area.TOTALS`."""
        return self._address + shard * self._size

    def rows(self, shard: Number, weight: Matrix | Buffer) -> Rows:
        offset, stride = self._places[weight]
        return Rows(self.vectors(shard) + offset, stride)

    def clear(self, shard: Int) -> None:
        self._code.clear(self.vectors(shard), self._size)

    def add_up(self, task: Int) -> None:
        """Does one shard's share of writing the outputs."""
        code = self._code
        storage = self._storage
        for weight, result in self._results.items():
            for row in code.range(*_share(_rows(weight), task, self._shards)):
                total = self.rows(0, weight).row(row)
                for shard in code.range(1, self._shards):
                    vectors.copy_row(
                        code, weight.width, self.rows(shard, weight).row(row), total, adding=True
                    )
                target = result + row * (weight.width * storage.size)
                vectors.copy_row(code, weight.width, total, target, target_storage=storage)


def pack_all(code: Code, weights: Sequence[PackedWeights], tasks: Int) -> None:
    for task in in_parallel(code, tasks):
        for own in weights:
            own.pack(task, tasks)


def _rows(weight: Matrix | Buffer) -> int:
    return weight.depth if isinstance(weight, Matrix) else 1


def _share(count: int, task: Int, tasks: Int) -> tuple[Int, Int]:
    return count * task // tasks, count * (task + 1) // tasks
