"""The ops that take a program over a batch of sequences, forwards and backwards.

A shard takes its rows a group at a time. A wave is one step of the group's rows that have not ended, and a slot is
one row's place in one wave. Slots are numbered wave after wave. Inputs and outputs stay where they are.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from recurra.layers.engine.native.compiler.expressions import Area, Buffer
from recurra.layers.engine.native.compiler.program import BACKWARD, FORWARD, Program, Stage
from recurra.layers.engine.native.kernel import Areas, Kernel, Scattered
from recurra.layers.engine.native.machine import vectors
from recurra.layers.engine.native.machine.code import WORD, Int, Number, parts
from recurra.layers.engine.native.machine.matmul import Matmul, Rows
from recurra.layers.engine.native.machine.memory import LINE, Layout
from recurra.layers.engine.native.machine.threads import in_parallel
from recurra.layers.engine.native.machine.vectors import FLOAT, Storage
from recurra.layers.engine.native.op import Call, Input, NativeOp
from recurra.layers.engine.native.shards import Shards, work_of
from recurra.layers.engine.native.weights import PackedWeights, Totals, pack_all

GROUP_ROWS = 64
BLOCK_SLOTS = 64  # enough for a matmul to run at full speed, and few enough to stay in the cache


class Settings(NamedTuple):
    """The ops' first input. One op serves every choice."""

    threads: Any
    reverse: Any
    has_mask: Any
    is_flat: Any
    all_outputs: Any
    repeats: Any  # a masked step gives the output before it, and not zeros
    has_initial_state: Any  # or the state starts at zero, and its tensors are empty
    return_state: Any  # or the last state's tensors are empty


def forward_op(program: Program, dtype: tf.DType) -> NativeOp:
    """From the settings, inputs, mask, initial state and weights, to what is saved, the outputs and last state."""
    states = len(program.step.buffers[Area.STATE])
    op = NativeOp([tf.int64, dtype, tf.bool, *[dtype] * (states + len(program.step.weights))])
    with op.written() as call:
        _Forward(call, program, dtype).write(call.inputs[3 : 3 + states], call.inputs[3 + states :])
    return op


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


class _Workspace(NamedTuple):
    """The addresses of a shard's own memory."""

    starts: Any  # each wave's first slot
    places: Any  # each slot's row among the inputs
    targets: Any  # the address of each slot's output, or of its gradient
    carried: Any  # two copies of the state, or of its gradient, which waves read and write in turn
    block: Any
    step: Any
    spare: Any
    repeats: Any  # the running sum of the gradients of an output's repeats
    output_rows: Any


class _Group(NamedTuple):
    rows: Int  # a table
    size: Int
    waves: Int
    saved: Rows
    work: _Workspace
    kernel: Kernel


class _Pass:
    """What the two directions share: the batch's sizes, its shards and groups, and where each row lies."""

    def __init__(self, call: Call, program: Program, dtype: tf.DType) -> None:
        self.call = call
        self.code = code = call.code
        self.program = program
        self.dtype = dtype
        self.storage = Storage[dtype.name]
        self.matmul = Matmul(self.storage)
        self.matmul.load_library()
        self.input_size = program.width(Area.INPUT) * self.storage.size
        self.output_size = program.width(Area.OUTPUT) * self.storage.size
        self.saved_size = program.strides[Area.SAVED] * FLOAT

        table, self.inputs, self.mask = call.inputs[:3]
        self.settings = settings = Settings(*call.integers(table, len(Settings._fields)))
        self.batch, self.steps = call.first_sizes(
            code.choose(settings.is_flat, self.mask.handle, self.inputs.handle)
        )
        mask_rows, _ = call.first_sizes(self.mask.handle)
        call.require(
            mask_rows.equals(self.batch * settings.has_mask), "Expected a mask with the inputs' batch."
        )
        call.require_size(self.mask, self.batch * self.steps * settings.has_mask, "a mask")
        self._measure_rows()
        self.shards = Shards(call, self.lengths, self.batch, self.steps, work_of(program), settings.threads)
        self.places = code.choose(settings.is_flat, self.shards.tokens, self.batch * self.steps)
        call.require_size(self.inputs, self.places * self.input_size, "inputs")
        self.is_padded = self.places > self.shards.tokens

    def _measure_rows(self) -> None:
        code = self.code
        self.lengths, self.first_places = self.call.tables(self.batch * WORD, self.batch * WORD)
        tokens = code.variable(0)
        for row in code.range(self.batch):
            self.first_places[row] = code.choose(self.settings.is_flat, tokens, row * self.steps)
            length = code.variable(self.steps * (1 - self.settings.has_mask))
            flags = self.mask.address + row * self.steps
            for step in code.range(self.steps * self.settings.has_mask):
                length.add((flags + step).byte().differs(0))
            self.lengths[row] = length
            tokens.add(length)

    def sequence_output(self, width: int, is_by_step: Number) -> Int:
        """An output with a row for each of the inputs', or else for each of the batch."""
        code = self.code
        has_steps = is_by_step * (1 - self.settings.is_flat)
        rows = code.choose(has_steps, self.steps, code.choose(is_by_step, self.places, self.batch))
        return self.call.output(
            self.dtype, [code.choose(has_steps, self.batch, 1), rows, width], 2 + has_steps
        )

    def state_outputs(self, are_wanted: Int) -> list[Int]:
        return [
            self.call.output(self.dtype, [self.batch * are_wanted, *s])
            for s in self.program.step.state_shapes
        ]

    def state_inputs(self, tensors: Sequence[Input], are_given: Int) -> list[Int]:
        for tensor, buffer in zip(tensors, self.program.step.buffers[Area.STATE], strict=True):
            self.call.require_size(
                tensor, self.batch * are_given * buffer.width * self.storage.size, "a state"
            )
        return [tensor.address for tensor in tensors]

    def groups(
        self, weights: PackedWeights, saved: Int, output_rows: Number, totals: Totals | None
    ) -> Iterator[_Group]:
        code, shards, strides = self.code, self.shards, self.program.strides
        most_rows = code.least(self.batch, GROUP_ROWS)
        most_slots = code.least(shards.most_tokens, most_rows * self.steps)
        block_slots = code.least(most_slots, BLOCK_SLOTS + most_rows)
        sizes = _Workspace(
            starts=(self.steps + 1) * WORD,
            places=most_slots * WORD,
            targets=most_slots * WORD,
            carried=2 * GROUP_ROWS * strides[Area.STATE] * FLOAT,
            block=block_slots * strides[Area.BLOCK] * FLOAT,
            step=most_rows * strides[Area.STEP] * FLOAT,
            spare=Kernel.spare_size(self.program, self.matmul, block_slots),
            repeats=self.program.width(Area.OUTPUT) * FLOAT,
            output_rows=code.least(output_rows, most_slots + 1) * self.output_size + LINE,
        )
        layout = Layout()
        offsets = list(map(layout.add, sizes))
        memory = self.call.scratch(layout.repeated(shards.count))
        pack_all(code, [weights], shards.count)

        for shard in in_parallel(code, shards.count):
            work = _Workspace(*(memory + shard * layout.size + offset for offset in offsets))
            kernel = Kernel(
                code, self.program, self.matmul, weights, shards.threads, work.spare, shard, totals
            )
            if totals:
                totals.clear(shard)
            first = shards.first_row[shard]
            count = shards.first_row[shard + 1] - first
            groups = parts(count, GROUP_ROWS)
            first_slot = code.variable(shards.first_token[shard])
            for index in code.range(groups):
                start = count * index // groups
                rows = shards.rows + (first + start) * WORD
                own_saved = Rows(saved + first_slot * self.saved_size, self.saved_size)
                own_count = count * (index + 1) // groups - start
                group = _Group(rows, own_count, self.lengths[rows[0]], own_saved, work, kernel)
                self._count_waves(group)
                yield group
                first_slot.add(work.starts[group.waves])

    def _count_waves(self, group: _Group) -> None:
        code, starts = self.code, group.work.starts
        starts[0] = 0
        running = code.variable(group.size)
        for wave in code.range(group.waves):
            with code.as_long_as(lambda: self.lengths[group.rows[running - 1]] <= wave):  # noqa: B023
                running.add(-1)
            starts[wave + 1] = starts[wave] + running

    def places_of(self, row: Int, descending: Number) -> Iterator[tuple[Int, Int]]:
        """Each of a row's places among the inputs, and whether it is unmasked."""
        code = self.code
        count = code.choose(self.settings.is_flat, self.lengths[row], self.steps)
        first = self.first_places[row]
        for index in code.range(count):
            place = first + code.choose(descending, count - 1 - index, index)
            is_live = code.variable(True)
            with code.when(self.is_padded):
                is_live.set((self.mask.address + place).byte())
            yield place, is_live

    def carried(self, group: _Group, wave: Number) -> Rows:
        """The state before a wave, or its gradient."""
        stride = self.program.strides[Area.STATE] * FLOAT
        return Rows(group.work.carried + wave % 2 * (GROUP_ROWS * stride), stride)

    def read_state(self, tensors: Sequence[Int], are_given: Int, row: Int, carried: Number) -> None:
        with self.code.either(are_given) as (given, absent):
            with given:
                for buffer, outside, inside in self._state_parts(tensors, row, carried):
                    vectors.copy_row(self.code, buffer.width, outside, inside, source_storage=self.storage)
            with absent:
                self.code.clear(carried, self.program.strides[Area.STATE] * FLOAT)

    def write_state(self, tensors: Sequence[Int], are_wanted: Int, row: Int, carried: Number) -> None:
        with self.code.when(are_wanted):
            for buffer, outside, inside in self._state_parts(tensors, row, carried):
                vectors.copy_row(self.code, buffer.width, inside, outside, target_storage=self.storage)

    def _state_parts(
        self, tensors: Sequence[Int], row: Int, carried: Number
    ) -> Iterator[tuple[Buffer, Int, Number]]:
        for buffer, address in zip(self.program.step.buffers[Area.STATE], tensors, strict=True):
            yield buffer, address + row * (buffer.width * self.storage.size), carried + buffer.offset * FLOAT

    def areas(self, group: _Group, slot: Int, block_start: Int, d_inputs: Number = 0) -> Areas:
        """The rows from `slot` on, in a block that starts at `block_start`."""
        work, strides = group.work, self.program.strides
        places = work.places + slot * WORD
        targets = Scattered(work.targets + slot * WORD, Rows(0, 1))
        block_stride = strides[Area.BLOCK] * FLOAT
        return {
            Area.INPUT: Scattered(places, Rows(self.inputs.address, self.input_size)),
            Area.D_INPUT: Scattered(places, Rows(d_inputs, self.input_size)),
            Area.OUTPUT: targets,
            Area.D_OUTPUT: targets,
            Area.SAVED: Rows(group.saved.row(slot), group.saved.stride),
            Area.BLOCK: Rows(work.block + (slot - block_start) * block_stride, block_stride),
            Area.STEP: Rows(work.step, strides[Area.STEP] * FLOAT),
        }


class _Forward(_Pass):
    def write(self, initial_state: Sequence[Input], weights: Sequence[Input]) -> None:
        code, settings = self.code, self.settings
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

    def _place_row(self, group: _Group, index: Int) -> None:
        code, work, row = self.code, group.work, group.rows[index]
        wave = code.variable(0)
        for place, is_live in self.places_of(row, self.settings.reverse):
            with code.when(is_live):
                slot = work.starts[wave] + index
                work.places[slot] = place
                work.targets[slot] = self.outputs.row(code.choose(self.settings.all_outputs, place, row))
                wave.add(1)

    def _run(self, group: _Group) -> None:
        code, starts = self.code, group.work.starts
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
        code, settings = self.code, self.settings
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


class _Backward(_Pass):
    def write(
        self, saved: Input, d_outputs: Input, d_last_state: Sequence[Input], weights: Sequence[Input]
    ) -> None:
        call, code, settings = self.call, self.code, self.settings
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

    def _place_row(self, group: _Group, index: Int, sums: Any) -> None:
        """Goes from the row's end. The gradients of an output's repeats are summed, in float32, on the way."""
        code, settings, work, row = self.code, self.settings, group.work, group.rows[index]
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

    def _run(self, group: _Group) -> None:
        code, starts = self.code, group.work.starts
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
