"""The op that takes a program's derivative back over a batch of sequences."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from recurra.layers.engine.native.compiler.expressions import Area
from recurra.layers.engine.native.compiler.program import BACKWARD, Program, Stage
from recurra.layers.engine.native.machine import vectors
from recurra.layers.engine.native.machine.code import Int
from recurra.layers.engine.native.machine.matmul import Rows
from recurra.layers.engine.native.machine.memory import LINE
from recurra.layers.engine.native.machine.threads import in_parallel
from recurra.layers.engine.native.machine.vectors import FLOAT
from recurra.layers.engine.native.op import Input, NativeOp
from recurra.layers.engine.native.sequences.batch import BLOCK_SLOTS, Batch, Group
from recurra.layers.engine.native.weights import PackedWeights, Totals


def backward_op(program: Program, dtype: tf.DType) -> NativeOp:
    """From the settings, inputs, mask, what was saved, the results' gradients and the weights.

    To the gradients of the inputs, initial state and weights.
    """
    states = len(program.step.buffers[Area.STATE])
    op = NativeOp([tf.int64, dtype, tf.bool, tf.float32, *[dtype] * (1 + states + len(program.step.weights))])
    with op.written() as call:
        saved, d_outputs, *rest = call.inputs[3:]
        _Backward(call, program, dtype).write(saved, d_outputs, rest[:states], rest[states:])
    return op


class _Backward(Batch):
    def write(
        self, saved: Input, d_outputs: Input, d_last_state: Sequence[Input], weights: Sequence[Input]
    ) -> None:
        call = self.call
        code = self.code
        settings = self.settings
        call.require_size(saved, self.shards.tokens * self.saved_size + LINE, "saved values")
        output_count = code.choose(settings.all_outputs, self.places, self.batch)
        call.require_size(d_outputs, output_count * self.output_size, "the outputs' gradient")
        self.d_outputs = Rows(d_outputs.address, self.output_size)
        d_last = self.state_inputs(d_last_state, settings.return_state)
        packed = PackedWeights(call, self.program, BACKWARD, weights, self.matmul)
        self.d_inputs = Rows(self.sequence_output(self.program.width(Area.INPUT), True), self.input_size)
        d_initial = self.state_outputs(settings.has_initial_state)
        totals = Totals(call, self.program, self.shards.count, self.dtype)

        # A row of zeros, and one for each output that masked steps repeat.
        output_rows = 1 + settings.repeats * (self.places - self.shards.tokens)
        for group in self.groups(packed, saved.address, output_rows, totals):
            code.clear(group.work.output_rows, self.output_size)
            sums = code.variable(group.work.output_rows + self.output_size)
            for index in code.range(group.size):
                row = group.rows[index]
                self._place_row(group, index, sums)
                self.read_state(
                    d_last, settings.return_state, row, self.carried(group, self.lengths[row]).row(index)
                )
            self._run(group)
            for index in code.range(group.size):
                first = self.carried(group, 0).row(index)
                self.write_state(d_initial, settings.has_initial_state, group.rows[index], first)
        for task in in_parallel(code, self.shards.count):
            totals.add_up(task)

    def _place_row(self, group: Group, index: Int, sums: Any) -> None:
        """Goes from the row's end. The gradients of an output's repeats are summed, in float32, on the way."""
        code = self.code
        settings = self.settings
        work = group.work
        row = group.rows[index]
        width = self.program.width(Area.OUTPUT)
        total = work.repeats
        wave = code.variable(self.lengths[row])
        is_summing = code.variable(False)
        for place, is_live in self.places_of(row, 1 - settings.reverse):
            with code.when(is_live.equals(0)):
                code.clear(self.d_inputs.row(place), self.input_size)
                with code.when(settings.repeats > is_summing):
                    code.clear(total, width * FLOAT)
                    is_summing.set(True)
            with code.when(is_summing):
                vectors.copy_row(code, width, self.d_outputs.row(place), total, self.storage, adding=True)
            with code.when(is_live):
                if_only_last = code.choose(
                    wave.equals(self.lengths[row]), self.d_outputs.row(row), work.output_rows
                )
                wave.add(-1)
                slot = work.starts[wave] + index
                work.places[slot] = place
                work.targets[slot] = code.choose(
                    settings.all_outputs, self.d_outputs.row(place), if_only_last
                )
                with code.when(is_summing):
                    vectors.copy_row(code, width, total, sums, target_storage=self.storage)
                    work.targets[slot] = sums
                    sums.add(self.output_size)
                    is_summing.set(False)

    def _run(self, group: Group) -> None:
        code = self.code
        starts = group.work.starts
        first = code.variable(group.waves)
        with code.as_long_as(lambda: first > 0):
            stop = first.now()
            with code.as_long_as(lambda: (first > 0) & (starts[stop] - starts[first] < BLOCK_SLOTS)):
                first.add(-1)
            start = starts[first]
            for wave in code.range_down(first.now(), stop):
                state = {Area.D_STATE: self.carried(group, wave), Area.D_NEXT: self.carried(group, wave + 1)}
                areas = {**self.areas(group, starts[wave], start, self.d_inputs.address), **state}
                group.kernel.run(Stage.RETREAT, areas, starts[wave + 1] - starts[wave])
            block = self.areas(group, start, start, self.d_inputs.address)
            group.kernel.run(Stage.SETTLE, block, starts[stop] - start)
