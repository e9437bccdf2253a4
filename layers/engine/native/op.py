"""Makes generated code a TensorFlow op, through the C interface that TensorFlow has for plug-ins.

So a call copies no tensor and never waits for Python's lock.
"""

import contextlib
import ctypes
import functools
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import tensorflow as tf
from tensorflow.python.eager import context, execute

from recurra.layers.engine.native.compiler.expressions import Unsupported
from recurra.layers.engine.native.machine import jit, memory, threads
from recurra.layers.engine.native.machine.code import WORD, Code, Int, Number, Variable
from recurra.layers.typing import Tensor

LIBRARIES = ("libtensorflow_framework.so.2", "libtensorflow_framework.2.dylib")
CALLED = [
    *("TF_NewStatus", "TF_SetStatus", "TF_DeleteStatus", "TF_OpKernelContext_Failure"),
    *("TF_GetInput", "TF_NumDims", "TF_Dim", "TF_TensorData", "TF_TensorByteSize"),
    *("TF_NewTensor", "TF_SetOutput", "TF_DeleteTensor"),
]
C_INT_MASK = 2**32 - 1
_numbers = itertools.count()


class Input(NamedTuple):
    handle: Int
    address: Int
    size: Int  # in bytes


class Call:
    """The code for one run of an op. It leaves by one exit, which frees what it has taken by then."""

    def __init__(self, code: Code, kernel_context: Int, input_count: int) -> None:
        self.code = code
        self.output_types: list[tf.DType] = []
        self._context = kernel_context
        self._exit = code.block()
        self._blocks: list[tuple[Variable, Variable]] = []
        self._status = code.call("TF_NewStatus")
        self.inputs = [self._input(index) for index in range(input_count)]

    def require(self, holds: Number, message: str, error: int = tf.errors.INVALID_ARGUMENT) -> None:
        code = self.code
        with code.when(code.known(holds).equals(0)):
            code.call("TF_SetStatus", self._status, error, code.static(message.encode() + b"\0"))
            code.call("TF_OpKernelContext_Failure", self._context, self._status)
            code.builder.branch(self._exit)

    def require_size(self, tensor: Input, size: Number, name: str) -> None:
        self.require(
            tensor.size.equals(size), f"Expected {name} of a shape that fits the batch and the layer."
        )

    def integers(self, tensor: Input, count: int) -> list[Int]:
        self.require_size(tensor, count * WORD, "settings")
        return [tensor.address[index] for index in range(count)]

    def first_sizes(self, handle: Int) -> tuple[Int, Int]:
        rank = self.code.call("TF_NumDims", handle) & C_INT_MASK
        self.require(rank >= 2, "Expected a batch with rows and steps.")
        return self.code.call("TF_Dim", handle, 0), self.code.call("TF_Dim", handle, 1)

    def scratch(self, layout: memory.Layout) -> Int:
        """Memory until the op ends."""
        with self.code.builder.goto_entry_block():
            address = self.code.variable(0)
            size = self.code.variable(0)
        self._blocks.append((address, size))
        size.set(layout.size)
        address.set(self._take(size))
        return address.now()

    def tables(self, *sizes: Number) -> list[Int]:
        """Scratch memory of so many bytes each, filled with zeros."""
        layout = memory.Layout()
        offsets = list(map(layout.add, sizes))
        address = self.scratch(layout)
        self.code.clear(address, layout.size)
        return [address + offset for offset in offsets]

    def output(self, dtype: tf.DType, shape: Sequence[Number], rank: Number | None = None) -> Int:
        """Adds the op's next output, and gives its address. With `rank`, the first sizes of `shape` are 1 and go."""
        code = self.code
        size = functools.reduce(lambda total, length: total * length, shape, code.known(dtype.size))
        rank = len(shape) if rank is None else rank
        address = self._take(size)
        sizes = code.table([*shape, 0]) + (len(shape) - rank) * WORD
        kind = dtype.as_datatype_enum
        tensor = code.call("TF_NewTensor", kind, sizes, rank, address, size, memory.deallocator(code), 0)
        code.call("TF_SetOutput", self._context, len(self.output_types), tensor, self._status)
        code.call("TF_DeleteTensor", tensor)
        self.output_types.append(dtype)
        return address

    def finish(self) -> None:
        code = self.code
        code.jump(self._exit)
        for address, size in self._blocks:
            with code.when(address):
                memory.give(code, address, size)
        for tensor in self.inputs:
            code.call("TF_DeleteTensor", tensor.handle)
        code.call("TF_DeleteStatus", self._status)

    def _take(self, size: Int) -> Int:
        address = memory.take(self.code, size)
        self.require(address, "Out of memory for a batch of this size.", tf.errors.RESOURCE_EXHAUSTED)
        return address

    def _input(self, index: int) -> Input:
        code = self.code
        found = code.table([0])
        code.call("TF_GetInput", self._context, index, found, self._status)
        return Input(found[0], code.call("TF_TensorData", found[0]), code.call("TF_TensorByteSize", found[0]))


class NativeOp:
    """Write its code `with op.written() as call`, and then call it on tensors."""

    def __init__(self, input_types: Sequence[tf.DType]) -> None:
        self._input_types = list(input_types)

    @contextlib.contextmanager
    def written(self) -> Iterator[Call]:
        _tensorflow()
        memory.load_library()
        threads.hire(1)
        code = Code()
        with code.function("compute", 2) as (_, kernel_context):
            call = Call(code, kernel_context, len(self._input_types))
            yield call
            call.finish()
        self._output_types = call.output_types
        self.name = _registered(jit.load(code)["compute"], tuple(self._input_types), tuple(call.output_types))

    def __call__(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        """No gradient passes through this."""
        if tf.executing_eagerly():
            return execute.execute(self.name, len(self._output_types), inputs, None, context.context())
        graph = tf.compat.v1.get_default_graph()
        return list(map(tf.stop_gradient, graph.create_op(self.name, inputs, self._output_types).outputs))


def integers(values: Sequence[int]) -> Tensor:
    """An input for `Call.integers`."""
    return _constant(tuple(map(int, values)), tf.int64, (len(values),))


def absent(dtype: tf.DType) -> Tensor:
    """Stands for an input that the settings say is not there."""
    return _constant((), dtype, (0, 0))


def _constant(*arguments: Any) -> Tensor:
    return (_eager_constant if tf.executing_eagerly() else tf.constant)(*arguments)


_eager_constant = functools.cache(tf.constant)


@functools.cache
def _tensorflow() -> ctypes.CDLL:
    files = [file for name in LIBRARIES if (file := Path(tf.sysconfig.get_lib(), name)).exists()]
    if not files:
        raise Unsupported("needs TensorFlow's shared library, as Linux and macOS have it")
    library = ctypes.CDLL(str(files[0]))
    jit.share_from(library, CALLED)
    return library


def _call(name: str, *arguments: int | str | None) -> int:
    function = _tensorflow()[name]
    function.restype = ctypes.c_void_p
    return function(*(a.encode() if isinstance(a, str) else ctypes.c_void_p(a) for a in arguments))


@functools.cache
def _registered(compute: int, input_types: tuple[tf.DType, ...], output_types: tuple[tf.DType, ...]) -> str:
    name = f"RecurraScan{next(_numbers)}"
    status = _call("TF_NewStatus")
    definition = _call("TF_NewOpDefinitionBuilder", name)
    for role, types in (("Input", input_types), ("Output", output_types)):
        for index, dtype in enumerate(types):
            _call(f"TF_OpDefinitionBuilderAdd{role}", definition, f"{role.lower()}_{index}: {dtype.name}")
    unknown_shapes = ctypes.cast(_tensorflow().TF_ShapeInferenceContextSetUnknownShape, ctypes.c_void_p)
    _call("TF_OpDefinitionBuilderSetShapeInferenceFunction", definition, unknown_shapes.value)
    _call("TF_RegisterOpDefinition", definition, status)
    _call(
        "TF_RegisterKernelBuilder",
        name,
        _call("TF_NewKernelBuilder", name, "CPU", None, compute, None),
        status,
    )
    _call("TF_DeleteStatus", status)
    return name
