"""`--encoder`, `--teacher` and cross-validation."""

import random
import shutil

import numpy as np
import pytest
from exports import assert_portable
from sklearn.linear_model import LogisticRegression
from tiny_encoder import TinyEncoder

from recurra.apps import classify
from recurra.apps.classify import propagation, summary
from recurra.apps.classify.options import Options
from recurra.apps.classify.preparation import prepare
from recurra.apps.classify.teachers import ExportedTeacher
from recurra.apps.errors import UserError
from recurra.apps.format_version import FORMAT_VERSION

QUICK = {"units": 8, "epochs": 3, "batch_size": 16}
FILLERS = ["the", "a", "my", "one", "some", "that", "this", "your"]
TOPICS = ["parcel", "money", "password"]


def texts_about(topic, count, seed=0):
    rng = random.Random(f"{topic} {seed}")
    return [" ".join([*rng.sample(FILLERS, 2), topic, *rng.sample(FILLERS, 2)]) for _ in range(count)]


DATA = [(text, topic) for topic in TOPICS for text in texts_about(topic, 15)]
QUESTIONS = [f"where is {topic}" for topic in TOPICS]


def labels(model, texts=QUESTIONS):
    return [answer["label"] for answer in model.predict(texts)]


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return TinyEncoder().save(tmp_path_factory.mktemp("encoders") / "tiny")


@pytest.fixture(scope="module")
def encoded(encoder, tmp_path_factory):
    """Its encoder's folder is gone."""
    folder = tmp_path_factory.mktemp("encoded")
    model = classify.train(
        DATA, encoder=shutil.copytree(encoder, folder / "tiny"), out=folder / "out", **QUICK
    )
    shutil.rmtree(folder / "tiny")
    return model


def test_the_export_holds_the_encoder_and_reads_any_length(encoded):
    assert labels(encoded) == TOPICS
    assert labels(encoded, ["the money " * 2000 + "money"]) == ["money"]
    assert_portable([encoded.path])
    assert "45 cross-validated examples" in (encoded.path.parent / "run/report.html").read_text("utf-8")


def test_it_trains_on_with_the_encoder_that_it_kept_and_two_examples_make_a_class(encoded, tmp_path):
    with pytest.raises(UserError, match="--encoder cannot change.*tiny, with other weights"):
        classify.train(
            DATA, start_from=encoded.path, encoder=TinyEncoder(seed=1).save(tmp_path / "b"), out=tmp_path
        )
    pair = [("the engine", "engine"), ("my engine is a engine", "engine")]
    later = classify.train(pair, start_from=encoded.path, out=tmp_path, **QUICK)
    assert labels(later, [*QUESTIONS, "engine"]) == [*TOPICS, "engine"]


def test_a_student_learns_words_that_only_unlabelled_text_has(encoder, tmp_path, caplog):
    caplog.set_level("INFO", "recurra")
    related = dict(zip(TOPICS, ["box", "cash", "login"], strict=True))
    unlabelled = [
        f"{text} {word}" for topic, word in related.items() for text in texts_about(topic, 30, seed=1)
    ]
    unlabelled += [DATA[0][0].upper(), ""]
    student = classify.train(DATA, teacher=encoder, unlabelled=unlabelled, out=tmp_path, **QUICK)
    assert labels(student, list(related.values())) == TOPICS
    assert b"frozen_encoder_" not in (student.path / "saved_model.pb").read_bytes()
    assert "Teaching 90 of the 91 unlabelled texts" in caplog.text
    assert [line.split()[0] for line in caplog.messages if line.startswith(("teacher ", "student "))] == [
        "teacher",
        "student",
    ]
    with pytest.raises(UserError, match="learnt from tiny, and would forget"):
        classify.train(DATA, start_from=tmp_path, out=tmp_path)


def test_no_fold_is_taught_copies_of_what_it_is_scored_on(encoded, tmp_path):
    data = [
        (f"{topic} {chr(0x4E00 + 20 * k + n)}", topic) for k, topic in enumerate(TOPICS) for n in range(10)
    ]
    task = prepare(Options(data, teacher=encoded.path, out=tmp_path, units=8), FORMAT_VERSION)
    assert len(task.train) > 5 * len(data)
    for rehearsal, held_out in zip(task.rehearsals, task.plan.held_out, strict=True):
        taught = b"".join(
            task.subwords.decode(ids[None]).numpy()[0] for ids, _ in rehearsal.examples
        ).decode()
        assert held_out and {text[-1] for text, _ in data if text[-1] not in taught} == {
            e.text[-1] for e in held_out
        }


def test_an_export_teaches_only_its_own_classes(encoded):
    with pytest.raises(UserError, match="only one of them has 'password'"):
        ExportedTeacher(encoded.path, TOPICS[:2], False)
    (lessons,) = ExportedTeacher(encoded.path, TOPICS, False).teach(QUESTIONS, [0])
    assert lessons.argmax(axis=1).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"unlabelled": ["a"]}, "needs a --teacher"),
        ({"encoder": "a", "teacher": "b"}, "Give --encoder to export the large model"),
        ({"encoder": "a", "pretrained": "b"}, "Leave out --pretrained"),
    ],
)
def test_options_that_do_not_go_together(options, message):
    with pytest.raises(UserError, match=message):
        classify.train(DATA, **options)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_logistic_regression_matches_scikit_learn(monkeypatch):
    monkeypatch.setattr(summary, "PENALTY", 1.0)  # its default
    rng = np.random.default_rng(0)
    features = rng.normal(size=(60, 4)).astype("float32")
    classes = rng.integers(3, size=60)
    kernel, bias = summary.fit_logistic(features, classes[:, None] == np.arange(3), multi_label=False)
    expected = LogisticRegression(fit_intercept=False).fit(np.c_[features, np.ones(60)], classes).coef_.T
    np.testing.assert_allclose(np.vstack([kernel, bias]), expected, atol=5e-3)


def test_an_answer_is_drawn_to_its_neighbours_and_never_to_a_held_out_label(monkeypatch):
    monkeypatch.setattr(propagation, "NEIGHBOURS", 3)
    points = np.array([[0.0], [0.1], [5.0], [5.1]])
    graph = propagation.Neighbourhoods(points, labelled=np.array([[0.2], [5.2]]), dev=np.array([[5.2]]))
    unsure = propagation.Answers(np.full((4, 2), 0.5), np.full((1, 2), 0.5), slice(1))
    spread = graph.spread(unsure, np.eye(2, dtype=bool), np.array([True, False]), share=0.6)
    first = 0.5
    for _ in range(propagation.PASSES):
        first = 0.4 * 0.5 + 0.6 * (2 * first + 1) / 3
    np.testing.assert_allclose(spread.taught[:, 0], [first, first, 0.5, 0.5], atol=1e-6)
    np.testing.assert_allclose(spread.dev, 0.5)
