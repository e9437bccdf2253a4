import json
import random
import unicodedata

import conllu
import numpy as np
import pytest
import tensorflow as tf
from exports import assert_portable

from recurra.apps import samples, tag
from recurra.apps.errors import UserError
from recurra.apps.formats import TaggedSentence
from recurra.apps.formats.text.tag_schemes import Scheme, spans_of
from recurra.apps.tag.letters import letters_of
from recurra.apps.tag.scores import Scores

QUICK = {"units": 32, "layers": 1, "batch_size": 16, "learning_rate": 0.02}
BIO = Scheme({"B-PER": 1})
BILOU = Scheme({"U_PER": 1})


def entities():
    """In IOB1, with every token spaced out, and with a word that holds a space."""
    rng = random.Random(0)
    for _ in range(150):
        name = rng.sample(["Ana", "José", "Li", "Omar", "Zoë"], rng.randint(1, 2))
        rest = [*rng.sample(["saw", "met", "it", "26 000", "here"], 3), rng.choice(".!")]
        yield [*name, *rest], ["I-PER"] * len(name) + ["O"] * 4


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tag.train(samples.path("tag.txt"), out=tmp_path_factory.mktemp("tag"), epochs=8, **QUICK)


@pytest.fixture(scope="module")
def spans(tmp_path_factory):
    return tag.train(list(entities()), out=tmp_path_factory.mktemp("spans"), epochs=8, **QUICK)


@pytest.fixture(scope="module")
def one_way(tmp_path_factory):
    options = QUICK | {"layers": 2, "cell": "indrnn", "epochs": 2}
    in_bilou = [(tokens, BILOU.well_formed(tags)) for tokens, tags in entities()]
    return tag.train(in_bilou, out=tmp_path_factory.mktemp("one"), one_way=True, **options)


def test_raw_text_is_split_as_the_training_data_is(model, spans):
    answer = model.predict("  We didn't find\u00a0the keys.")
    assert answer["tokens"] == ["We", "did", "n't", "find", "the", "keys", "."]
    assert answer["tags"] == ["PRON", "AUX", "PART", "VERB", "DET", "NOUN", "PUNCT"]
    assert spans.predict("Li saw 26 000 here.")["tokens"] == ["Li", "saw", "26 000", "here", "."]


def test_offsets_point_into_the_callers_own_characters(spans):
    composed = "Zoë José met it!"
    first, second = spans.predict([composed, unicodedata.normalize("NFD", composed)])
    assert first["tags"] == second["tags"] == ["B-PER", "I-PER", "O", "O", "O"]
    assert first["scores"] == pytest.approx(second["scores"])
    for answer in (first, second):
        assert [answer["text"][a:b] for a, b in zip(answer["start"], answer["end"], strict=True)] == answer[
            "tokens"
        ]


def test_a_dev_sentence_past_the_limit_is_refused(tmp_path):
    with pytest.raises(UserError, match="up to 20,001 tokens"):
        tag.train(list(entities()), [(["Li"] * 20_001, ["O"] * 20_001)], out=tmp_path)


def test_pretokenized_keeps_tokens(model):
    answer = model.export.run("pretokenized", text=["é b\t\t#.", ""])
    assert answer["tokens"].tolist() == [["é b".encode(), b"", b"#."], [b""] * 3]
    assert [answer[name][0].tolist() for name in ("start", "end", "length")] == [[0, 4, 5], [3, 4, 7], 3]


def test_exports_are_portable(model, spans, one_way):
    assert_portable([model.path, spans.path, one_way.path])


def test_span_tags_are_always_well_formed(spans, one_way):
    rng = random.Random(1)
    sentences = [rng.choices(["Li", "saw", "Qq", ".", "Omar"], k=6) for _ in range(100)]
    sentences += [["Li"], ["Li", "Omar"], ["Ana", "José", "Li"]]  # these end inside a name
    for tagger, scheme in ((spans, BIO), (one_way, BILOU)):
        assert all(tags == scheme.well_formed(tags) for tags in tagger.tag_tokens(sentences))
    assert (
        one_way.export.metadata["tags"] == ["B_PER", "L_PER", "O", "U_PER"]
        and "span_f1" in one_way.dev_figures
    )


def test_scores_hold_only_what_the_data_can_show(spans):
    assert spans.dev_figures == {
        "span_f1": 1,
        "accuracy": 1,
    }  # IOB1, no unseen word, and no record of spacing
    figures = spans.evaluate(list(entities()))
    assert (figures["accuracy"], figures["raw_sentences"]) == (1, 0) and "raw_token_f1" not in figures
    numbered = [{"tokens": ["Li", "Ana", "saw", "it"], "ner_tags": [1, 2, 0, 0]}]
    assert spans.evaluate(numbered, tag_names="O,B-PER,I-PER")["span_f1"] == 1
    with pytest.raises(UserError, match="none of the model's tags"):
        spans.evaluate(numbered)


def test_entities_leave_a_treebanks_own_tags_alone(spans, recurra):
    lines = "1\tLi\t_\tPROPN\tNNP\t_\t_\t_\t_\t{}\n2\tsaw\t_\tVERB\tVBD\t_\t_\t_\t_\t{}\n\n"
    retagged = recurra("tag", "predict", spans.path, stdin=lines.format("_", "SpaceAfter=No"))
    assert retagged == lines.format("NER=B-PER", "SpaceAfter=No|NER=O")


def test_a_long_text_is_tagged_in_parts_with_its_own_offsets(model):
    sentence = "We didn't find the café. "
    short, long = model.predict([sentence, sentence * 1500])
    assert long["tokens"] == short["tokens"] * 1500
    assert [long["text"][a:b] for a, b in zip(long["start"], long["end"], strict=True)] == long["tokens"]
    tokens = ["é" * 20_000, "", *["keys", "."] * 5000, ""]
    answer = model.export.run("pretokenized", text=["a", "\t".join(tokens)])
    assert [token.decode() for token in answer["tokens"][1]] == tokens
    assert answer["end"][1, -1] == len("\t".join(tokens))


def test_steps_equal_the_full_pass_and_convert(one_way, recurra, tmp_path):
    tokens = ["Li", "Omar", "saw", "it", "."]
    full = one_way.export.run("pretokenized", text=["\t".join(tokens)])
    state = np.zeros((1, one_way.export.signatures["step"].inputs["state"].shape[1]), "float32")
    for place, token in enumerate(tokens):
        step = one_way.export.run("step", token=[token], state=state)
        assert (step["tag"][0], step["score"][0]) == (
            full["tags"][0, place],
            pytest.approx(full["scores"][0, place], 1e-4),
        )
        state = step["state"]
    recurra("convert", one_way.path, tmp_path / "tagger.tflite")
    assert (tmp_path / "tagger.tflite").read_bytes()[4:8] == b"TFL3"


def test_predict_writes_conllu_and_retags_it(model, recurra, tmp_path):
    written = recurra("tag", "predict", model.path, stdin="She will visit Paris.\n")
    assert [word["upos"] for word in conllu.parse(written)[0]] == ["PRON", "AUX", "VERB", "PROPN", "PUNCT"]
    (tmp_path / "a.conllu").write_text(written.replace("VERB", "UNSEEN"))
    assert recurra("tag", "predict", model.path, tmp_path / "a.conllu") == written
    assert json.loads(recurra("tag", "predict", model.path, "--json", stdin=written))["tags"][2] == "VERB"
    figures = json.loads(recurra("tag", "evaluate", model.path, tmp_path / "a.conllu", "--json"))
    assert (figures["accuracy"], figures["raw_token_f1"], figures["raw_tag_f1"]) == (0.8, 1, 0.8)
    assert len(recurra("tag", "predict", model.path, "--json", stdin="a\n\nb\n").splitlines()) == 3


def test_letters_keep_their_marks_and_drop_spaces():
    letters = letters_of(tf.constant(["e\u0301 \t\u1112\u1161\u11ab", "", "\u0301x"]))
    assert [f.decode() for f in letters.features[:, 0].numpy()] == [" é", " 한", " \u0301", "x"]
    assert [t.numpy().tolist() for t in (letters.start, letters.end, letters.counts)] == [
        [0, 4, 0, 1],
        [2, 7, 1, 2],
        [2, 0, 2],
    ]


def test_spans_and_scores():
    assert spans_of(["I-A", "I-A", "B-A", "I-B", "O", "S-A"]) == {
        (0, 2, "A"),
        (2, 3, "A"),
        (3, 4, "B"),
        (5, 6, "A"),
    }
    scores = Scores(["a"], BIO)
    sentence = TaggedSentence(["a", "b", "c"], ["B-X", "O", "B-X"], "a bc", [(0, 1), (2, 3), (3, 4)])
    scores.add(sentence, ["B-X", "O", "O"])
    scores.add_raw(sentence, {"start": [0, 2], "end": [1, 4], "tags": ["O", "O"]})
    expected = {
        "span_f1": 2 / 3,
        "accuracy": 2 / 3,
        "unseen_accuracy": 0.5,
        "raw_token_f1": 0.4,
        "raw_tag_f1": 0,
    }
    assert scores.summary() == pytest.approx(expected)


def test_a_contraction_is_scored_as_it_is_typed():
    scores = Scores([], None)
    sentence = TaggedSentence(["de", "le", "x"], list("ADN"), "du x", [(0, 2), (0, 2), (3, 4)])
    scores.add_raw(sentence, {"start": [0, 3], "end": [2, 4], "tags": ["A", "N"]})
    assert (scores.summary()["raw_token_f1"], scores.summary()["raw_tag_f1"]) == (1, 0.4)
