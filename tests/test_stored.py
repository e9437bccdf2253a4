"""What users stored with each format version still opens, and answers as it did. See `stored/make.py`."""

import json
import re
import shutil
import tarfile
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

from recurra.apps import classify, forecast, pipeline, tag, translate
from recurra.apps.classify.featuriser import EncoderFeaturiser
from recurra.apps.classify.signatures import EncodedSignatures, SequenceSignatures
from recurra.apps.errors import UserError
from recurra.apps.forecast.signatures import Signatures as ForecastSignatures
from recurra.apps.format_version import FORMAT_VERSION
from recurra.apps.serving.warmup import read_warmup
from recurra.apps.tag.signatures import Signatures as TagSignatures
from recurra.apps.training.settings import EncoderSettings
from recurra.apps.translate.signatures import Signatures as TranslateSignatures
from recurra.apps.versions.earlier import load_earlier
from recurra.apps.versions.encoders import encoder_for

APPS = {"classify": classify, "tag": tag, "translate": translate, "forecast": forecast}
SERVING_DEFAULT = {
    "classify": lambda network, encoder: (
        (
            EncodedSignatures(network, EncoderFeaturiser(encoder)) if encoder else SequenceSignatures(network)
        ).classify
    ),
    "tag": lambda network, encoder: TagSignatures(network, encoder).tag_raw,
    "translate": lambda network, _: TranslateSignatures(network).translate,
    "forecast": lambda network, _: ForecastSignatures(network).forecast,
}
FIRST_MODELS = ["classify", "tag", "spans", "translate", "forecast"]
MODELS = {1: FIRST_MODELS, 2: FIRST_MODELS, 3: ["classify", "encoded", "encoded_tags", "student"]}
CASES = [(version, name) for version in range(1, FORMAT_VERSION + 1) for name in MODELS[version]]


@pytest.fixture(params=MODELS)
def stored(request, tmp_path, monkeypatch):
    """Unpacks a version's files into the working folder, and gives the record of its models."""
    with tarfile.open(Path(__file__).parent / f"stored/format-{request.param}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return json.loads(Path("models.json").read_text("utf-8"))


def close_to(value, tolerance):
    return pytest.approx(value, rel=tolerance, abs=tolerance) if isinstance(value, float) else value


def assert_alike(model, record, tolerance):
    answers = model.predict(record["questions"])
    answers = answers.to_dict("list") if record["app"] == "forecast" else answers
    for found, expected in zip(*map(tf.nest.flatten, (answers, record["answers"])), strict=True):
        assert found == close_to(expected, tolerance)


def test_layers(stored):
    batch, *expected = np.load("layers.npz").values()
    for found, values in zip(keras.saving.load_model("layers.keras")(batch), expected, strict=True):
        np.testing.assert_allclose(found, values, atol=1e-4)


@pytest.mark.parametrize(("stored", "name"), CASES, indirect=["stored"])
def test_an_export_and_its_keras_model(stored, name):
    record = stored[name]
    model = APPS[record["app"]].load(f"{name}/finished")
    assert_alike(model, record, 1e-4)

    ((key, request),) = dict(read_warmup(model.path))["serving_default"].items()
    earlier = load_earlier(f"{name}/finished")
    signature = SERVING_DEFAULT[record["app"]](earlier.model, encoder_for(EncoderSettings(), earlier))
    from_keras = signature(tf.constant(request))
    for output, values in model.export.run("serving_default", **{key: request}).items():
        assert np.ravel(from_keras[output]).tolist() == [close_to(v, 1e-3) for v in values.ravel().tolist()]


class Trained(Exception):
    """Ends a run before its export, which takes longer than the training."""


@pytest.mark.parametrize(("stored", "name"), CASES, indirect=["stored"])
def test_an_interrupted_run_ends_as_the_unbroken_one_did(stored, name, capsys, monkeypatch):
    record = stored[name]
    publish = pipeline._publish

    def stop(run, task, *arguments):
        if record["app"] == "classify":
            return publish(run, task, *arguments)
        raise Trained(task.model)

    monkeypatch.setattr(pipeline, "_publish", stop)
    try:
        resumed = APPS[record["app"]].train(
            record["data"], out=f"{name}/interrupted", resume=True, **record["options"]
        )
        assert_alike(resumed, record, 0.05)
    except Trained as stopped:
        (network,) = stopped.args
        for found, expected in zip(
            network.get_weights(), load_earlier(f"{name}/finished").model.get_weights(), strict=True
        ):
            np.testing.assert_allclose(found, expected, atol=0.05)
    assert re.search(r"Resuming at \d+%, after 2[56] steps", capsys.readouterr().err)


@pytest.mark.parametrize("stored", [1], indirect=True)
def test_a_model_that_kept_no_data_asks_for_what_it_would_forget(stored):
    with pytest.raises(UserError, match="lacks its classes 'account', 'refund'.*Give the earlier data"):
        classify.train([(f"parcel {n}", "delivery") for n in range(9)], start_from="classify/finished")
    with pytest.raises(UserError, match="lacks its tags 'DET', 'PRON', 'PUNCT'.*Give the earlier data"):
        tag.train([(["cat", "ate"], ["NOUN", "VERB"])], start_from="tag/finished")


@pytest.mark.parametrize("stored", [1], indirect=True)
def test_it_trains_on_with_that_data_and_can_still_be_rolled_back_to(stored):
    record = stored["spans"]
    out = Path("spans/finished")
    before = load_earlier(out).model.get_weights()
    model = tag.train(record["data"], out=out, start_from=out, epochs=2)
    assert model.predict("Ana Li met us .")["tags"] == ["B-PER", "I-PER", "O", "O", "O"]
    assert "vortle" not in (model.path / "assets.extra/recurra.json").read_text("utf-8")
    shutil.rmtree(model.path)
    np.testing.assert_equal(load_earlier(out).model.get_weights(), before)
    shutil.rmtree(out / "run/versions")
    with pytest.raises(UserError, match="does not hold that version's Keras model"):
        load_earlier(out / "1")


@pytest.mark.parametrize("stored", [1], indirect=True)
def test_an_older_checkpoint_is_refused_for_other_data(stored):
    record = stored["classify"]
    data = Path(record["data"])
    data.write_text(data.read_text("utf-8").replace("parcel", "packet"), "utf-8")
    with pytest.raises(UserError, match="Cannot resume"):
        classify.train(data, out="classify/interrupted", resume=True, **record["options"])
