"""The op that takes a recursive layer's programs up a batch of trees."""

import math
from collections.abc import Sequence

import tensorflow as tf

from recurra.layers.engine.native.compiler.expressions import Area
from recurra.layers.engine.native.compiler.program import FORWARD, Program, Stage
from recurra.layers.engine.native.machine import vectors
from recurra.layers.engine.native.machine.code import Int, Number
from recurra.layers.engine.native.machine.matmul import Rows
from recurra.layers.engine.native.machine.vectors import FLOAT
from recurra.layers.engine.native.op import Input, NativeOp
from recurra.layers.engine.native.trees.batch import BLOCK_RANKS, LEAF, Batch, Shard, weight_count
from recurra.layers.engine.native.trees.forest import PADDING


def forward_op(programs: Sequence[Program], dtype: tf.DType) -> NativeOp:
    """From the settings, inputs, links, mask and each program's weights, to what is saved and the outputs."""
    op = NativeOp([tf.int64, dtype, tf.int32, tf.bool, *[dtype] * weight_count(programs)])
    with op.written() as call:
        _Forward(call, programs, dtype).write(call.inputs[4:])
    return op


class _Forward(Batch):
    def write(self, weights: Sequence[Input]) -> None:
        code = self.code
        forest = self.forest
        all_outputs = self.settings.all_outputs
        packed = self.packed(weights, FORWARD)
        saved = self.call.output(tf.float32, [self.saved_size // FLOAT])
        shape: list[Number] = [
            code.choose(all_outputs, forest.batch, 1),
            code.choose(all_outputs, forest.size, forest.batch),
        ]
        outputs = Rows(self.call.output(self.dtype, [*shape, self.units], 2 + all_outputs), self.output_size)
        for index, shard in self.each_shard(packed, saved, outputs, [None] * len(packed)):
            for tree in self.trees(index):
                self._fill_uncomputed(tree, outputs)
            self._advance(shard, LEAF, 0, shard.kinds[LEAF].count)
            for height in code.range(1, shard.height + 1):
                for kind, start, stop in self.waves(shard, height):
                    self._advance(shard, kind, start, stop)

    def _advance(self, shard: Shard, kind: int, start: Number, stop: Int) -> None:
        code = self.code
        own = shard.kinds[kind]
        for block in code.range(start // BLOCK_RANKS * BLOCK_RANKS, stop, BLOCK_RANKS):
            first = code.most(start, block)
            count = code.least(stop, block + BLOCK_RANKS) - first
            with code.when(first.equals(block)):
                whole = code.least(BLOCK_RANKS, own.count - block)
                own.kernel.run(Stage.PROJECT, self.areas(shard, own, block), whole)
            areas = self.areas(shard, own, first)
            code.clear(areas[Area.STATE].address, count * areas[Area.STATE].stride)
            for child, parent in self.links(shard, kind, first, count):
                vectors.copy_row(code, self.units, child, parent, adding=True)
            own.kernel.run(Stage.ADVANCE, areas, count)

    def _fill_uncomputed(self, tree: Int, outputs: Rows) -> None:
        """Padding gets zeros, and a cycle NaN."""
        code = self.code
        forest = self.forest
        all_outputs = self.settings.all_outputs
        with code.when((1 - all_outputs) & forest.size.equals(0)):
            code.clear(outputs.row(tree), self.output_size)
        for node in forest.nodes(tree):
            with code.when((all_outputs | node.equals(forest.roots[tree])) > forest.is_computed(node)):
                output = outputs.row(code.choose(all_outputs, node, tree))
                code.clear(output, self.output_size)
                with code.when(forest.heights[node].differs(PADDING)):
                    for column, lanes in vectors.columns(code, self.units):
                        vectors.filled(code, math.nan, lanes).store(
                            output + column * self.storage.size, self.storage
                        )
