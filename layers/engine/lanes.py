"""Packs a batch's sequences end to end into lanes, so that padding costs nothing.

Lanes are dealt to shards, which run at the same time. A shard's steps are cut into chunks. XLA compiles
once for each shape of chunk, and for one cell that shape depends on the number of lanes alone.
"""

import dataclasses
import functools
import heapq
from typing import NamedTuple

import numpy as np

LANE_COUNTS = (1, 2, 4, 8, 16, 32, 64)
CHUNK_SLOTS = 256
STEP_OVERHEAD = 4  # in slots' worth of work
CHUNK_OVERHEAD = 8_000_000  # in multiplications by a weight
FRESH, LIVE, LAST = 1, 2, 4  # a slot starts from a row's first state; holds a real step; ends its row


class Layout(NamedTuple):
    """A slot is one step of one lane. Slots are numbered by chunk, then step, then lane.

    Where there is no slot to point to, the index is the number of slots: the engine keeps zeros there.
    """

    positions: np.ndarray  # [chunks, chunk steps, lanes]: each slot's place in batch * steps
    flags: np.ndarray  # same shape: a sum of FRESH, LIVE and LAST
    counts: np.ndarray  # [chunks]: steps that hold anything
    bounds: np.ndarray  # [shards + 1]: each shard's first chunk
    input_slots: np.ndarray  # [batch, steps]: the slot that reads each input
    latest_slots: np.ndarray  # [batch, steps]: the slot that read the row's latest input
    first_slots: np.ndarray  # [batch]
    last_slots: np.ndarray  # [batch]


@dataclasses.dataclass(frozen=True)
class Packing:
    """How one cell's batches are packed.

    Attributes:
        weights: The size of the cell's matrices, which is the work of one slot.
    """

    weights: int
    shards: int

    def chunk_steps(self, lanes: int) -> int:
        """Enough work to outweigh a chunk's fixed cost, and little enough that a part-filled one is cheap."""
        return max(8, min(CHUNK_SLOTS // lanes, 128 if self.weights < 200_000 else 32))

    def lay_out(self, mask: np.ndarray, reverse: bool) -> Layout:
        return _lay_out(self, mask.tobytes(), mask.shape, reverse)

    def lane_count(self, lengths: tuple[int, ...]) -> int:
        longest, shortest, total = max(lengths, default=0), min(lengths, default=0), sum(lengths)

        def cost(lanes: int) -> float:
            in_all, chunk = lanes * self.shards, self.chunk_steps(lanes)
            steps = max(longest, -(-total // in_all), -(-len(lengths) // in_all) * shortest)
            # Half of the work is in the loop, and half in matmuls over whole chunks.
            whole_chunks = -(-steps // chunk) * (
                chunk * lanes + 30 + CHUNK_OVERHEAD / (self.weights + 30_000)
            )
            return steps * (lanes + STEP_OVERHEAD) + whole_chunks

        # A matrix that overflows the cache is read from memory at each step, so more lanes share the read.
        return min(LANE_COUNTS[: None if self.weights > 400_000 else -1], key=cost)


@functools.lru_cache(4)  # the layers of a stack ask the same, and so do batches with no padding
def _lay_out(packing: Packing, flat_mask: bytes, shape: tuple[int, int], reverse: bool) -> Layout:
    order = -1 if reverse else 1
    mask = np.frombuffer(flat_mask, bool).reshape(shape)[:, ::order]
    places = np.arange(mask.size, dtype=np.int32).reshape(shape)[:, ::order]
    lengths = mask.sum(axis=1, dtype=np.int32)
    lanes, first, counts, bounds = _assign(packing, tuple(lengths.tolist()))
    chunks = (len(counts), packing.chunk_steps(lanes), lanes)
    nowhere = np.int32(chunks[0] * chunks[1] * lanes)

    seen = mask.cumsum(axis=1, dtype=np.int32)
    latest = np.where(seen > 0, seen * lanes + (first - lanes)[:, None], nowhere)
    first_slots = np.where(lengths > 0, first, nowhere)
    last_slots = np.where(lengths > 0, first + (lengths - 1) * lanes, nowhere)

    # An unused slot runs a real input from a fresh state: masked inputs may hold NaN.
    live_slots, live_places = latest[mask], places[mask]
    positions = np.full(nowhere, live_places[0] if live_places.size else 0, np.int32)
    positions[live_slots] = live_places
    flags = np.full(nowhere + 1, FRESH, np.int32)
    flags[live_slots] = LIVE
    flags[first_slots] |= FRESH
    flags[last_slots] |= LAST
    return Layout(
        positions.reshape(chunks),
        flags[:-1].reshape(chunks),
        counts,
        bounds,
        np.where(mask, latest, nowhere)[:, ::order],
        latest[:, ::order],
        first_slots,
        last_slots,
    )


@functools.lru_cache(2)  # both directions ask the same
def _assign(packing: Packing, lengths: tuple[int, ...]) -> tuple[int, np.ndarray, np.ndarray, np.ndarray]:
    """Puts each row, longest first, in the emptiest lane.

    Returns the lanes in a shard, each row's first slot, and a `Layout`'s `counts` and `bounds`.
    """
    lanes = packing.lane_count(lengths)
    lane_of, offsets, shard_steps = [0] * len(lengths), [0] * len(lengths), [0] * packing.shards
    heap = [(0, lane) for lane in range(packing.shards * lanes)]
    for row in sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True):
        offsets[row], lane_of[row] = load, lane = heap[0]
        heapq.heapreplace(heap, (load + lengths[row], lane))
    for load, lane in heap:
        shard_steps[lane // lanes] = max(shard_steps[lane // lanes], load)
    size, bounds = packing.chunk_steps(lanes), [0]
    counts: list[int] = []
    for steps in shard_steps:
        counts += [min(size, steps - start) for start in range(0, steps, size)]
        bounds.append(len(counts))
    first = [
        (bounds[lane // lanes] * size + offset) * lanes + lane % lanes
        for lane, offset in zip(lane_of, offsets, strict=True)
    ]
    return lanes, np.array(first, np.int32), np.array(counts, np.int32), np.array(bounds, np.int32)
