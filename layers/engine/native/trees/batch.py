"""What the forward and the backward op share: a batch of trees, its shards, and where each node lies.

A shard takes whole trees. Each of its leaves, inner nodes and edges has a rank, in that order and then by height,
and a row of that rank in one table of states. A wave is all of one kind at one height.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import tensorflow as tf

from recurra.layers.engine.native.compiler.expressions import Area
from recurra.layers.engine.native.compiler.program import Program, Stage
from recurra.layers.engine.native.kernel import Areas, Kernel, Scattered
from recurra.layers.engine.native.machine.code import WORD, Int, Number
from recurra.layers.engine.native.machine.matmul import Matmul, Rows
from recurra.layers.engine.native.machine.memory import LINE, Layout
from recurra.layers.engine.native.machine.threads import in_parallel
from recurra.layers.engine.native.machine.vectors import FLOAT, Storage
from recurra.layers.engine.native.op import Call, Input
from recurra.layers.engine.native.shards import Shards, work_of
from recurra.layers.engine.native.trees.forest import Forest
from recurra.layers.engine.native.weights import PackedWeights, Totals, pack_all

BLOCK_RANKS = 120
LEAF, INNER, EDGE = range(3)  # the order of the programs. That of the edges is optional.


class Settings(NamedTuple):
    threads: Any
    by_parents: Any
    has_mask: Any
    all_outputs: Any


def weight_count(programs: Sequence[Program]) -> int:
    return sum(len(program.step.weights) for program in programs)


class _Workspace(NamedTuple):
    """The addresses of a shard's own memory."""

    starts: Any  # the first rank of each height's nodes
    places: Any  # each rank's row among the inputs
    targets: Any  # the address of each rank's output, or of its gradient
    first_edge: Any  # of each node's rank, counted within the shard
    sources: Any  # each edge's child's rank
    slots: Any
    table: Any  # each rank's state, or its gradient
    nowhere: Any  # the output of a rank that has none, or zeros for its gradient
    gathered: Any  # the children's states, for one run of ranks
    step: Any
    spare: Any


@dataclass
class _Kind:
    """A shard's ranks of one program."""

    kernel: Kernel
    first: Number
    count: Int
    saved: Rows
    block: Rows


class Shard(NamedTuple):
    work: _Workspace
    kinds: list[_Kind]
    height: Int  # the greatest


class Batch:
    def __init__(self, call: Call, programs: Sequence[Program], dtype: tf.DType) -> None:
        self.call = call
        self.code = code = call.code
        self.programs = programs
        self.dtype = dtype
        self.storage = Storage[dtype.name]
        self.matmul = Matmul(self.storage)
        self.matmul.load_library()
        self.units = programs[LEAF].width(Area.OUTPUT)
        self.output_size = self.units * self.storage.size
        self.state_size = programs[LEAF].strides[Area.NEXT] * FLOAT

        table, inputs, links, mask = call.inputs[:4]
        self.settings = settings = Settings(*call.integers(table, len(Settings._fields)))
        slots = programs[INNER].width(Area.STATE) // programs[INNER].width(Area.NEXT)
        self.forest = forest = Forest(call, links, mask, settings.by_parents, settings.has_mask, slots)
        self.inputs = Rows(inputs.address, programs[LEAF].width(Area.INPUT) * self.storage.size)
        call.require(
            call.first_sizes(inputs.handle)[0].equals(forest.batch), "Expected links with the inputs' batch."
        )
        call.require_size(inputs, forest.batch * forest.size * self.inputs.stride, "inputs")
        work = max(map(work_of, programs))
        self.shards = Shards(call, forest.node_counts, forest.batch, forest.size, work, settings.threads)

        by_shard = (self.shards.count + 1) * WORD
        self.first_saved, *self.counts = call.tables(*[by_shard] * 4)
        (self.ranks,) = call.tables(forest.batch * forest.size * WORD)
        self.most_edges = code.variable(0)
        for shard in code.range(self.shards.count):
            for tree in self.trees(shard):
                self.counts[LEAF][shard] += forest.leaf_counts[tree]
                self.counts[INNER][shard] += forest.node_counts[tree] - forest.leaf_counts[tree]
                self.counts[EDGE][shard] += forest.edge_counts[tree]
            self.most_edges.set(code.most(self.most_edges, self.counts[EDGE][shard]))
            sizes = (
                counts[shard] * p.strides[Area.SAVED] * FLOAT
                for counts, p in zip(self.counts, programs, strict=False)
            )
            self.first_saved[shard + 1] = sum(sizes, self.first_saved[shard])
        self.saved_size = self.first_saved[self.shards.count] + LINE

    def trees(self, shard: Int) -> Iterator[Int]:
        for index in self.code.range(self.shards.first_row[shard], self.shards.first_row[shard + 1]):
            yield self.shards.rows[index]

    def packed(self, weights: Sequence[Input], stages: Sequence[Stage]) -> list[PackedWeights]:
        remaining = iter(weights)
        return [
            PackedWeights(
                self.call, program, stages, [next(remaining) for _ in program.step.weights], self.matmul
            )
            for program in self.programs
        ]

    def each_shard(
        self, weights: list[PackedWeights], saved: Int, outputs: Rows, totals: Sequence[Totals | None]
    ) -> Iterator[tuple[Int, Shard]]:
        code = self.code
        programs = self.programs
        edges = self.most_edges.now()
        ranks = self.shards.most_tokens + edges
        sizes = _Workspace(
            starts=(self.forest.size + 2) * WORD,
            places=ranks * WORD,
            targets=ranks * WORD,
            first_edge=(ranks + 1) * WORD,
            sources=edges * WORD,
            slots=edges * WORD,
            table=ranks * self.state_size,
            nowhere=self.output_size,
            gathered=BLOCK_RANKS * max(program.strides[Area.STATE] for program in programs) * FLOAT,
            step=BLOCK_RANKS * max(program.strides[Area.STEP] for program in programs) * FLOAT,
            spare=max(Kernel.spare_size(program, self.matmul, BLOCK_RANKS) for program in programs),
        )
        layout = Layout()
        blocks = [layout.add(BLOCK_RANKS * program.strides[Area.BLOCK] * FLOAT) for program in programs]
        offsets = list(map(layout.add, sizes))
        memory = self.call.scratch(layout.repeated(self.shards.count))
        pack_all(code, weights, self.shards.count)

        for index in in_parallel(code, self.shards.count):
            own_memory = memory + index * layout.size
            work = _Workspace(*(own_memory + offset for offset in offsets))
            kinds: list[_Kind] = []
            first: Number = 0
            own_saved: Number = saved + self.first_saved[index]
            for kind, program in enumerate(programs):
                threads = self.shards.threads
                count = self.counts[kind][index]
                kernel = Kernel(
                    code, program, self.matmul, weights[kind], threads, work.spare, index, totals[kind], True
                )
                saved_rows = Rows(own_saved, program.strides[Area.SAVED] * FLOAT)
                block = Rows(own_memory + blocks[kind], program.strides[Area.BLOCK] * FLOAT)
                kinds.append(_Kind(kernel, first, count, saved_rows, block))
                first += count
                own_saved = saved_rows.row(count)
            height = self._rank_nodes(index, work, outputs)
            self._rank_edges(work, kinds[INNER].first + kinds[INNER].count)
            yield index, Shard(work, kinds, height)

    def _rank_nodes(self, shard: Int, work: _Workspace, outputs: Rows) -> Int:
        """A counting sort by height. Returns the greatest."""
        code = self.code
        forest = self.forest
        code.clear(work.starts, (forest.size + 2) * WORD)
        greatest = code.variable(0)
        for _, node in self._computed_nodes(shard):
            work.starts[forest.heights[node] + 2] += 1
            greatest.set(code.most(greatest, forest.heights[node]))
        work.starts.accumulate(greatest + 1)
        for tree, node in self._computed_nodes(shard):
            rank = work.starts[forest.heights[node] + 1]
            work.starts[forest.heights[node] + 1] = rank + 1
            self.ranks[node] = rank
            work.places[rank] = node
            if_only_root = code.choose(node.equals(forest.roots[tree]), outputs.row(tree), work.nowhere)
            work.targets[rank] = code.choose(self.settings.all_outputs, outputs.row(node), if_only_root)
        return greatest.now()

    def _computed_nodes(self, shard: Int) -> Iterator[tuple[Int, Int]]:
        for tree in self.trees(shard):
            for node in self.forest.nodes(tree):
                with self.code.when(self.forest.is_computed(node)):
                    yield tree, node

    def _rank_edges(self, work: _Workspace, nodes: Number) -> None:
        count = self.code.variable(0)
        work.first_edge[0] = 0
        for rank in self.code.range(nodes):
            for edge in self.forest.edges(work.places[rank]):
                work.sources[count] = self.ranks[self.forest.children[edge]]
                work.slots[count] = self.forest.slots[edge]
                work.places[nodes + count] = work.places[rank]
                work.targets[nodes + count] = work.nowhere
                count.add(1)
            work.first_edge[rank + 1] = count

    def waves(self, shard: Shard, height: Int) -> list[tuple[int, Int, Int]]:
        """The kinds at a height in order, each with its span, counted within the kind."""
        work = shard.work
        first = shard.kinds[INNER].first
        start = work.starts[height]
        stop = work.starts[height + 1]
        waves = [(EDGE, work.first_edge[start], work.first_edge[stop]), (INNER, start - first, stop - first)]
        return [wave for wave in waves if wave[0] < len(shard.kinds)]

    def links(self, shard: Shard, kind: int, first: Int, count: Int) -> Iterator[tuple[Number, Number]]:
        """For each part of each child of a run of ranks, its address in the table and among the gathered states."""
        if kind == LEAF:
            return
        code = self.code
        work = shard.work
        own = shard.kinds[kind]
        program = own.kernel.program
        table = Rows(work.table, self.state_size)
        gathered = Rows(work.gathered, program.strides[Area.STATE] * FLOAT)
        for index in code.range(count):
            rank = own.first + first + index
            edges = (
                (first + index, first + index + 1)
                if kind == EDGE
                else (work.first_edge[rank], work.first_edge[rank + 1])
            )
            for edge in code.range(*edges):
                is_by_edge = kind == INNER and len(shard.kinds) > EDGE
                child = table.row(shard.kinds[EDGE].first + edge if is_by_edge else work.sources[edge])
                column = work.slots[edge] * self.units if kind == INNER else 0
                buffers = program.step.buffers
                for emitted, read in zip(buffers[Area.NEXT], buffers[Area.STATE], strict=True):
                    yield child + emitted.offset * FLOAT, gathered.row(index) + (read.offset + column) * FLOAT

    def areas(self, shard: Shard, own: _Kind, first: Int, d_inputs: Rows | None = None) -> Areas:
        """The rows from `first` on, which is counted within the kind."""
        work = shard.work
        strides = own.kernel.program.strides
        rank = own.first + first
        places = work.places + rank * WORD
        targets = Scattered(work.targets + rank * WORD, Rows(0, 1))
        gathered = Rows(work.gathered, strides[Area.STATE] * FLOAT)
        table = Rows(work.table + rank * self.state_size, self.state_size)
        return {
            Area.INPUT: Scattered(places, self.inputs),
            Area.D_INPUT: Scattered(places, d_inputs or self.inputs),
            Area.OUTPUT: targets,
            Area.D_OUTPUT: targets,
            Area.STATE: gathered,
            Area.D_STATE: gathered,
            Area.NEXT: table,
            Area.D_NEXT: table,
            Area.SAVED: Rows(own.saved.row(first), own.saved.stride),
            Area.BLOCK: Rows(own.block.row(first % BLOCK_RANKS), own.block.stride),
            Area.STEP: Rows(work.step, strides[Area.STEP] * FLOAT),
        }
