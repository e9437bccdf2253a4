"""The op that takes a recursive layer's derivatives down a batch of trees."""

from collections.abc import Sequence

import tensorflow as tf

from recurra.layers.engine.native.compiler.expressions import Area
from recurra.layers.engine.native.compiler.program import BACKWARD, Program, Stage
from recurra.layers.engine.native.machine import vectors
from recurra.layers.engine.native.machine.code import Int, Number
from recurra.layers.engine.native.machine.matmul import Rows
from recurra.layers.engine.native.machine.threads import in_parallel
from recurra.layers.engine.native.op import Input, NativeOp
from recurra.layers.engine.native.trees.batch import BLOCK_RANKS, LEAF, Batch, Shard, weight_count
from recurra.layers.engine.native.weights import Totals


def backward_op(programs: Sequence[Program], dtype: tf.DType) -> NativeOp:
    """Takes what was saved and the outputs' gradient before the weights. Gives the inputs' and weights' gradients."""
    op = NativeOp([tf.int64, dtype, tf.int32, tf.bool, tf.float32, *[dtype] * (1 + weight_count(programs))])
    with op.written() as call:
        _Backward(call, programs, dtype).write(call.inputs[4], call.inputs[5], call.inputs[6:])
    return op


class _Backward(Batch):
    def write(self, saved: Input, d_outputs: Input, weights: Sequence[Input]) -> None:
        call = self.call
        code = self.code
        forest = self.forest
        call.require_size(saved, self.saved_size, "saved values")
        count = forest.batch * code.choose(self.settings.all_outputs, forest.size, 1)
        call.require_size(d_outputs, count * self.output_size, "the outputs' gradient")
        packed = self.packed(weights, BACKWARD)
        shape: list[Number] = [forest.batch, forest.size, self.programs[LEAF].width(Area.INPUT)]
        d_inputs = Rows(call.output(self.dtype, shape), self.inputs.stride)
        totals = [Totals(call, program, self.shards.count, self.dtype) for program in self.programs]
        for index, shard in self.each_shard(
            packed, saved.address, Rows(d_outputs.address, self.output_size), totals
        ):
            for own in totals:
                own.clear(index)
            for tree in self.trees(index):
                code.clear(d_inputs.row(tree * forest.size), forest.size * d_inputs.stride)
            code.clear(shard.work.table, sum(kind.count for kind in shard.kinds) * self.state_size)
            code.clear(shard.work.nowhere, self.output_size)
            for height in code.range_down(1, shard.height + 1):
                for kind, start, stop in self.waves(shard, height)[::-1]:
                    self._retreat(shard, kind, start, stop, d_inputs)
            self._retreat(shard, LEAF, 0, shard.kinds[LEAF].count, d_inputs)
        for task in in_parallel(code, self.shards.count):
            for own in totals:
                own.add_up(task)

    def _retreat(self, shard: Shard, kind: int, start: Number, stop: Int, d_inputs: Rows) -> None:
        code = self.code
        own = shard.kinds[kind]
        top = code.variable(stop)
        with code.as_long_as(lambda: top > start):
            block = (top - 1) // BLOCK_RANKS * BLOCK_RANKS
            first = code.most(start, block)
            own.kernel.run(Stage.RETREAT, self.areas(shard, own, first, d_inputs), top - first)
            for child, parent in self.links(shard, kind, first, top - first):
                vectors.copy_row(code, self.units, parent, child, adding=True)
            with code.when(first.equals(block)):
                whole = code.least(BLOCK_RANKS, own.count - block)
                own.kernel.run(Stage.SETTLE, self.areas(shard, own, block, d_inputs), whole)
            top.set(first)
