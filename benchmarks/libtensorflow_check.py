"""Runs exports through the C API of another TensorFlow build, and compares the answers with our loader's.

    micromamba create -p libtf -c conda-forge "libtensorflow=2.19.1=cpu*"
    python benchmarks/libtensorflow_check.py --library libtf/lib/libtensorflow.so saved_models/*/

Every signature gets its warm-up request, and those that take text alone get some awkward texts too. Exits
with 1 if any answer differs.
"""

import argparse
import ctypes
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

import numpy as np
from harness import print_table

TEXTS = ["", " ", "Where is my new card?", "Café\u00a0cafe\u0301, 猫 😀\t<b>!", "on and on and " * 30]
DTYPES = {1: "float32", 2: "float64", 3: "int32", 4: "uint8", 7: "object", 9: "int64", 10: "bool"}
STRING_BYTES = 24  # sizeof(TF_TString)
RESULT_TYPES = {
    c_void_p: "NewStatus NewGraph NewSessionOptions LoadSessionFromSavedModel GraphOperationByName "
    "AllocateTensor TensorData StringGetDataPointer",
    c_char_p: "Message Version",
    c_int64: "Dim",
    c_size_t: "StringGetSize TensorByteSize",
}


class Output(ctypes.Structure):
    _fields_ = [("operation", c_void_p), ("index", c_int)]


class Library:
    """Frees nothing: its process ends after a few requests."""

    def __init__(self, path):
        self.c = ctypes.CDLL(str(path))
        for result_type, names in RESULT_TYPES.items():
            for name in names.split():
                getattr(self.c, f"TF_{name}").restype = result_type
        self.status = c_void_p(self.c.TF_NewStatus())

    def check(self):
        if self.c.TF_GetCode(self.status):
            raise RuntimeError(self.c.TF_Message(self.status).decode())

    def load(self, folder):
        self.graph = c_void_p(self.c.TF_NewGraph())
        options = c_void_p(self.c.TF_NewSessionOptions())
        tags = (c_char_p * 1)(b"serve")
        session = self.c.TF_LoadSessionFromSavedModel(
            options, None, bytes(folder), tags, 1, self.graph, None, self.status
        )
        self.check()
        self.session = c_void_p(session)

    def run(self, feeds, fetches):
        inputs = (c_void_p * len(feeds))(*map(self.to_tensor, feeds.values()))
        outputs = (c_void_p * len(fetches))()
        fed = (self.find(feeds), inputs, len(feeds))
        fetched = (self.find(fetches), outputs, len(fetches))
        self.c.TF_SessionRun(self.session, None, *fed, *fetched, None, 0, None, self.status)
        self.check()
        return [self.to_array(c_void_p(tensor)) for tensor in outputs]

    def find(self, tensor_names):
        parts = [name.split(":") for name in tensor_names]
        found = [Output(self.c.TF_GraphOperationByName(self.graph, op.encode()), int(i)) for op, i in parts]
        return (Output * len(found))(*found)

    def to_tensor(self, array):
        code = next(code for code, name in DTYPES.items() if array.dtype == name)
        size = array.size * STRING_BYTES if array.dtype == object else array.nbytes
        tensor = self.c.TF_AllocateTensor(
            code, (c_int64 * array.ndim)(*array.shape), array.ndim, c_size_t(size)
        )
        data = self.c.TF_TensorData(c_void_p(tensor))
        if array.dtype != object:
            ctypes.memmove(data, array.tobytes(), size)
            return tensor
        for index, text in enumerate(array.flat):
            string = c_void_p(data + index * STRING_BYTES)
            self.c.TF_StringInit(string)
            self.c.TF_StringCopy(string, text, c_size_t(len(text)))
        return tensor

    def to_array(self, tensor):
        shape = [self.c.TF_Dim(tensor, axis) for axis in range(self.c.TF_NumDims(tensor))]
        dtype = DTYPES[self.c.TF_TensorType(tensor)]
        data = self.c.TF_TensorData(tensor)
        size = self.c.TF_TensorByteSize(tensor)
        if dtype != "object":
            return np.frombuffer(ctypes.string_at(data, size), dtype).reshape(shape)
        strings = (c_void_p(data + offset) for offset in range(0, size, STRING_BYTES))
        texts = [
            ctypes.string_at(self.c.TF_StringGetDataPointer(s), self.c.TF_StringGetSize(s)) for s in strings
        ]
        return np.array(texts, object).reshape(shape)


def answer(library_path, folder, feeds, fetches):
    library = Library(library_path)
    library.load(folder)
    return library.c.TF_Version().decode(), library.run(feeds, fetches)


def compare(pool, library_path, model):
    """Yields a row of the table for each signature."""
    # Imported here, so that the process with the other build in it never loads this one.
    from recurra.apps.serving.load import Export
    from recurra.apps.serving.warmup import read_warmup

    export = Export(model)
    for signature, inputs in read_warmup(export.path):
        if inputs.keys() == {"text"}:
            inputs = {"text": np.array([*inputs["text"], *map(str.encode, TEXTS)], object)}
        expected = export.run(signature, **inputs)
        definition = export.signature_defs[signature]
        feeds = {definition.inputs[name].name: array for name, array in inputs.items()}
        fetches = [definition.outputs[name].name for name in expected]
        version, received = pool.submit(answer, library_path, export.path, feeds, fetches).result()
        agree = all(map(alike, expected.values(), received, strict=False))
        yield export.path, signature, len(received[0]), version, "yes" if agree else "NO"


def alike(a, b):
    if a.shape == b.shape and a.dtype.kind == "f":
        return np.allclose(a, b, rtol=1e-3, atol=1e-4)
    return np.array_equal(a, b)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--library", required=True, type=Path, help="the path of libtensorflow.so")
    arguments = parser.parse_args()
    os.environ["LD_LIBRARY_PATH"] = str(arguments.library.resolve().parent)  # for its own C++ runtime
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        rows = [
            row for model in arguments.models for row in compare(pool, arguments.library.resolve(), model)
        ]
    print_table(["model", "signature", "rows", "libtensorflow", "same answers"], rows)
    sys.exit(not rows or any(row[-1] != "yes" for row in rows))


if __name__ == "__main__":
    main()
