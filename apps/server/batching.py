"""Runs the requests that are waiting for one signature as one batch.

There is no timer: a request that finds a free worker starts at once, and batches grow only under load. Requests
go in lanes by size, each with its own workers, so that a short one never waits for a long one.
"""

import asyncio
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from recurra.apps.errors import UserError
from recurra.apps.serving import limits
from recurra.apps.serving.arrays import Arrays
from recurra.apps.serving.limits import BATCH_BYTES, BATCH_ROWS
from recurra.apps.serving.load import WORKERS, Export, group_by_length

NUMBERS_A_BYTE = 8  # a row with this many numbers counts as a byte of text


class Lane(NamedTuple):
    most_bytes: float  # in a request, counting padding
    threads: ThreadPoolExecutor  # for all models, which bounds the memory
    alone: bool = False  # as in `Export.runner`


LANES = (
    Lane(1024, ThreadPoolExecutor(4 * WORKERS, "short")),
    Lane(BATCH_BYTES, ThreadPoolExecutor(WORKERS, "medium")),
    Lane(math.inf, ThreadPoolExecutor(min(WORKERS, 2), "long"), alone=True),
)


@dataclass
class Job:
    inputs: Arrays
    rows: int
    longest: int  # bytes in the longest text
    row_shapes: list[tuple[int, ...]]
    answer: asyncio.Future[Arrays]


class Batcher:
    """Answers one signature. Use it from one event loop."""

    def __init__(self, export: Export, signature: str) -> None:
        self._run = export.runner(signature)
        self._foreign = export.foreign
        self._queues = [_Queue(export, signature, lane) for lane in LANES]
        shapes = (spec.shape for spec in export.signatures[signature].outputs.values())
        self._answers_a_row = max(
            (shape[1:].num_elements() or 1 for shape in shapes if shape.rank), default=1
        )

    async def predict(self, inputs: Arrays) -> Arrays:
        """What the model answers to `inputs`, whichever requests run beside them."""
        if self._foreign:  # its rows may depend on each other
            return await asyncio.to_thread(self._run, inputs)
        lengths = _row_sizes(inputs)
        if len(lengths) * self._answers_a_row > limits.ANSWER_VALUES:
            raise UserError(
                f"{len(lengths):,} rows of {self._answers_a_row:,} answers each are over the limit of "
                f"{limits.ANSWER_VALUES:,} for the two multiplied. Send fewer at a time."
            )
        size = len(lengths) * max(lengths)
        queue = next(queue for queue in self._queues if size <= queue.lane.most_bytes)
        if len(lengths) == 1 or (len(lengths) <= BATCH_ROWS and size <= BATCH_BYTES):
            return await queue.answer(inputs, lengths)
        # One part at a time bounds the memory, and lets other requests in between.
        groups = group_by_length(lengths)
        parts = []
        for rows in groups:
            part = {name: array[rows] for name, array in inputs.items()}
            parts.append(await queue.answer(part, [lengths[row] for row in rows]))
        return {
            name: await asyncio.to_thread(_merge, [part[name] for part in parts], groups) for name in parts[0]
        }


class _Queue:
    """The jobs of one signature in one lane."""

    def __init__(self, export: Export, signature: str, lane: Lane) -> None:
        self.lane = lane
        self._run = export.runner(signature, lane.alone)  # now, as making one holds up the session's calls
        self._padded = export.signatures[signature].padded
        self._waiting: list[Job] = []
        self._running = 0

    def answer(self, inputs: Arrays, lengths: list[int]) -> asyncio.Future[Arrays]:
        loop = asyncio.get_running_loop()
        shapes = [array.shape[1:] for array in inputs.values()]
        job = Job(inputs, len(lengths), max(lengths), shapes, loop.create_future())
        if not self._waiting:
            loop.call_soon(self._dispatch)  # after the other requests that arrived with this one
        self._waiting.append(job)
        return job.answer

    def _dispatch(self) -> None:
        while self._waiting and self._running < WORKERS:
            jobs = self._take_batch()
            self._running += 1
            work = asyncio.get_running_loop().run_in_executor(self.lane.threads, self._answer, jobs)
            work.add_done_callback(partial(self._deliver, jobs))

    def _take_batch(self) -> list[Job]:
        """The oldest job, and every other that fits beside it."""
        first, *others = self._waiting
        batch = [first]
        rows = first.rows
        longest = first.longest
        self._waiting = []
        for job in others:
            total = rows + job.rows
            width = max(longest, job.longest)
            if job.row_shapes == first.row_shapes and total <= BATCH_ROWS and total * width <= BATCH_BYTES:
                batch.append(job)
                rows = total
                longest = width
            else:
                self._waiting.append(job)
        return batch

    def _answer(self, jobs: list[Job]) -> list[Arrays | Exception]:
        try:
            outputs = self._run(
                {name: np.concatenate([job.inputs[name] for job in jobs]) for name in jobs[0].inputs}
            )
        except tf.errors.OpError as error:
            if len(jobs) == 1:
                return [error]
            half = len(jobs) // 2  # only the request at fault should fail
            return self._answer(jobs[:half]) + self._answer(jobs[half:])
        answers: list[Arrays | Exception] = []
        start = 0
        for job in jobs:
            answer = {name: array[start : start + job.rows] for name, array in outputs.items()}
            if self._padded:
                width = answer["length"].max()
                answer |= {name: answer[name][:, :width] for name in self._padded}
            answers.append(answer)
            start += job.rows
        return answers

    def _deliver(self, jobs: list[Job], work: asyncio.Future) -> None:
        self._running -= 1
        error = work.exception()
        for job, answer in zip(jobs, [error] * len(jobs) if error else work.result(), strict=True):
            if job.answer.cancelled():
                continue
            if isinstance(answer, BaseException):
                job.answer.set_exception(answer)
            else:
                job.answer.set_result(answer)
        self._dispatch()


def _row_sizes(inputs: Arrays) -> list[int]:
    """Each row's bytes of text, checked against the limits, and its numbers counted as bytes."""
    counts = {len(array) for array in inputs.values()}
    if len(counts) != 1 or 0 in counts:
        raise UserError("Expected every input to have the same number of rows, and at least one.")
    lengths = [0] * counts.pop()
    for array in inputs.values():
        if array.dtype == object:
            rows = array.reshape(len(array), array.size // len(array)).tolist()
            lengths = [length + sum(map(len, row)) for length, row in zip(lengths, rows, strict=True)]
    longest = max(lengths)
    if longest > limits.TEXT_BYTES:
        raise UserError(f"A text has {longest:,} bytes. The limit is {limits.TEXT_BYTES:,}.")
    if longest * len(lengths) > limits.PADDED_TEXT_BYTES:
        raise UserError(
            f"{len(lengths):,} texts of up to {longest:,} bytes are over the limit of "
            f"{limits.PADDED_TEXT_BYTES:,} for the two multiplied. Send fewer at a time."
        )
    numbers = sum(array[0].size for array in inputs.values() if array.dtype != object)
    return [length + numbers // NUMBERS_A_BYTE for length in lengths]


def _merge(parts: list[np.ndarray], groups: list[list[int]]) -> np.ndarray:
    """Puts each part's rows back in place, padded with zeros or empty strings."""
    row_shape = [max(sizes) for sizes in zip(*(part.shape[1:] for part in parts), strict=True)]
    dtype = parts[0].dtype
    merged = np.full((sum(map(len, groups)), *row_shape), b"" if dtype.kind == "O" else 0, dtype)
    for rows, part in zip(groups, parts, strict=True):
        corner: tuple[Any, ...] = (rows, *map(slice, part.shape[1:]))
        merged[corner] = part
    return merged
