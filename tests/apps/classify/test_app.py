import json
import random
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from exports import assert_portable, peak_gib
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax

from recurra.apps import classify, samples
from recurra.apps.classify import brackets
from recurra.apps.classify.calibration import fit_mix
from recurra.apps.classify.scores import Scores, answer
from recurra.apps.classify.signatures import SequenceSignatures
from recurra.apps.errors import UserError
from recurra.apps.formats import LabelledText
from recurra.apps.text import normalise
from recurra.apps.versions.earlier import load_earlier
from recurra.layers.trees import balanced, parse_brackets

QUICK = {"units": 16, "epochs": 3, "batch_size": 16}
WORDS = {"01": "apple", "NA": "<b>engine", "5": "河流"}


def rows(labels=WORDS, count=40):
    rng = random.Random(0)
    return [
        (f"{rng.choice(['a', 'the', 'one'])} {WORDS.get(k, k)} {n}", k) for n in range(count) for k in labels
    ]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return classify.train(
        pd.DataFrame(rows(), columns=["Text", "Label"]), out=tmp_path_factory.mktemp("m"), **QUICK
    )


@pytest.fixture(scope="module")
def multi_label(tmp_path_factory):
    data = [
        {"text": f"{a} and {b}", "labels": [x, y]}
        for (a, x), (b, y) in zip(rows(), rows()[::-1], strict=True)
    ]
    options = {"cell": "keras-gru", "pooling": "attention", "multi_label": True}
    return classify.train(data, out=tmp_path_factory.mktemp("multi"), **options, **QUICK)


@pytest.fixture(scope="module")
def trees(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trees")
    phrases = {"(1 good)": 1, "(0 bad)": 0, "(0 (2 not) (1 good))": 0, "(1 (2 not) (0 bad))": 1}
    lines = [f"({k} (2 (2 film) (2 {n})) {phrase})" for n in range(30) for phrase, k in phrases.items()]
    (folder / "trees.txt").write_text("\n".join(lines))
    return classify.train(
        folder / "trees.txt", out=folder, units=16, epochs=15, batch_size=8, learning_rate=0.02
    )


def test_labels_come_back_as_written(model):
    assert [a["label"] for a in model.predict(["my apple", "<B>ENGINE", "一条河流"])] == ["01", "NA", "5"]
    assert sum(model.predict("")["probabilities"].values()) == pytest.approx(1)


def test_the_recurrent_part_learns_what_ngrams_cannot_see(tmp_path):
    """The label is which of two words comes first. They are too far apart, and from the ends, for any n-gram."""
    rng = random.Random(0)

    def example(label):
        filler = [" ".join(rng.choices(["one", "two", "three", "four"], k=2)) for _ in range(3)]
        first, second = ("cat", "dog") if label == "cat first" else ("dog", "cat")
        return f"{filler[0]} {first} {filler[1]} {second} {filler[2]}", label

    data = [example(label) for _ in range(300) for label in ("cat first", "dog first")]
    model = classify.train(data[:500], out=tmp_path, units=16, epochs=8, batch_size=16)
    assert model.evaluate(data[500:])["accuracy"] > 0.95

    texts, labels = zip(*data[500:], strict=True)
    network = load_earlier(tmp_path).model
    scores = SequenceSignatures(network).scores(tf.constant(texts))
    recurrent, linear = (np.mean(np.take(network.config.labels, np.argmax(s, 1)) == labels) for s in scores)
    assert recurrent > 0.95 and linear < 0.7


def test_the_end_of_a_long_document_is_read(model):
    filler = "the one " * 3000
    assert [a["label"] for a in model.predict([filler + "apple " * 40, filler + "河流 " * 40])] == ["01", "5"]


def test_exports_are_portable(model, multi_label, trees):
    assert_portable([model.path, multi_label.path, trees.path])


def test_the_report_keeps_markup_as_text(model):
    report = (model.path.parent / "run/report.html").read_text("utf-8")
    assert "Confusions" in report and "<b>engine" not in report


def test_predict_and_evaluate_commands(model, recurra, tmp_path):
    lines = recurra("classify", "predict", model.path.parent, stdin="apple\n\n河流\n").splitlines()
    assert len(lines) == 3 and lines[0].startswith("01\t") and lines[2].startswith("5\t")
    (tmp_path / "test.csv").write_text("label;text\n01;an apple\nnew;an apple\n")
    figures = json.loads(recurra("classify", "evaluate", model.path, tmp_path / "test.csv", "--json"))
    assert (figures["accuracy"], figures["per_class"]["01"]["precision"]) == (0.5, 0.5)
    assert "majority_baseline" in recurra("classify", "evaluate", model.path, tmp_path / "test.csv")


def test_multi_label(multi_label):
    assert multi_label.predict("the apple 3 and a 河流 7")["labels"] == ["01", "5"]


def test_trees_compose_and_take_plain_text(trees):
    texts = [
        "(2 (2 (2 film) (2 1)) (2 (2 not) (2 good)))",
        "film 1 not bad",
        "(" * 4 + " unbalanced",
        "(2 " * 5000 + "x" + ")" * 5000,
    ]
    answers = trees.predict(texts)
    assert [a["label"] for a in answers[:2]] == ["0", "1"] and all(0 < a["score"] <= 1 for a in answers)


def test_every_row_gets_an_answer_from_the_column_that_training_read(model, recurra, tmp_path):
    frame = pd.DataFrame({"body": ["apple", "apple", "apple"], "Text": ["河流", None, "<b>engine"]})
    answers = model.predict(frame)
    assert answers == model.predict(frame["Text"]) == model.predict(["河流", None, "<b>engine"])
    assert [answers[0]["label"], answers[2]["label"]] == ["5", "NA"]
    assert answers[1]["probabilities"] == pytest.approx(model.predict("")["probabilities"], abs=1e-6)
    assert [answer["label"] for answer in model.predict(frame, text="body")] == ["01"] * 3
    with pytest.raises(SystemExit, match="2"):
        recurra("classify", "predict", model.path, "--text", "body", "--text", "Text")


def test_a_pipe_is_answered_row_by_row(model):
    command = [sys.executable, "-m", "recurra.apps", "classify", "predict", model.path, "--text", "say"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8"
    ) as process:
        watchdog = threading.Timer(120, process.kill)
        watchdog.start()
        for lines, label in [("id,say\n1,apple\n", "01\t"), (",\n", ""), ("3,河流\n", "5\t")]:
            print(lines, end="", file=process.stdin, flush=True)
            assert (answer := process.stdout.readline()) and answer.startswith(label)
        watchdog.cancel()
    assert process.returncode == 0


def test_rows_before_a_bad_one_keep_their_answers(model, recurra, capsys, tmp_path):
    (tmp_path / "a.txt").write_text("apple\n" + "x" * 2_000_001)
    with pytest.raises(SystemExit, match="line 2: the text has 2,000,001 bytes"):
        recurra("classify", "predict", model.path, tmp_path / "a.txt")
    assert capsys.readouterr().out.startswith("01\t")


def test_a_long_text_takes_bounded_memory(model, tmp_path):
    assert peak_gib(tmp_path, "classify", model.path, "!" * 300_000) < 1.5


def test_an_export_refuses_what_is_past_its_limits(model, trees):
    for export, texts in [
        (model, ["x" * 2_000_001]),
        (model, ["x" * 1_500_000] * 2),
        (trees, ["x" * 50_001]),
    ]:
        with pytest.raises(tf.errors.InvalidArgumentError, match="The limits are"):
            export.export.run("serving_default", text=texts)
    with pytest.raises(UserError, match="^The limit for a tree is 5,000 levels.$"):
        trees.predict("(2 " * 5002 + "x" + ")" * 5002)


def test_random_labels_score_as_chance_on_their_own_file(tmp_path):
    rng = random.Random(0)
    words = [f"w{n}" for n in range(200)]
    data = [(" ".join(rng.sample(words, 4)), rng.choice("ab")) for _ in range(1000)]
    data += [(text.upper(), label) for text, label in data]
    assert classify.train(data, data, out=tmp_path, units=8, epochs=2).dev_figures["accuracy"] < 0.7
    assert "left out, as training has them</dt><dd>2,000" in (tmp_path / "run/report.html").read_text("utf-8")


def test_compare(recurra):
    options = ["--cell", "JANET", "--cell", "peephole", "--epochs", 1, "--units", 8, "--pooling", "last"]
    table = json.loads(recurra("classify", "compare", samples.path("classify.tsv"), *options, "--json"))[
        "cell"
    ]
    assert list(table) == ["janet", "peephole-lstm"]
    assert all(row["accuracy"] > 0.5 and row["latency_ms"] > 0 < row["size_mb"] for row in table.values())


def test_one_class_is_refused(tmp_path):
    with pytest.raises(UserError, match="two classes"):
        classify.train(rows(["01"]), out=tmp_path)


def test_scores():
    scores = Scores()
    for true, p in [("a", 0.95), ("a", 0.95), ("b", 0.95), ("b", 0.35)]:
        scores.add(LabelledText("", (true,), None), answer({"a": p, "b": 1 - p}, False))
    expected = {"accuracy": 0.75, "macro_f1": (0.8 + 2 / 3) / 2, "calibration_error": (0.85 + 0.35) / 4}
    assert scores.summary() == pytest.approx(expected | {"majority_baseline": 0.5})


def test_the_mix_recovers_true_weights():
    rng = np.random.default_rng(0)
    recurrent, linear = rng.normal(size=(2, 4000, 3))
    targets = rng.multinomial(1, softmax(2 * recurrent + 0.5 * linear, axis=1)) > 0
    assert fit_mix(np.stack([recurrent, linear]), targets, False, [1, 1])[:2] == pytest.approx(
        [2, 0.5], abs=0.15
    )


def bracket(children):
    return st.tuples(st.sampled_from(["1 ", "NP\t", "x "]), st.lists(children, min_size=1, max_size=3)).map(
        lambda parts: f"({parts[0]}{' '.join(parts[1])})"
    )


TREES = bracket(
    st.recursive(st.sampled_from(["a", "é\xa0b", "(2 word)", "( 3  spaced )"]), bracket, max_leaves=8)
)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(TREES, min_size=1, max_size=3))
def test_the_graph_reads_trees_as_python_does(texts):
    words, parents, counts = (t.numpy().tolist() for t in brackets.parse(tf.constant(texts)))
    expected = [parse_brackets(text) for text in texts]
    assert brackets.is_tree(tf.constant(texts)).numpy().all() and counts == [len(tree) for tree in expected]
    assert parents == [parent for tree in expected for parent in tree.parents]
    assert words == [(word or "").encode() for tree in expected for word in tree.words]


def test_plain_text_becomes_a_balanced_tree():
    texts = tf.constant(["a b c d e", "(a) (b)", "(2 (2 a)", "(2 a))", "(a)", "x"])
    assert not brackets.is_tree(texts).numpy().any()
    made = brackets.balanced(normalise(texts))
    assert made.numpy()[0] == b"(_ (_ (_ a b) c) (_ d e))" and made.numpy()[-1] == b"x"
    sizes = range(1, 40)
    _, parents, _ = brackets.parse(brackets.balanced(normalise(tf.constant(["w " * n for n in sizes]))))
    assert parents.numpy().tolist() == [parent for n in sizes for parent in balanced(["w"] * n).parents]
