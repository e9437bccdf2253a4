"""Which route TensorFlow takes on a GPU. `tests/backends/test_cudnn.py` checks the values."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from exports import assert_core_ops_only, nodes_of

from recurra import layers

pytestmark = pytest.mark.usefixtures("gpu_in_sight")
SPECS = [tf.TensorSpec([None, None, 3]), tf.TensorSpec([None, None], tf.bool)]


def traced_ops(layer, device=None, **options):
    layer.build((None, None, 3))

    def step(x, mask):
        with tf.GradientTape() as tape, tf.device(device):
            outputs = layer(x, mask=mask, training=True)
        return outputs if options else tape.gradient(outputs, layer.trainable_variables)

    graph = tf.function(step, autograph=False, **options).get_concrete_function(*SPECS).graph
    return {node.op for node in nodes_of(graph.as_graph_def())}


@pytest.mark.parametrize(
    "layer",
    [
        lambda: layers.LSTM(4, dropout=0.1, return_state=True),
        lambda: layers.GRU(4, go_backwards=True, use_cudnn=True),
        lambda: layers.Bidirectional(layers.LSTM(4, return_sequences=True, dtype="mixed_float16")),
        lambda: layers.Recurrent(layers.GRUCell(4)),
    ],
)
def test_standard_cells_run_on_cudnn(layer):
    ops = traced_ops(layer())
    assert {"CudnnRNNV3", "CudnnRNNBackpropV3"} <= ops
    assert not ops & {"While", "StatelessWhile"}


@pytest.mark.parametrize(
    ("layer", "options"),
    [
        (lambda: layers.Bidirectional(layers.LSTM(4, use_cudnn=False)), {}),
        (lambda: layers.JANET(4), {}),
        (lambda: layers.LSTM(4), {"jit_compile": True}),
        (lambda: layers.LSTM(4), {"device": "CPU"}),
    ],
)
def test_others_do_not(layer, options):
    assert "CudnnRNNV3" not in traced_ops(layer(), **options)


def compiled(layer, steps=None, **options):
    model = keras.Sequential([keras.Input((steps, 3)), layer])
    model.compile("sgd", "mse", **options)
    return model


def test_compile_picks_xla_only_for_one_length_without_cudnn():
    for layer in (layers.JANET(4), layers.Stack(layers.JANET(4)), layers.LSTM(4), layers.CRF(3)):
        assert not compiled(layer).jit_compile
        assert compiled(layer, jit_compile=True).jit_compile
    assert compiled(layers.Bidirectional(layers.JANET(4)), steps=5).jit_compile
    assert not compiled(layers.Bidirectional(layers.LSTM(4)), steps=5).jit_compile
    assert not keras.Sequential([keras.Input((None, 3)), layers.JANET(4)]).jit_compile  # `predict` asks this


def test_fifty_lengths_take_a_few_traces(monkeypatch):
    layer = layers.JANET(4)
    traces = []
    model = compiled(layer)
    monkeypatch.setattr(layer, "job", lambda *args, job=layer.job: traces.append(args) or job(*args))
    for steps in range(1, 51):
        model.train_on_batch(np.ones((2, steps, 3)), np.ones((2, 4)))
    assert not model.jit_compile and 1 <= len(traces) <= 4


def test_exports_hold_no_cudnn(tmp_path):
    recurrent = layers.Bidirectional(layers.LSTM(4, use_cudnn=True))
    model = keras.Sequential(
        [keras.Input((None,), dtype="int32"), keras.layers.Embedding(9, 3, mask_zero=True), recurrent]
    )
    model.export(tmp_path / "export", verbose=False)
    assert_core_ops_only(tmp_path / "export")

    module = tf.Module()
    module.weights = [weight.value for weight in model.weights]
    module.serve = tf.function(
        lambda ids: model(ids), input_signature=[tf.TensorSpec([None, None], tf.int32)]
    )
    for_gpu = module.serve.get_concrete_function()
    tf.saved_model.save(module, tmp_path / "module")
    assert_core_ops_only(tmp_path / "module")
    with pytest.raises(ValueError, match="Save the `tf.function` itself"):
        tf.saved_model.save(module, tmp_path / "refused", for_gpu)
