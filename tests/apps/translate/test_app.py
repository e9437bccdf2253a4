import json

import numpy as np
import pytest
import tensorflow as tf
from exports import assert_portable, peak_gib
from references import assert_close

from recurra.apps import samples, translate
from recurra.apps.text import normalise
from recurra.apps.translate.loss import SMOOTHING, smoothed_cross_entropy
from recurra.apps.translate.residual import Residual
from recurra.apps.translate.sentences import join_sentences, split_sentences

QUICK = {"units": 64, "batch_size": 32, "learning_rate": 0.01}
ENGLISH, CHINESE = samples.path("translate.tsv").read_text("utf-8").splitlines()[5].split("\t")[:2]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return translate.train(
        samples.path("translate.tsv"), out=tmp_path_factory.mktemp("zh"), epochs=8, **QUICK
    )


@pytest.fixture(scope="module")
def classic(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classic")
    words = {"red": "Rot", "blue": "Blau", "green": "Grün", "pink": "Rosa"}
    pairs = [(f"{a} {b}", f"{words[b]}, {words[a]}!") for a in words for b in words] * 20 + [
        ("x " * 300, "y")
    ]
    source, target = (folder / name for name in ("train.en", "train.de"))
    for file, lines in zip((source, target), zip(*pairs, strict=True), strict=True):
        file.write_text("\n".join(lines), "utf-8")
    return translate.train(
        source,
        target,
        [("red red red", "Rot, Rot, Rot!")],
        attention="none",
        cell="gru",
        out=folder,
        epochs=25,
        dropout=0.0,
        **QUICK,
    )


def test_lines_in_are_lines_out(model, recurra):
    lines = recurra(
        "translate", "predict", model.path, stdin=f"{ENGLISH}\n\n{ENGLISH} {ENGLISH}\nΩ\u2028☃\n"
    ).split("\n")
    assert lines[:3] == [CHINESE, "", CHINESE * 2] and len(lines) == 5 and "<" not in lines[3]
    assert model.predict(ENGLISH, greedy=True)["translation"] == CHINESE


def test_many_short_sentences_are_not_padded_to_a_long_one(model, tmp_path):
    assert peak_gib(tmp_path, "translate", model.path, "No ! " * 19_000 + "😀" * 100, "--greedy") < 1.5
    texts = [ENGLISH, f"{ENGLISH} " * 300 + "x" * 90 + f". {ENGLISH}"]
    short, long = (answer["translation"] for answer in model.predict(texts, greedy=True))
    assert short == CHINESE and long.startswith(CHINESE * 300) and long.endswith(CHINESE)


def test_a_decoder_with_no_attention_keeps_case_and_spacing(classic):
    assert classic.predict("green red")["translation"] == "Rot, Grün!"


def test_evaluate_picks_the_chinese_tokenizer(model, recurra):
    figures = json.loads(
        recurra("translate", "evaluate", model.path, samples.path("translate.tsv"), "--json")
    )
    assert figures["bleu"] > 80 and "tok:zh" in figures["bleu_signature"]
    assert "Attention" in (model.path.parent / "run/report.html").read_text("utf-8")


def test_exports_are_portable(model, classic):
    assert_portable([model.path, classic.path])


@pytest.mark.parametrize(
    ("line", "sentences"),
    [
        ('He left. "Why?" she asked', ["He left.", '"Why?"', "she asked"]),
        ("Mr. J. R. Tom, e.g. on 3. Mai 1990. Yes", ["Mr. J. R. Tom, e.g. on 3. Mai 1990.", "Yes"]),
        ("你好。再见！", ["你好。", "再见！"]),
        ("word " * 9 + "x" * 50, ["word " * 8, "word ", "x" * 40, "x" * 10]),
    ],
)
def test_lines_are_cut_into_sentences(line, sentences):
    assert [s.decode() for s in split_sentences(normalise([line]), 40)[0].numpy()] == sentences


def test_sentences_are_joined_by_script():
    joined = join_sentences(["Ja.", "Nein.", "好。", "不。"], [0, 0, 2, 2], 3)
    assert [text.decode() for text in joined.numpy()] == ["Ja. Nein.", "", "好。不。"]


def with_gradients(function, *arguments):
    with tf.GradientTape() as tape:
        tape.watch(arguments)
        value = function(*arguments)
    return value, tape.gradient(value, arguments)


def test_the_fused_loss_matches_autodiff():
    rng = np.random.default_rng(0)
    states, table = (tf.constant(rng.normal(size=shape), tf.float32) for shape in [(3, 4, 5), (7, 5)])
    targets = tf.constant(rng.integers(0, 7, (3, 4), "int32"))
    lengths = tf.constant([4, 1, 2])

    def plain(states, table):
        soft = (1 - SMOOTHING) * tf.one_hot(targets, 7) + SMOOTHING / 7
        losses = tf.nn.softmax_cross_entropy_with_logits(soft, states @ tf.transpose(table))
        return tf.reduce_sum(losses * tf.sequence_mask(lengths, 4, tf.float32))

    fused = with_gradients(lambda *both: smoothed_cross_entropy(*both, targets, lengths), states, table)
    assert_close(fused, with_gradients(plain, states, table))


def test_the_compiled_residual_matches_the_plain_one():
    layer = Residual(5, 0.0)
    (x, update) = tf.unstack(tf.random.stateless_normal((2, 3, 4, 5), (0, 0)))
    plain, compiled = (
        with_gradients(lambda *both, t=t: tf.sin(layer(*both, training=t)), x, update) for t in (False, True)
    )
    assert_close(compiled, plain)
