"""The native route's guards, threads and cache."""

import ctypes
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import tensorflow as tf
from references import assert_close, random_batch, randomised

from recurra import layers
from recurra.layers.engine import context
from recurra.layers.engine.native.machine import jit
from recurra.layers.engine.native.machine.code import Code
from recurra.layers.engine.native.op import NativeOp

X, MASK = random_batch(rows=40, steps=60, features=20)


def gradients(layer, *inputs, **options):
    with tf.GradientTape() as tape:
        outputs = layer(*inputs, training=True, **options)
    return [
        outputs.numpy(),
        *(gradient.numpy() for gradient in tape.gradient(outputs, layer.trainable_weights)),
    ]


@pytest.mark.parametrize("kind", ["sequences", "trees"])
def test_every_input_of_every_op_is_checked(kind, monkeypatch):
    calls = []
    run = NativeOp.__call__
    monkeypatch.setattr(
        NativeOp, "__call__", lambda op, inputs: calls.append((op, inputs)) or run(op, inputs)
    )
    if kind == "trees":
        gradients(layers.TreeLSTM(4), [X, np.tile(np.arange(60) - 1, (40, 1))], mask=MASK)
    else:
        layer = layers.GRU(4, return_sequences=True)
        gradients(layer, X, initial_state=np.ones((40, 4), "float32"), mask=MASK)
    assert len(calls) == 2
    for op, inputs in calls:
        for index, tensor in enumerate(inputs):
            longer = tf.zeros([len(tensor) + 1, *(size or 1 for size in tensor.shape[1:])], tensor.dtype)
            for wrong in (longer, tensor[1:] if len(tensor) else longer, tf.zeros([], tensor.dtype)):
                with pytest.raises(tf.errors.InvalidArgumentError, match="Expected"):
                    run(op, [*inputs[:index], wrong, *inputs[index + 1 :]])


def test_a_batch_too_large_for_memory_is_an_error():
    with pytest.raises(tf.errors.ResourceExhaustedError):
        layers.GRU(4)(tf.zeros((2**50, 0, 3)))


def test_calls_from_several_threads_repeat_bit_for_bit():
    layer = randomised(layers.LSTM(40, return_sequences=True), X.shape)
    batches = [{"sequences": X[start:] * 0.1, "mask": MASK[start:]} for start in range(4)]
    alone = [gradients(layer, **batch) for batch in batches]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda batch: gradients(layer, **batch), batches * 10))
    for found, expected in zip(together, alone * 10, strict=True):
        assert all(map(np.array_equal, found, expected, strict=False))


def test_ctrl_c_stops_a_loop_and_leaves_the_layer_whole(request):
    layer = randomised(layers.LSTM(40), X.shape)
    before = gradients(layer, X)
    # A background job starts with the signal ignored.
    request.addfinalizer(partial(signal.signal, signal.SIGINT, signal.getsignal(signal.SIGINT)))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        for _ in range(5000):
            gradients(layer, X)
    assert all(map(np.array_equal, gradients(layer, X), before, strict=False))


@pytest.mark.parametrize(
    ("cores", "variables", "expected"),
    [(8, {}, 4), (8, {"INTRAOP": "4"}, 2), (2, {"INTRAOP": "16"}, 1), (8, {"INTEROP": "1"}, 8), (1, {}, 1)],
)
def test_two_directions_share_the_threads_that_are_allowed(cores, variables, expected, monkeypatch):
    monkeypatch.setattr(context, "_cores", lambda: cores)
    for name, value in variables.items():
        monkeypatch.setenv(f"TF_NUM_{name}_THREADS", value)
    assert tf.function(lambda: context.threads(siblings=2))() == expected


def doubled(number):
    """By code that this process has not loaded yet."""
    code = Code()
    with code.function("double", 1) as (argument,):
        code.give_back(argument * 2)
    jit._loaded.clear()
    return ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(jit.load(code)["double"])(number)


def test_a_cache_is_used_and_a_bad_one_only_costs_time(tmp_path, monkeypatch):
    compilations = []
    compile_code = jit._compile
    monkeypatch.setattr(
        jit, "_compile", lambda *arguments: compilations.append(1) or compile_code(*arguments)
    )
    monkeypatch.setattr(jit, "_loaded", {})
    monkeypatch.setenv(jit.CACHE_FOLDER, str(tmp_path))
    assert (doubled(2), doubled(3), len(compilations)) == (4, 6, 1)

    (file,) = (tmp_path / "native").iterdir()
    whole = file.read_bytes()
    for damaged in (b"", whole[:-9], whole[:200] + b"\xff" * 8 + whole[208:]):
        file.write_bytes(damaged)
        assert doubled(4) == 8 and file.read_bytes() == whole
    monkeypatch.setenv(jit.CACHE_FOLDER, str(file))  # no folder can be made there
    assert (doubled(5), len(compilations)) == (10, 5)


@pytest.mark.parametrize("disabled", ["avx512", "avx,fma,f16c"])
def test_narrower_vectors_give_the_same(disabled, tmp_path):
    script = """
import numpy as np, tensorflow as tf
from recurra import layers
def results(dtype):
    layer = layers.LayerNormLSTM(21, dtype=dtype, kernel_initializer="zeros", recurrent_initializer="zeros")
    x = np.random.default_rng(0).normal(size=(9, 30, 11)).astype("float32")
    layer.build(x.shape)
    layer.set_weights([np.random.default_rng(1).normal(0, 0.1, w.shape) for w in layer.get_weights()])
    with tf.GradientTape() as tape:
        outputs = layer(x)
    found = [outputs, *tape.gradient(outputs, layer.trainable_weights)]
    return np.concatenate([np.ravel(np.float32(x) / np.abs(np.float32(x)).max()) for x in found])
both = np.stack([results("float32"), results("mixed_bfloat16")])
"""
    environment = os.environ | {"RECURRA_DISABLE_CPU_FEATURES": disabled}
    subprocess.run(
        [sys.executable, "-c", script + "np.save('both', both)"], cwd=tmp_path, env=environment, check=True
    )
    here = {}
    exec(script, here)
    for found, tolerance in zip(np.load(tmp_path / "both.npy"), (1e-5, 0.03), strict=True):
        assert_close(found, here["both"][0], tolerance)
