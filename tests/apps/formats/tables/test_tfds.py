import numpy as np
import pytest
import tensorflow_datasets as tfds
from tensorflow_datasets.core import constants
from tensorflow_datasets.core.utils import gcs_utils

from recurra.apps.errors import UserError
from recurra.apps.formats import (
    Skipped,
    dev_source,
    evaluation_source,
    read_labelled,
    read_pairs,
    read_tagged,
)

Text = tfds.features.Text
Sequence = tfds.features.Sequence
ClassLabel = tfds.features.ClassLabel


class RecurraToy(tfds.core.GeneratorBasedBuilder):
    """Has a field for every app, with the quirks of the real datasets, and no supervised keys."""

    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        features = {
            **{name: Text() for name in ("text", "source_sentence", "target_sentence")},
            **{name: Sequence(Text()) for name in ("tokens", "head", "misc", "feats")},
            "label": ClassLabel(names=["neg", "pos"]),
            "upos": Sequence(ClassLabel(names=["AUX", "PART", "PUNCT", "_"])),
        }
        return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

    def _split_generators(self, dl_manager):
        return {"train": self._generate_examples([1, -1]), "validation": self._generate_examples([0])}

    def _generate_examples(self, labels):
        example = {
            "text": "Don't!",
            "source_sentence": "Nicht!\n",
            "target_sentence": "Don't!\n",
            "tokens": ["Don't", "Do", "n't", "!"],
            "upos": ["_", "AUX", "PART", "PUNCT"],
            "head": ["None", "0", "1", "1"],
            "misc": ["{'SpaceAfter': 'No'}", "None", "None", "None"],
            "feats": ["None", "{'Mood': 'Imp', 'VerbForm': 'Fin'}", "None", "None"],
        }
        for key, label in enumerate(labels):
            yield key, {**example, "label": label}


class RecurraNested(tfds.core.GeneratorBasedBuilder):
    """Its test split hides the labels, as GLUE's does."""

    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        features = {
            "label": ClassLabel(names=["neg", "pos"]),
            "translation": tfds.features.Translation(["de", "en"]),
            "talk": tfds.features.TranslationVariableLanguages(["fr", "nl"]),
            "vector": tfds.features.Tensor(shape=(2,), dtype=np.int32),
        }
        return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

    def _split_generators(self, dl_manager):
        labels = {"train": 1, "validation": 0, "test": -1}
        return {split: self._generate_examples(label) for split, label in labels.items()}

    def _generate_examples(self, label):
        texts = {"translation": {"de": "Hund", "en": "dog"}, "talk": {"nl": "hond"}}
        yield 0, texts | {"label": label, "vector": [1, 2]}


@pytest.fixture(autouse=True, scope="module")
def offline(tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("tfds"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TFDS_DATA_DIR", folder)
        patch.setattr(constants, "DATA_DIR", folder)
        patch.setattr(gcs_utils, "_is_gcs_disabled", True)
        yield


def test_label_names_come_from_the_features_and_unlabelled_rows_are_counted(capsys):
    skipped = Skipped()
    assert list(read_labelled("tfds:recurra_toy", skipped=skipped)) == [("Don't!", ("pos",), None)]
    assert skipped.counts == {"no label": 1}
    assert capsys.readouterr().out == ""


def test_splits():
    assert (
        dev_source("tfds:recurra_toy")
        == evaluation_source("tfds:recurra_toy")
        == "tfds:recurra_toy:validation"
    )
    assert dev_source("tfds:recurra_toy:train") is dev_source("train.csv") is None
    assert [example.labels for example in read_labelled("tfds:recurra_toy:1.0.0:validation[:1]")] == [
        ("neg",)
    ]


def test_a_test_split_with_no_labels_is_passed_over(caplog):
    caplog.set_level("INFO", "recurra")
    assert evaluation_source("tfds:recurra_nested") == "tfds:recurra_nested:validation"
    assert "the test split has no labels" in caplog.text
    assert "left out vector" in caplog.text


def test_nested_translations_are_columns():
    source = "tfds:recurra_nested"
    columns = {"source_column": "translation.en", "target_column": "talk.nl"}
    assert list(read_pairs(source, **columns)) == [("dog", "hond")]
    assert list(read_pairs(source, **columns | {"target_column": "translation.de"})) == [("dog", "Hund")]


def test_multiword_rows_are_not_words():
    (sentence,) = read_tagged("tfds:recurra_toy:validation")
    assert sentence[:3] == (["Do", "n't", "!"], ["AUX", "PART", "PUNCT"], "Don't!")
    (sentence,) = read_tagged("tfds:recurra_toy:validation", column="feats")
    assert sentence.tags == ["Mood=Imp|VerbForm=Fin", "_", "_"]


def test_pairs_lose_their_trailing_newlines():
    assert list(read_pairs("tfds:recurra_toy:validation")) == [("Nicht!", "Don't!")]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("tfds:recurra_toy:test", "splits are: train, validation"),
        ("tfds:recurra_toy:train[:0]", r"'train\[:0\]' selects no examples \(train has 2"),
        ("tfds:recurra_toy:train[:1%]", "selects no examples"),
        ("tfds:recurra_toy:train+test[:1]", "no split 'test'"),
        ("tfds:recurra_tyo", "no dataset"),
        ("tfds:", "Expected"),
    ],
)
def test_wrong_names(source, message):
    with pytest.raises(UserError, match=message):
        list(read_labelled(source))
