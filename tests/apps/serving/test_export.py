import json
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
import tensorflow as tf
from exports import answer_elsewhere, assert_core_ops_only

from recurra.apps.errors import UserError
from recurra.apps.serving import load
from recurra.apps.serving.export import STAGING, Endpoint, publish
from recurra.apps.serving.folders import METADATA_FILE
from recurra.apps.serving.load import Export
from recurra.apps.serving.rules import ExportError
from recurra.apps.serving.warmup import WARMUP_FILE, read_warmup


def publish_function(out, function=lambda x: {"y": 2 * x}, check=lambda export: None, shape=(None,)):
    endpoint = Endpoint(function, {"x": tf.TensorSpec(shape)}, {"x": np.ones(2)})
    return publish(out, {"serving_default": endpoint}, {"app": "test", "labels": ["是"]}, check)


def folders(out):
    return sorted(path.name for path in out.iterdir() if path.is_dir())


def test_a_moved_export_answers_without_the_project_and_holds_its_weights_once(tmp_path):
    model = keras.Sequential(
        [keras.layers.Embedding(3, 500), keras.layers.Dropout(0.5), keras.layers.Dense(2)]
    )
    model.compile("adam", "mse")
    model.train_on_batch(np.array([1, 2]), np.ones((2, 2)))
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a", "é"], [1, 2]), 0)
    offset = tf.constant([1.0, 2.0])
    texts = {"text": np.array(["é", "a", "?"])}
    endpoint = Endpoint(
        lambda text: {"y": model(table.lookup(text)) + offset},
        {"text": tf.TensorSpec([None], tf.string)},
        texts,
    )
    version = publish(tmp_path / "out", {"one": endpoint, "two": endpoint}, {}, lambda export: None)
    moved = version.rename(tmp_path / "moved")

    assert_core_ops_only(moved)
    embeddings, kernel, bias = model.get_weights()
    for answer in answer_elsewhere([(moved, "one", texts), (moved, "two", texts)]):
        np.testing.assert_allclose(answer["y"], embeddings[[2, 1, 0]] @ kernel + bias + [1, 2], atol=1e-5)
    stored = [shape for _, shape in tf.train.list_variables(str(moved / "variables/variables")) if shape]
    assert sorted(stored) == [[2], [3, 500], [500, 2]]


def test_versions_count_up_and_the_latest_loads(tmp_path):
    publish_function(tmp_path).rename(tmp_path / "9")
    (tmp_path / STAGING / "variables").mkdir(parents=True)  # as a killed run leaves it
    assert publish_function(tmp_path, lambda x: {"y": 3 * x}) == tmp_path / "10"
    assert folders(tmp_path) == ["10", "9"]
    assert Export(tmp_path).run("serving_default", x=[1])["y"] == [3]
    assert Export(tmp_path / "9", app="test").metadata == {"app": "test", "labels": ["是"]}


def test_two_runs_at_once_get_a_version_each(tmp_path):
    with ThreadPoolExecutor(2) as pool:
        versions = list(pool.map(lambda k: publish_function(tmp_path, lambda x: {"y": k * x}), [2, 3]))
    assert [Export(version).run("serving_default", x=[1])["y"][0] for version in versions] == [2, 3]


def test_nothing_has_a_number_until_the_check_passes(tmp_path):
    def check(export):
        assert folders(tmp_path) == [STAGING]
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        publish_function(tmp_path, check=check)
    assert folders(tmp_path) == []


def test_a_failed_write_is_one_message_and_keeps_the_last_version(tmp_path):
    resource = pytest.importorskip("resource")
    publish_function(tmp_path)
    weights = tf.Variable(tf.ones(2**22))
    limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**23, limit[1]))  # fails the write as a full disk does
    try:
        with pytest.raises(UserError, match="could not be written"):
            publish_function(tmp_path, lambda x: {"y": x * weights[0]})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limit)
        signal.signal(signal.SIGXFSZ, handler)
    assert folders(tmp_path) == ["1"]
    assert Export(tmp_path).run("serving_default", x=[1])["y"] == [2]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: {"y": tf.function(tf.sin, jit_compile=True)(x)}, "_XlaMustCompile"),
        (lambda x: {"y": tf.map_fn(lambda v: tf.numpy_function(np.sin, [v], tf.float32), x)}, "PyFunc"),
        (lambda x: {"y": tf.reduce_sum(x)}, "batch axis"),
        (lambda x: {"y": tf.ragged.range(x)}, "dense"),
        (lambda x: {"y": x[1:]}, "2 rows"),
    ],
)
def test_a_broken_rule_publishes_nothing(tmp_path, function, message):
    with pytest.raises(ExportError, match=message):
        publish_function(tmp_path, function)
    assert folders(tmp_path) == []


def test_warmup_is_a_prediction_log(models):
    (record,) = tf.data.TFRecordDataset(str(models / "tag/1" / WARMUP_FILE)).as_numpy_iterator()
    tensor = tf.make_tensor_proto(["a b", "é"]).SerializeToString()
    assert len(tensor) == 17
    # predict_log (6) { request (1) { model_spec (1) { signature_name (3) }, inputs (2) { key, value } } }
    assert record == b"\x32\x30\x0a\x2e\x0a\x11\x1a\x0fserving_default\x12\x19\x0a\x04text\x12\x11" + tensor
    ((signature, inputs),) = read_warmup(models / "tag/1")
    assert (signature, inputs["text"].tolist()) == ("serving_default", [b"a b", "é".encode()])


def test_the_wrong_model_is_refused_by_name(models, tmp_path):
    with pytest.raises(UserError, match="a tag model. Expected a classify model"):
        Export(models / "tag", app="classify")
    with pytest.raises(UserError, match="no model here"):
        Export(tmp_path / "missing")
    with pytest.raises(UserError, match="It has: serving_default"):
        Export(models / "tag").run("step")
    version = shutil.copytree(models / "tag/1", tmp_path / "1")
    (version / "saved_model.pb").write_bytes(b"cut short")
    with pytest.raises(UserError, match="cannot be loaded"):
        Export(tmp_path)
    (version / METADATA_FILE).write_text(json.dumps({"format_version": 99}))
    with pytest.raises(UserError, match="format version 99.*Upgrade"):
        Export(tmp_path)


def test_map_texts_keeps_order_drops_padding_and_reads_little_ahead(models, monkeypatch):
    monkeypatch.setattr(load, "WINDOW_TEXTS", 20)
    monkeypatch.setattr(load, "BATCH_ROWS", 3)
    texts = [" ".join([f"é{i}\0"] * (1 + i * 7 % 30)) for i in range(105)]
    source = iter(texts)
    rows = Export(models / "tag").map_texts("serving_default", source)
    first = next(rows)
    assert source.__length_hint__() == 105 - 40
    assert [row["tokens"] for row in (first, *rows)] == [text.split(" ") for text in texts]
