"""Packs a batch's sequences end to end into lanes, so that padding costs nothing.

Lanes are dealt to shards, which run at the same time. A shard's steps are cut into chunks. XLA compiles
once for each shape of chunk, and the shape depends on the number of lanes alone.
"""

import heapq
from typing import NamedTuple

import numpy as np

LANE_COUNTS = (1, 2, 4, 8, 16, 32, 64)
STEP_OVERHEAD = 3  # a step's fixed cost, in lanes' worth of work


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
    return min(32, max(8, 256 // lanes))


def lay_out(mask: np.ndarray, shards: int, most_lanes: int, reverse: bool, zero_masked: bool) -> Layout:
    batch, steps = mask.shape
    places = np.arange(batch * steps, dtype=np.int32).reshape(batch, steps)
    if reverse:
        mask, places = mask[:, ::-1], places[:, ::-1]
    lengths = mask.sum(axis=1)
    lanes = _lane_count(lengths, shards, most_lanes)
    lane, offset, loads = _longest_first(lengths, shards * lanes)
    # Lanes fill in order, so a small batch leaves whole shards idle.
    shard_steps = loads.reshape(shards, lanes).max(axis=1)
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


def _lane_count(lengths: np.ndarray, shards: int, most_lanes: int) -> int:
    longest, total, rows = int(lengths.max(initial=0)), int(lengths.sum()), len(lengths)
    shortest = int(lengths.min(initial=longest))

    def cost(lanes: int) -> int:
        in_all = lanes * shards
        steps = max(longest, -(-total // in_all), -(-rows // in_all) * shortest)
        return steps * (lanes + STEP_OVERHEAD)

    return min((lanes for lanes in LANE_COUNTS if lanes <= most_lanes), key=cost)


def _longest_first(lengths: np.ndarray, lanes: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Puts each row in the emptiest lane. Returns each row's lane and first step, and each lane's load."""
    lane_of, offsets, sizes = [0] * len(lengths), [0] * len(lengths), lengths.tolist()
    heap = [(0, lane) for lane in range(lanes)]
    for row in np.argsort(-lengths, kind="stable").tolist():
        offsets[row], lane_of[row] = load, lane = heap[0]
        heapq.heapreplace(heap, (load + sizes[row], lane))
    loads = [load for load, _ in sorted(heap, key=lambda entry: entry[1])]
    return np.array(lane_of, np.int32), np.array(offsets, np.int32), np.array(loads, np.int32)
