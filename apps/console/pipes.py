"""Answers a pipe's rows as they come, and still in large batches when they come fast."""

import queue
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from recurra.apps.errors import UserError
from recurra.apps.formats.sources import find_paths, is_files

WAITING_ROWS = 256
PAUSE_SECONDS = 0.005  # with no row for this long, those that have come are answered
LONGEST_WAIT_SECONDS = 0.2  # after which any pause will do
_CHECK_SECONDS = 0.1
_END: Any = object()


def answer_as_they_come[Row](
    source: str, rows: Iterable[Row], print_answers: Callable[[Iterable[Row]], None]
) -> None:
    """Calls `print_answers` on runs of the `rows` of `source`. It may read a whole run before it prints.

    This thread reads, so that Ctrl-C ends a wait for input. Rows before a bad one still get their answers.
    """
    if not is_files(source) or all(path.is_file() for path in find_paths(source)):
        _answer_up_to_an_error(rows, print_answers)
        return
    waiting: queue.Queue[Row] = queue.Queue(WAITING_ROWS)

    def answer_runs() -> None:
        while (first := waiting.get()) is not _END:
            print_answers(_run_from(first, waiting))
            sys.stdout.flush()

    with ThreadPoolExecutor(1, "answers") as pool:
        answering = pool.submit(answer_runs)
        try:
            for row in rows:
                _put(row, waiting, answering)
        finally:
            _put(_END, waiting, answering)
    answering.result()


def _answer_up_to_an_error[Row](rows: Iterable[Row], print_answers: Callable[[Iterable[Row]], None]) -> None:
    errors = []

    def good_rows() -> Iterator[Row]:
        try:
            yield from rows
        except UserError as error:
            errors.append(error)

    print_answers(good_rows())
    if errors:
        raise errors[0]


def _run_from[Row](first: Row, waiting: queue.Queue[Row]) -> Iterator[Row]:
    """Rows until there is a pause."""
    deadline = time.monotonic() + LONGEST_WAIT_SECONDS
    row = first
    while row is not _END:
        yield row
        try:
            row = waiting.get(timeout=PAUSE_SECONDS if time.monotonic() < deadline else 0)
        except queue.Empty:
            return
    waiting.put(_END)


def _put[Row](row: Row, waiting: queue.Queue[Row], answering: Future) -> None:
    """If answering has failed, as when its reader has gone, that error ends the reading too."""
    while not answering.done():
        try:
            return waiting.put(row, timeout=_CHECK_SECONDS)
        except queue.Full:
            continue
    return answering.result()
