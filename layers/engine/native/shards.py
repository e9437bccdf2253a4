"""Deals a batch's rows to threads."""

from recurra.layers.engine.native.compiler.expressions import Matrix
from recurra.layers.engine.native.compiler.program import Program
from recurra.layers.engine.native.machine.code import WORD, Int
from recurra.layers.engine.native.op import Call

LEAST_SHARD_WORK = 2**20  # multiplications that are worth waking a thread for
LEAST_SHARD_TOKENS = 16  # with fewer, a shard's own copy of the gradients costs more than it saves
STEP_WORK = 2_000  # what a step costs beside its matmuls, in multiplications


def work_of(program: Program) -> int:
    return STEP_WORK + sum(
        weight.depth * weight.width for weight in program.step.weights if isinstance(weight, Matrix)
    )


class Shards:
    """Each row goes to the shard with the fewest tokens so far, longest row first.

    Attributes:
        count: How many shards there are. It follows from the sizes and `threads` alone.
        threads: How many each shard may use for a matmul.
        rows: A table of the rows, shard after shard, and within one by falling length.
        first_row, first_token: Tables of where each shard starts, and of where the last ends.
        most_tokens: Those of the largest shard.
    """

    def __init__(self, call: Call, lengths: Int, batch: Int, longest: Int, work: int, threads: Int) -> None:
        code = call.code
        self.rows, by_length, owners, ranks = call.tables(*[batch * WORD] * 3, (longest + 2) * WORD)
        self.first_row, self.first_token, filled = call.tables(*[(threads + 1) * WORD] * 3)

        tokens = code.variable(0)
        for row in code.range(batch):
            tokens.add(lengths[row])
            ranks[longest - lengths[row] + 1] += 1
        ranks.accumulate(longest + 1)
        for row in code.range(batch):
            rank = ranks[longest - lengths[row]]
            ranks[longest - lengths[row]] = rank + 1
            by_length[rank] = row

        self.tokens = tokens.now()
        worth = code.least(self.tokens * work // LEAST_SHARD_WORK, self.tokens // LEAST_SHARD_TOKENS)
        self.count = code.most(code.least(code.least(threads, batch), worth), 1)
        self.threads = threads // self.count
        most_tokens = code.variable(0)
        for rank in code.range(batch):
            emptiest = code.variable(1)
            for other in code.range(2, self.count + 1):
                emptiest.set(
                    code.choose(self.first_token[other] < self.first_token[emptiest], other, emptiest)
                )
            owners[rank] = emptiest - 1
            self.first_row[emptiest] += 1
            self.first_token[emptiest] += lengths[by_length[rank]]
            most_tokens.set(code.most(most_tokens, self.first_token[emptiest]))
        self.most_tokens = most_tokens.now()
        self.first_row.accumulate(self.count)
        self.first_token.accumulate(self.count)
        for rank in code.range(batch):
            shard = owners[rank]
            self.rows[self.first_row[shard] + filled[shard]] = by_length[rank]
            filled[shard] += 1
