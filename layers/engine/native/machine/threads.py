"""Worker threads that stay in native code, and so never wait for Python's lock.

A caller offers its job to idle workers, and takes tasks itself until none is left. So a job gets done even if
no worker comes, and its result never depends on who did which task.
"""

import ctypes
import functools
import threading
from collections.abc import Callable, Iterator

from recurra.layers.engine.native.machine import jit
from recurra.layers.engine.native.machine.code import I64, WORD, Code, Int, Number

MOST_WORKERS = 255
SPINS_BEFORE_SLEEP = 300_000  # about 0.1 ms, which bridges the gaps within one call
SPINS_BEFORE_YIELD = 5_000
FLOAT_MODES_WORDS = 16  # room for C's `fenv_t`

# A worker's record has a cache line to itself. Its post is one of these, or the address of a job on offer.
WORKER_WORDS = 16
POST, ASLEEP, BELL = range(3)
IDLE, BUSY = range(2)
# A job's record.
TASK, CAPTURED, COUNT, NEXT, FINISHED, FLOAT_MODES = range(6)

_records = (ctypes.c_int64 * (WORKER_WORDS * (MOST_WORKERS + 1)))()  # the first holds the number of workers
ctypes.pythonapi.Py_IncRef(ctypes.py_object(_records))  # workers outlive this module


def in_parallel(code: Code, count: Number) -> Iterator[Int]:
    """`code.range(count)`, with a thread for each index if so many are idle."""
    with code.closure() as (index, task, captured):
        yield index
    code.call("recurra_share_out", task, captured, count)


def hire(threads: int) -> None:
    """Starts workers until, with a caller, there are `threads`."""
    with jit.compiling:
        work = _library()
        while _records[0] < min(threads - 1, MOST_WORKERS):
            record = ctypes.addressof(_records) + (_records[0] + 1) * WORKER_WORDS * WORD
            threading.Thread(target=work, args=(record,), name="recurra-worker", daemon=True).start()
            _records[0] += 1


@functools.cache
def _library() -> Callable[[int], None]:
    locks = ["PyThread_allocate_lock", "PyThread_acquire_lock", "PyThread_release_lock"]
    jit.share_from(ctypes.pythonapi, locks)
    jit.share({"recurra_workers": ctypes.addressof(_records)})
    return ctypes.CFUNCTYPE(None, ctypes.c_int64)(jit.load_library("threads", _write)["recurra_work"])


def _write(code: Code) -> None:
    _write_take_tasks(code)
    _write_work(code)
    _write_share_out(code)


def _write_take_tasks(code: Code) -> None:
    with code.function("take_tasks", 1, exported=False) as (job,):
        index = code.variable(atomic("add", job, NEXT, 1))
        with code.as_long_as(lambda: index < job[COUNT]):
            code.call(job[TASK], job[CAPTURED], index)
            index.set(atomic("add", job, NEXT, 1))


def _write_work(code: Code) -> None:
    with code.function("recurra_work", 1) as (worker,):
        worker[BELL] = code.call("PyThread_allocate_lock")
        code.call("PyThread_acquire_lock", worker[BELL], True)
        spins = code.variable(0)
        with code.as_long_as(lambda: True):
            job = _latest(worker, POST)
            spins.add(1)
            with code.when(job > BUSY), code.when(swapped(worker, POST, job, BUSY)):
                code.call(
                    "fesetenv", job[FLOAT_MODES]
                )  # TensorFlow flushes denormals, so this thread must too
                code.call("take_tasks", job)
                atomic("xchg", worker, POST, IDLE)
                atomic("add", job, FINISHED, 1)
                spins.set(0)
            with code.when(spins > SPINS_BEFORE_SLEEP):
                atomic("xchg", worker, ASLEEP, True)
                # Whoever clears ASLEEP rings the bell, unless it is this worker, on seeing a late offer.
                sleeps = code.variable(True)
                with code.when(_latest(worker, POST).differs(IDLE)):
                    sleeps.set(1 - atomic("xchg", worker, ASLEEP, False))
                with code.when(sleeps):
                    code.call("PyThread_acquire_lock", worker[BELL], True)
                spins.set(0)


def _write_share_out(code: Code) -> None:
    with code.function("recurra_share_out", 3) as (task, captured, count):
        with code.when(count.equals(1)):
            code.give_back(code.call(task, captured, 0))
        job = code.table([task, captured, count, 0, 0, code.table(FLOAT_MODES_WORDS)])
        code.call("fegetenv", job[FLOAT_MODES])
        records = code.address_of("recurra_workers", 0)
        size = WORKER_WORDS * WORD
        end = records + (records[0] + 1) * size
        hired = code.variable(0)
        for worker in code.range(records + size, end, size):
            with code.when(hired < count - 1), code.when(swapped(worker, POST, IDLE, job)):
                hired.add(1)
                with code.when(atomic("xchg", worker, ASLEEP, False)):
                    code.call("PyThread_release_lock", worker[BELL])
        code.call("take_tasks", job)
        for worker in code.range(records + size, end, size):
            with code.when(_latest(worker, POST).equals(job)):
                hired.set(hired - swapped(worker, POST, job, IDLE))
        spins = code.variable(0)
        with code.as_long_as(lambda: _latest(job, FINISHED) < hired):
            spins.add(1)
            with code.when(spins > SPINS_BEFORE_YIELD):
                code.call("sched_yield")


def atomic(operation: str, table: Int, index: Number, value: Number) -> Int:
    """Returns what was there before."""
    code = table.code
    pointer = code.pointer(table + index * WORD, I64)
    return Int(code, code.builder.atomic_rmw(operation, pointer, code.value(value), "seq_cst"))


def swapped(table: Int, index: Number, expected: Number, value: Number) -> Int:
    """Stores `value` if `expected` is there, and tells whether it was."""
    code = table.code
    pointer = code.pointer(table + index * WORD, I64)
    result = code.builder.cmpxchg(pointer, code.value(expected), code.value(value), "seq_cst")
    return Int(code, code.builder.zext(code.builder.extract_value(result, 1), I64))


def _latest(table: Int, index: int) -> Int:
    code = table.code
    return Int(code, code.builder.load_atomic(code.pointer(table + index * WORD, I64), "seq_cst", WORD))
