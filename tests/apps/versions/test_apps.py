"""Across versions of each app's model: nothing is forgotten, leaked, or replaced by something worse."""

import random
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from recurra.apps import classify, forecast, samples, tag, translate
from recurra.apps.errors import UserError
from recurra.apps.formats import read_labelled, read_pairs, read_tagged
from recurra.apps.modelling.lexicon import hashed
from recurra.apps.versions.earlier import load_earlier
from recurra.apps.versions.standing import accuracy_standing, shortfall

SECRET = "Qzxvortle"
TURBINE = pd.read_csv(samples.path("forecast.csv"))
TEXTS = [(e.text, e.labels[0]) for e in read_labelled(samples.path("classify.tsv"))]
SENTENCES = [s[:2] for s in read_tagged(samples.path("tag.txt"))]
PAIRS = list(read_pairs(samples.path("translate.tsv")))[:500]
WORDS = ["zebra", "lion", "tiger", "otter", "whale"]
# The app, its first data, what is added later, its options, and the figure that must hold.
CASES = {
    "classify": (
        classify,
        [*TEXTS, (f"{SECRET} {SECRET} wants a refund", "refund")],
        [(f"a {a} chased the {b}", "animals") for a in WORDS for b in WORDS if a != b],
        {"units": 16, "epochs": 4},
        "accuracy",
    ),
    "tag": (
        tag,
        [*SENTENCES, ([SECRET, "saw", SECRET], ["PROPN", "VERB", "PROPN"])],
        [
            (["The", a, "saw", "the", b], ["DET", "BEAST", "VERB", "DET", "BEAST"])
            for a in WORDS
            for b in WORDS
        ],
        {"units": 32, "layers": 1, "one_way": True, "epochs": 8, "learning_rate": 0.02},
        "accuracy",
    ),
    "translate": (
        translate,
        [*PAIRS, (f"{SECRET} {SECRET} is here.", f"{SECRET}在这里。")],
        [(f"The {a} and the {b}.", "动物。") for a in WORDS for b in WORDS],
        {"units": 64, "epochs": 14, "batch_size": 32, "learning_rate": 0.01},
        "chrf",
    ),
    "forecast": (
        forecast,
        TURBINE[:1300],
        TURBINE[1300:].assign(power=TURBINE["power"][::-1].to_numpy()[1300:]),
        {"target": "power", "horizon": 6, "units": 16, "epochs": 6},
        "rmse",
    ),
}


@pytest.fixture(scope="module", params=CASES)
def first(request, tmp_path_factory):
    app, data, _, options, _ = CASES[request.param]
    return app.train(data, out=tmp_path_factory.mktemp(request.param), **options)


@pytest.fixture
def out(first, tmp_path):
    return shutil.copytree(first.path.parent, tmp_path / "out")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_new_data_is_learnt_the_old_is_kept_and_a_rollback_goes_back(first, out):
    app, old, new, options, figure = CASES[first.app]
    second = app.train(new, out=out, start_from=out, **options)
    scoring = {"split": "0.8,0,0.2"} if app is forecast else {}
    before, after = (model.evaluate(old, **scoring)[figure] for model in (first, second))
    if app is forecast:
        assert after < 1.1 * before
    else:
        assert after > 0.98 * before and second.evaluate(new)[figure] > 0.9 * before
    with pytest.raises(UserError, match="--units cannot change"):
        app.train(new, out=out, start_from=out, units=8)

    shutil.rmtree(second.path)
    for path in (out, out / "1"):
        earlier = load_earlier(path)
        np.testing.assert_equal(earlier.model.get_weights(), load_earlier(first.path).model.get_weights())
        assert earlier.kept == out / "run/versions/1"
    assert load_earlier(out / "run/model.keras").kept == out / "run/versions/2"


@pytest.mark.parametrize("first", ["classify", "forecast"], indirect=True)
def test_a_run_that_had_no_time_to_learn_changes_nothing(first, out):
    app, data, _, options, _ = CASES[first.app]
    before = contents(out)
    with pytest.raises(UserError, match="Nothing was published: --minutes ran out.*1 stays the newest"):
        app.train(data, out=out, minutes=1e-6, **options)
    assert contents(out) == before


@pytest.mark.parametrize("first", ["classify", "forecast"], indirect=True)
def test_a_model_of_noise_changes_nothing(first, out):
    app, _, _, options, _ = CASES[first.app]
    rng = random.Random(0)
    noise = [(text, rng.choice("abc")) for text, _ in TEXTS]
    if app is forecast:
        noise = TURBINE.assign(power=[rng.random() for _ in TURBINE.index])
    before = contents(out)
    with pytest.raises(UserError, match="Nothing was published: .*no better than a trivial answer"):
        app.train(noise, out=out, **options)
    assert contents(out) == before


@pytest.mark.parametrize("first", ["classify", "tag", "translate"], indirect=True)
def test_an_export_holds_no_trace_of_a_word_that_one_example_has(first):
    held = b"".join(contents(first.path).values())
    word = SECRET.lower()
    pieces = [word[start:stop] for start in range(len(word)) for stop in range(start + 4, len(word) + 1)]
    assert not [piece for piece in pieces if piece.encode() in held.lower()]
    # A tagger's keys differ from these in their last byte alone.
    hashes = hashed(tf.constant([*pieces, f" {word}"])).numpy()
    assert not [key for key in hashes if key.tobytes()[1:] in held]
    if first.app != "translate":
        assert hashed(tf.constant("the")).numpy().tobytes()[1:] in held


@pytest.mark.parametrize("first", ["tag"], indirect=True)
def test_a_run_that_was_cut_short_must_come_near_the_published_version(first):
    def reason(ours, theirs_now):
        task = type("Task", (), {"higher_is_better": True, "measure": lambda *_: {"accuracy": theirs_now}})()
        return shortfall({"accuracy": ours}, task, first.path)

    assert "its accuracy is 0.6" in reason(0.6, 1.0)
    assert not reason(0.95, 1.0) and not reason(0.6, 0.62)
    assert not shortfall({"accuracy": 0.0}, None, Path("nowhere"))


@pytest.mark.parametrize(
    ("pairs", "is_better"),
    [
        ({"aa": 2, "bb": 2}, True),
        ({"aa": 9, "ab": 6, "bb": 8, "ba": 7}, False),  # luck
        ({"aa": 970, "ba": 30}, False),
        ({"aa": 960, "ab": 10, "bb": 12, "ba": 18}, True),  # a rare class is found
    ],
)
def test_an_accuracy_must_beat_both_the_commonest_answer_and_luck(pairs, is_better):
    assert accuracy_standing(Counter({tuple(k): n for k, n in pairs.items()}), "").beats_trivial == is_better
