import shutil
import zipfile

import keras
import numpy as np
import pytest
from toy_task import ToyModel

from recurra.apps.errors import UserError
from recurra.apps.versions import model_file
from recurra.apps.versions.continuing import copy_weights
from recurra.apps.versions.earlier import load_earlier


@pytest.fixture
def out(tmp_path):
    (tmp_path / "run").mkdir()
    model_file.save_model(ToyModel(labels=["01", "NA"]), tmp_path / "run/model.keras")
    return tmp_path


@pytest.mark.parametrize("name", ["", "run", "run/model.keras"])
def test_finds_the_model(out, name):
    assert load_earlier(out / name, ToyModel).model.labels == ["01", "NA"]


def test_refuses_what_it_cannot_continue(out, monkeypatch):
    with pytest.raises(UserError, match="No model to train from"):
        load_earlier(out / "11")
    with pytest.raises(UserError, match="holds a ToyModel"):
        load_earlier(out, keras.Sequential)
    ToyModel().save(out / "plain.keras")
    shutil.copy(__file__, out / "text.keras")
    for name in ("plain.keras", "text.keras"):
        with pytest.raises(UserError, match="not a model that Recurra trained"):
            load_earlier(out / name)
    monkeypatch.setattr(model_file, "FORMAT_VERSION", 99)
    model_file.save_model(ToyModel(), out / "newer.keras")
    with pytest.raises(UserError, match="has format 99"):
        load_earlier(out / "newer.keras")


def test_runs_no_code_from_the_file(tmp_path, capsys):
    layer = keras.layers.Lambda(lambda x: print("ran") or x)
    model_file.save_model(keras.Sequential([keras.Input([1]), layer]), tmp_path / "lambda.keras")
    with zipfile.ZipFile(tmp_path / "import.keras", "w") as archive:
        archive.comment = model_file.STAMP + b"1"
        archive.writestr("config.json", '{"module": "this", "class_name": "Model", "config": {}}')
    capsys.readouterr()
    for name in ("lambda.keras", "import.keras"):
        with pytest.raises(UserError, match="Cannot load"):
            load_earlier(tmp_path / name)
    assert capsys.readouterr().out == ""


def test_old_labels_keep_their_logits_when_more_are_added():
    old = ToyModel(["a", "b"])
    new = ToyModel(["a", "b", "c"])
    ids = np.array([[3, 4, 5]])
    copy_weights(old, new)
    np.testing.assert_allclose(new(ids)[:, :2], old(ids), atol=1e-6)
    with pytest.raises(ValueError, match="at least"):
        copy_weights(new, old)
