"""Checks on SavedModels that use nothing of this project, as TensorFlow Serving would not."""

import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2


def answer_elsewhere(requests):
    """Answers `(version folder, signature, inputs)` requests in one process that cannot import the project.

    Returns a dict of arrays for each request, with strings as bytes. Starting the process takes seconds,
    so gather a test file's requests into one call.
    """
    requests = [(str(folder), signature, dict(inputs)) for folder, signature, inputs in requests]
    with tempfile.TemporaryDirectory() as scratch:
        exchange = Path(scratch, "exchange.pickle")
        exchange.write_bytes(pickle.dumps(requests))
        process = subprocess.run([sys.executable, "-I", __file__, exchange], capture_output=True, text=True)
        assert process.returncode == 0, process.stderr[-4000:]
        return pickle.loads(exchange.read_bytes())


def peak_gib(folder, app, model, text, *options):
    """The memory that `predict` takes for one text, from a process between it and this large one."""
    if sys.platform != "linux":
        pytest.skip("needs Linux's account of memory")
    (folder / "long.txt").write_text(text, "utf-8")
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    predict = [sys.executable, "-m", "recurra.apps", app, "predict", model, folder / "long.txt", *options]
    return int(subprocess.check_output([sys.executable, "-c", measure, *predict])) / 2**20


def nodes_of(graph):
    """Those of a `GraphDef` and of its function library."""
    return [*graph.node, *(node for function in graph.library.function for node in function.node_def)]


def op_names(folder):
    """Every op in the graph and its function library, and `_XlaMustCompile` if anything asks for it."""
    model = saved_model_pb2.SavedModel.FromString(Path(folder, "saved_model.pb").read_bytes())
    graph = model.meta_graphs[0].graph_def
    functions = graph.library.function
    nodes = nodes_of(graph)
    names = {node.op for node in nodes} - {function.signature.name for function in functions}
    if any(
        "_XlaMustCompile" in part.attr and part.attr["_XlaMustCompile"].b for part in (*nodes, *functions)
    ):
        names.add("_XlaMustCompile")
    return names


def assert_core_ops_only(folder):
    unservable = {
        name
        for name in op_names(folder)
        if not hasattr(tf.raw_ops, name) or any(word in name for word in ("Xla", "Cudnn", "PyFunc"))
    }
    assert not unservable, f"{folder} holds {sorted(unservable)}"


def assert_portable(folders):
    """Text exports hold core ops, run elsewhere, and answer a text alone as they do in a padded batch."""
    texts = [
        "Where is my order?",
        "",
        "We didn't find the café's keys in the garden, did we? 你好",
        b"\xff\0 a",
        " ",
    ]
    batches = [texts * 3, [], *([text] for text in texts)]  # a large batch takes another branch
    requests = [(folder, "serving_default", {"text": batch}) for folder in folders for batch in batches]
    answers = iter(answer_elsewhere(requests))
    for folder in folders:
        assert_core_ops_only(folder)
        together = next(answers)
        nothing = next(answers)
        assert all(len(values) == 0 for values in nothing.values())
        for row in range(len(texts)):
            for name, alone in next(answers).items():
                batched = together[name][row : row + 1]
                batched = batched[:, : alone.shape[1]] if alone.ndim == 2 else batched
                if alone.dtype.kind == "f":
                    np.testing.assert_allclose(batched, alone, atol=1e-4, err_msg=f"{folder} {name}")
                else:
                    assert batched.tolist() == alone.tolist(), (folder, name)


def _answer(requests):
    loaded = {}
    for folder, name, inputs in requests:
        if folder not in loaded:
            session = tf.compat.v1.Session(graph=tf.Graph())
            with session.graph.as_default():
                loaded[folder] = session, tf.compat.v1.saved_model.load(session, ["serve"], folder)
        session, meta_graph = loaded[folder]
        signature = meta_graph.signature_def[name]
        feeds = {
            info.name: np.asarray(inputs[key], tf.as_dtype(info.dtype).as_numpy_dtype)
            for key, info in signature.inputs.items()
        }
        yield session.run({key: info.name for key, info in signature.outputs.items()}, feeds)


if __name__ == "__main__":
    sys.modules["recurra"] = None  # importing it now fails
    exchange = Path(sys.argv[1])
    exchange.write_bytes(pickle.dumps(list(_answer(pickle.loads(exchange.read_bytes())))))
