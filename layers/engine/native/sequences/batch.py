"""What the forward and the backward op share: a batch's sizes, its shards and groups, and where each row lies.

A shard takes its rows a group at a time. A wave is one step of the group's rows that have not ended, and a slot is
one row's place in one wave. Slots are numbered wave after wave. Inputs and outputs stay where they are.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from recurra.layers.engine.native.compiler.expressions import Area, Buffer
from recurra.layers.engine.native.compiler.program import Program
from recurra.layers.engine.native.kernel import Areas, Kernel, Scattered
from recurra.layers.engine.native.machine import vectors
from recurra.layers.engine.native.machine.code import WORD, Int, Number, parts
from recurra.layers.engine.native.machine.matmul import Matmul, Rows
from recurra.layers.engine.native.machine.memory import LINE, Layout
from recurra.layers.engine.native.machine.threads import in_parallel
from recurra.layers.engine.native.machine.vectors import FLOAT, Storage
from recurra.layers.engine.native.op import Call, Input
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


class Group(NamedTuple):
    rows: Int  # a table
    size: Int
    waves: Int
    saved: Rows
    work: _Workspace
    kernel: Kernel


class Batch:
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
    ) -> Iterator[Group]:
        code = self.code
        shards = self.shards
        strides = self.program.strides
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
                group = Group(rows, own_count, self.lengths[rows[0]], own_saved, work, kernel)
                self._count_waves(group)
                yield group
                first_slot.add(work.starts[group.waves])

    def _count_waves(self, group: Group) -> None:
        code = self.code
        starts = group.work.starts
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

    def carried(self, group: Group, wave: Number) -> Rows:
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

    def areas(self, group: Group, slot: Int, block_start: Int, d_inputs: Number = 0) -> Areas:
        """The rows from `slot` on, in a block that starts at `block_start`."""
        work = group.work
        strides = self.program.strides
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
