"""Blocks of memory that are used again, because fresh pages cost more than the arithmetic done on them."""

import ctypes
import functools
import mmap

from recurra.layers.engine.native.machine import jit
from recurra.layers.engine.native.machine.code import Code, Int, Number, rounded_up
from recurra.layers.engine.native.machine.threads import atomic, swapped

LINE = 64  # bytes in a cache line, which is also how TensorFlow aligns tensors
SMALLEST_BLOCK = 2**12
SIZES = 16  # the blocks that are kept double in size, up to 128 MiB
BLOCKS_OF_A_SIZE = 16
MOST_KEPT_BYTES = 2**28
HUGE_PAGE = 2**21

_shelves = (ctypes.c_int64 * (1 + SIZES * BLOCKS_OF_A_SIZE))()  # the bytes kept, then the blocks
ctypes.pythonapi.Py_IncRef(ctypes.py_object(_shelves))  # tensors outlive this module


def take(code: Code, size: Number) -> Int:
    """The address of `size` bytes that hold anything, or 0 if there is no room."""
    return code.call("recurra_take", size)


def give(code: Code, address: Number, size: Number) -> None:
    code.call("recurra_give", address, size, 0)


def deallocator(code: Code) -> Int:
    """`give`, as TensorFlow calls it when a tensor dies."""
    return code.address_of("recurra_give", 3)


class Layout:
    """Lays parts out in one block, before its address is known."""

    def __init__(self, size: Number = 0) -> None:
        self.size = size

    def repeated(self, times: Number) -> Layout:
        return Layout(self.size * times)

    def add(self, size: Number) -> Number:
        """Returns the part's offset."""
        offset = self.size
        self.size = offset + rounded_up(size, LINE)
        return offset


@functools.cache
def load_library() -> None:
    jit.share({"recurra_shelves": ctypes.addressof(_shelves)})
    jit.load_library("memory", _write)


def _write(code: Code) -> None:
    with code.function("recurra_take", 1) as (size,):
        shelves, block, places = _shelf(code, size)
        for place in code.range(*places):
            with code.when(shelves[place]):
                address = atomic("xchg", shelves, place, 0)
                with code.when(address):
                    atomic("sub", shelves, 0, block)
                    code.give_back(address)
        is_large = block >= HUGE_PAGE
        result = code.table([0])
        code.call("posix_memalign", result, code.choose(is_large, HUGE_PAGE, LINE), block)
        if hasattr(mmap, "MADV_HUGEPAGE"):
            with code.when(is_large & result[0].differs(0)):
                code.call("madvise", result[0], block, mmap.MADV_HUGEPAGE)
        code.give_back(result[0])
    with code.function("recurra_give", 3) as (address, size, _):
        shelves, block, places = _shelf(code, size)
        with code.when(atomic("add", shelves, 0, block) + block <= MOST_KEPT_BYTES):
            for place in code.range(*places):
                with code.when(swapped(shelves, place, 0, address)):
                    code.give_back()
        atomic("sub", shelves, 0, block)
        code.call("free", address)


def _shelf(code: Code, size: Int) -> tuple[Int, Int, tuple[Int, Int]]:
    """All shelves, the size of the block that serves `size`, and the range of places that keep such blocks."""
    block = code.variable(SMALLEST_BLOCK)
    shelf = code.variable(0)
    with code.as_long_as(lambda: (block < size) & (shelf < SIZES)):
        block.add(block)
        shelf.add(1)
    is_kept = shelf < SIZES
    first = 1 + shelf * BLOCKS_OF_A_SIZE
    places = first, first + is_kept * BLOCKS_OF_A_SIZE
    return code.address_of("recurra_shelves", 0), code.choose(is_kept, block, size), places
