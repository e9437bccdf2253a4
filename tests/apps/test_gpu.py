"""The apps as they would be traced for a GPU, and under another global dtype policy."""

import functools

import keras
import pytest
import tensorflow as tf
from exports import assert_core_ops_only, nodes_of
from tensorflow.python.framework import kernels

from recurra.apps import classify, forecast, pipeline, samples, tag, translate
from recurra.apps.serving import export, rules
from recurra.apps.training.step import Step

SMALL = {"units": 8, "layers": 2}
NAMES = [first + second for first in "ABCDEF" for second in "aeiou"]
APPS = {
    "classify": lambda **options: classify.train(samples.path("classify.tsv"), **options),
    "tag": lambda **options: tag.train(samples.path("tag.txt"), **options),
    "spans": lambda **options: tag.train([([n, "left"], ["B-PER", "O"]) for n in NAMES], **options),
    "trees": lambda out, **_: classify.train(write_trees(out), out=out, units=8),
    "translate": lambda **options: translate.train(samples.path("translate.tsv"), **options),
    "forecast": lambda **options: forecast.train(samples.path("forecast.csv"), horizon=3, **options),
}


def write_trees(folder):
    lines = (f"({n % 2} (1 {name}) (0 (1 left) (0 early)))\n" for n, name in enumerate(NAMES))
    (folder / "trees.txt").write_text("".join(lines))
    return folder / "trees.txt"


class Traced(Exception):
    """Ends a run before its first step, with its task and that step's graph."""


def trace(app, monkeypatch, **options):
    def fit(task, examples, recipe, run, *_):
        raise Traced(task, Step(task, recipe, run.strategy)._function.graph.as_graph_def())

    monkeypatch.setattr(pipeline, "fit", fit)
    with pytest.raises(Traced) as stopped:
        APPS[app](**SMALL | options)
    return stopped.value.args


@functools.cache
def kernels_of(op):
    return kernels.get_registered_kernels_for_op(op).kernel


def has_gpu_kernel(node):
    def allows(constraint):
        value = node.attr[constraint.name]
        allowed = constraint.allowed_values.list
        return value.type in allowed.type if allowed.type else value.s in allowed.s

    return any(
        kernel.device_type in ("GPU", "DEFAULT") and all(map(allows, kernel.constraint))
        for kernel in kernels_of(node.op)
    )


@pytest.mark.skipif(not tf.test.is_built_with_cuda(), reason="this TensorFlow lists no GPU kernels")
@pytest.mark.parametrize("app", APPS)
def test_a_gpu_can_run_the_whole_training_step(app, gpu_in_sight, monkeypatch, tmp_path, caplog):
    caplog.set_level("INFO", "recurra")
    _, graph = trace(app, monkeypatch, out=tmp_path)
    nodes = [node for node in nodes_of(graph) if not node.name.endswith("/data_0")]  # an assertion's message
    assert app == "trees" or "CudnnRNNV3" in {node.op for node in nodes}
    assert not {(node.op, node.name) for node in nodes if not has_gpu_kernel(node)}
    assert "Training on a mock GPU.\n" in caplog.text


@pytest.mark.parametrize(
    ("app", "cell"),
    [("classify", "lstm"), ("classify", "keras-lstm"), ("tag", "keras-gru"), ("forecast", "keras-gru")],
)
def test_what_trained_on_a_gpu_is_exported_for_any_device(app, cell, gpu_in_sight, monkeypatch, tmp_path):
    task, graph = trace(app, monkeypatch, out=tmp_path, cell=cell, layers=1)
    assert "CudnnRNNV3" in {node.op for node in nodes_of(graph)}
    signature = export._trace("serving_default", task.endpoints()["serving_default"])
    nodes = nodes_of(signature.graph.as_graph_def())
    assert not [node.op for node in nodes if "Cudnn" in node.op or node.device]


def test_a_failed_export_leaves_the_trained_model_to_go_on_from(tmp_path, monkeypatch, caplog):
    def refuse(version):
        raise rules.ExportError("Expected core ops.")

    with monkeypatch.context() as patch, pytest.raises(rules.ExportError):
        patch.setattr(rules, "check_core_ops", refuse)
        APPS["classify"](out=tmp_path, units=8, epochs=1)
    kept = tmp_path / "run" / "unpublished" / "model.keras"
    assert str(kept) in caplog.text and not (tmp_path / "1").exists()
    assert APPS["classify"](out=tmp_path, start_from=kept, epochs=1).dev_figures["accuracy"] > 0.7
    assert not kept.exists()


def test_a_global_half_precision_policy_changes_nothing(tmp_path):
    keras.config.set_dtype_policy("mixed_float16")
    try:
        trained = APPS["classify"](out=tmp_path, units=8, epochs=1)
        assert keras.config.dtype_policy().name == "mixed_float16"
        model = keras.saving.load_model(tmp_path / "run" / "model.keras")
    finally:
        keras.config.set_dtype_policy("float32")
    assert {layer.compute_dtype for layer in model._flatten_layers()} == {"float32"}
    assert trained.dev_figures["accuracy"] > 0.7
    assert_core_ops_only(tmp_path / "1")


@pytest.mark.skipif(not tf.config.get_visible_devices("GPU"), reason="needs a GPU")
@pytest.mark.parametrize("cell", ["lstm", "keras-lstm", "janet"])
@pytest.mark.parametrize("app", ["classify", "tag", "translate", "forecast"])
def test_training_on_a_real_gpu(app, cell, tmp_path):
    APPS[app](out=tmp_path, cell=cell)
    assert_core_ops_only(tmp_path / "1")
