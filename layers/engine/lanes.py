"""Packs a batch's sequences end to end into lanes, so that padding costs nothing.

Lanes are dealt to shards, which run at the same time. A shard's steps are cut into chunks. XLA compiles
once for each shape of chunk, and the shape depends on the number of lanes alone.
"""

import functools
import heapq
from typing import NamedTuple

import numpy as np

LANE_COUNTS = (1, 2, 4, 8, 16, 32, 64)
CHUNK_SLOTS = 256
STEP_OVERHEAD, CHUNK_OVERHEAD = 4, 60  # fixed costs, in slots' worth of work


class Layout(NamedTuple):
    """A slot is one step of one lane. Slots are numbered by shard, then step, then lane.

    Where there is no slot to point to, the index is the number of slots: the engine keeps zeros there.
    """

    positions: np.ndarray  # [shards, chunks, chunk steps, lanes]: each slot's place in batch * steps
    starts: np.ndarray  # same shape: where a lane's state is reset
    shard_steps: np.ndarray  # [shards]: steps that hold anything
    input_slots: np.ndarray  # [batch, steps]: the slot that reads each input
    output_slots: np.ndarray  # [batch, steps]: the slot whose output belongs at each place
    first_slots: np.ndarray  # [batch]
    last_slots: np.ndarray  # [batch]


def chunk_steps(lanes: int) -> int:
    """Enough rows for an efficient matmul, and few enough that a part-filled chunk wastes little."""
    return min(32, max(8, CHUNK_SLOTS // lanes))


def lay_out(mask: np.ndarray, shards: int, most_lanes: int, reverse: bool, zero_masked: bool) -> Layout:
    batch, steps = mask.shape
    places = np.arange(batch * steps, dtype=np.int32).reshape(batch, steps)
    if reverse:
        mask, places = mask[:, ::-1], places[:, ::-1]
    lengths = mask.sum(axis=1)
    lanes, lane, offset, shard_steps = _assign(tuple(lengths.tolist()), shards, most_lanes)
    chunk = chunk_steps(lanes)
    chunks = max(1, -(-int(shard_steps.max()) // chunk))
    shape = (shards, chunks, chunk, lanes)
    nowhere = shards * chunks * chunk * lanes

    first = (lane // lanes * chunks * chunk + offset) * lanes + lane % lanes
    seen = mask.cumsum(axis=1, dtype=np.int32)
    latest = first[:, None] + (seen - 1) * lanes
    input_slots = np.where(mask, latest, nowhere)
    output_slots = input_slots if zero_masked else np.where(seen > 0, latest, nowhere)
    first_slots = np.where(lengths > 0, first, nowhere)
    last_slots = np.where(lengths > 0, first + (lengths - 1) * lanes, nowhere)

    # An unused slot runs a real input from a fresh state: masked inputs may hold NaN.
    live_slots, live_places = latest[mask], places[mask]
    positions = np.full(nowhere, live_places[0] if live_places.size else 0, np.int32)
    positions[live_slots] = live_places
    starts = np.ones(nowhere, bool)
    starts[live_slots] = False
    starts[first[lengths > 0]] = True

    if reverse:
        input_slots, output_slots = input_slots[:, ::-1], output_slots[:, ::-1]
    indices = (shard_steps, input_slots, output_slots, first_slots, last_slots)
    return Layout(positions.reshape(shape), starts.reshape(shape), *(a.astype(np.int32) for a in indices))


@functools.lru_cache(8)  # both directions, and every layer of a stack, ask the same
def _assign(
    lengths: tuple[int, ...], shards: int, most_lanes: int
) -> tuple[int, np.ndarray, np.ndarray, np.ndarray]:
    """Puts each row, longest first, in the emptiest lane.

    Returns the lanes in a shard, each row's lane and first step, and each shard's steps.
    """
    lanes = _lane_count(lengths, shards, most_lanes)
    lane_of, offsets, shard_steps = [0] * len(lengths), [0] * len(lengths), [0] * shards
    heap = [(0, lane) for lane in range(shards * lanes)]
    for row in sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True):
        offsets[row], lane_of[row] = load, lane = heap[0]
        heapq.heapreplace(heap, (load + lengths[row], lane))
    for load, lane in heap:
        shard_steps[lane // lanes] = max(shard_steps[lane // lanes], load)
    return lanes, np.array(lane_of, np.int32), np.array(offsets, np.int32), np.array(shard_steps)


def _lane_count(lengths: tuple[int, ...], shards: int, most_lanes: int) -> int:
    longest, shortest, total = max(lengths, default=0), min(lengths, default=0), sum(lengths)

    def cost(lanes: int) -> int:
        in_all, chunk = lanes * shards, chunk_steps(lanes)
        steps = max(longest, -(-total // in_all), -(-len(lengths) // in_all) * shortest)
        # Half of the work is in the loop, and half in matmuls over whole chunks.
        return steps * (lanes + STEP_OVERHEAD) + -(-steps // chunk) * (chunk * lanes + CHUNK_OVERHEAD)

    return min((lanes for lanes in LANE_COUNTS if lanes <= most_lanes), key=cost)
