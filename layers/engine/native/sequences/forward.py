"""The op that takes a program forwards over a batch of sequences."""

from collections.abc import Sequence

import tensorflow as tf

from recurra.layers.engine.native.compiler.expressions import Area
from recurra.layers.engine.native.compiler.program import FORWARD, Program, Stage
from recurra.layers.engine.native.machine.code import Int
from recurra.layers.engine.native.machine.matmul import Rows
from recurra.layers.engine.native.machine.memory import LINE
from recurra.layers.engine.native.machine.vectors import FLOAT
from recurra.layers.engine.native.op import Input, NativeOp
from recurra.layers.engine.native.sequences.batch import BLOCK_SLOTS, Batch, Group
from recurra.layers.engine.native.weights import PackedWeights


def forward_op(program: Program, dtype: tf.DType) -> NativeOp:
    """From the settings, inputs, mask, initial state and weights, to what is saved, the outputs and last state."""
    states = len(program.step.buffers[Area.STATE])
    op = NativeOp([tf.int64, dtype, tf.bool, *[dtype] * (states + len(program.step.weights))])
    with op.written() as call:
        _Forward(call, program, dtype).write(call.inputs[3 : 3 + states], call.inputs[3 + states :])
    return op


class _Forward(Batch):
    def write(self, initial_state: Sequence[Input], weights: Sequence[Input]) -> None:
        code = self.code
        settings = self.settings
        initial = self.state_inputs(initial_state, settings.has_initial_state)
        packed = PackedWeights(self.call, self.program, FORWARD, weights, self.matmul)
        # A matmul may read a whole vector at the end of the last row.
        saved = self.call.output(tf.float32, [(self.shards.tokens * self.saved_size + LINE) // FLOAT])
        self.outputs = Rows(
            self.sequence_output(self.program.width(Area.OUTPUT), settings.all_outputs), self.output_size
        )
        last = self.state_outputs(settings.return_state)
        for group in self.groups(packed, saved, 0, None):
            for index in code.range(group.size):
                self._place_row(group, index)
                self.read_state(
                    initial, settings.has_initial_state, group.rows[index], self.carried(group, 0).row(index)
                )
            self._run(group)
            for index in code.range(group.size):
                row = group.rows[index]
                self._fill_masked(row)
                self.write_state(
                    last, settings.return_state, row, self.carried(group, self.lengths[row]).row(index)
                )

    def _place_row(self, group: Group, index: Int) -> None:
        code = self.code
        work = group.work
        row = group.rows[index]
        wave = code.variable(0)
        for place, is_live in self.places_of(row, self.settings.reverse):
            with code.when(is_live):
                slot = work.starts[wave] + index
                work.places[slot] = place
                work.targets[slot] = self.outputs.row(code.choose(self.settings.all_outputs, place, row))
                wave.add(1)

    def _run(self, group: Group) -> None:
        code = self.code
        starts = group.work.starts
        done = code.variable(0)
        with code.as_long_as(lambda: done < group.waves):
            first = done.now()
            start = starts[first]
            with code.as_long_as(lambda: (done < group.waves) & (starts[done] - start < BLOCK_SLOTS)):
                done.add(1)
            group.kernel.run(Stage.PROJECT, self.areas(group, start, start), starts[done] - start)
            for wave in code.range(first, done):
                state = {Area.STATE: self.carried(group, wave), Area.NEXT: self.carried(group, wave + 1)}
                areas = {**self.areas(group, starts[wave], start), **state}
                group.kernel.run(Stage.ADVANCE, areas, starts[wave + 1] - starts[wave])

    def _fill_masked(self, row: Int) -> None:
        code = self.code
        settings = self.settings
        with code.when((1 - settings.all_outputs) & self.lengths[row].equals(0)):
            code.clear(self.outputs.row(row), self.output_size)
        with code.when(settings.all_outputs & self.is_padded):
            latest = code.variable(0)
            for place, is_live in self.places_of(row, settings.reverse):
                output = self.outputs.row(place)
                with code.either(is_live) as (live, masked):
                    with live:
                        latest.set(output * settings.repeats)
                    with masked, code.either(latest) as (repeating, zero):
                        with repeating:
                            code.call("memcpy", output, latest, self.output_size)
                        with zero:
                            code.clear(output, self.output_size)
