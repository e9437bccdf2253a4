import json
import random
import unicodedata

import keras
import numpy as np
import pytest
import tensorflow as tf
from exports import answer_elsewhere, assert_core_ops_only

from recurra.apps.text import END, START, Subwords, learning, normalise, pad, words

TEXTS = [
    "The cats sat on the mat, and the cat's hat (a flat one) sat too.",
    "Zwei Männer überqueren die Straße, während Mädchen zählen.",
    "我们今天去学校。我们明天去公园，你们去学校。",
    "Tiếng Việt có nhiều dấu, tiếng nào cũng vậy.",
    "한국어 문장 하나, 한국어 문장 둘 \u2581\u2585",
]


@pytest.fixture(scope="module")
def subwords():
    return Subwords.learn(TEXTS * 2, 340, lowercase=False)


def random_texts(count):
    rng = random.Random(0)
    source = " ".join(TEXTS) + "\t\n\u3000  ~<0x80>🙂ж\u0301\uffff"
    slices = (source[(start := rng.randrange(len(source))) : start + rng.randrange(9)] for _ in iter(int, 1))
    return ["".join(next(slices) for _ in range(rng.randrange(6))) for _ in range(count)]


def clean(text):
    return " ".join(unicodedata.normalize("NFC", text).split())


def greedy(subwords, text):
    ids = {
        bytes([int(p[1:-1], 16)]) if p[:3] == "<0x" else p.encode(): i for i, p in enumerate(subwords.pieces)
    }
    rest = (clean(text) and " " + clean(text)).encode()
    found = []
    while rest:
        size = max(n for n in range(1, len(rest) + 1) if rest[:n] in ids)
        found.append(ids[rest[:size]])
        rest = rest[size:]
    return found


def test_encoding_is_greedy_longest_match(subwords):
    texts = TEXTS + random_texts(500)
    expected = [greedy(subwords, text) for text in texts]
    ids, lengths = subwords.encode(texts)
    assert ids.dtype == lengths.dtype == tf.int32
    assert lengths.numpy().tolist() == list(map(len, expected))
    assert ids.numpy().tolist() == sum(expected, [])
    assert [row.tolist() for row in subwords.encode_all(texts)] == expected


def test_round_trip_keeps_case_and_spacing(subwords):
    texts = TEXTS + random_texts(500)
    ids = tf.pad(pad(*subwords.encode(texts)), [[0, 0], [1, 0]], constant_values=START)
    decoded = subwords.decode(tf.pad(ids, [[0, 0], [0, 1]], constant_values=END))
    assert [text.decode() for text in decoded.numpy()] == list(map(clean, texts))


def test_any_ids_decode_to_one_valid_line(subwords):
    for text in subwords.decode(np.random.default_rng(0).integers(len(subwords), size=(2000, 6))).numpy():
        assert text.decode() == clean(text.decode())


def test_learning_is_bounded_repeatable_and_quiet(subwords, capfd):
    again = Subwords.learn(iter(TEXTS * 2), 340, lowercase=False)
    assert capfd.readouterr() == ("", "")
    assert again.pieces.tolist() == subwords.pieces.tolist()
    assert len(again) == len(set(again.pieces)) == 340
    assert {" sat", "我们"} <= set(again.pieces)


def test_pieces_stay_within_words():
    pieces = Subwords.learn(TEXTS * 2, 10_000, lowercase=True).pieces
    for piece in (piece.removeprefix(" ") for piece in pieces if piece[0] != "<"):
        assert len(piece) <= 1 or (piece.isalpha() and piece == piece.lower())


@pytest.mark.parametrize(
    "texts", [[], [""], ["a"], ["中"], ["x" * 100_000], [" ".join(map(chr, range(20000, 21000)))]]
)
def test_learns_from_awkward_texts(texts):
    subwords = Subwords.learn(texts, 300, lowercase=False)
    assert len(subwords) <= 300
    assert subwords.decode(pad(*subwords.encode(["a 中"]))).numpy()[0].decode() == "a 中"


def test_a_large_corpus_is_sampled_evenly(monkeypatch):
    monkeypatch.setattr(learning, "_SAMPLE_CHARACTERS", 10_000)
    kept = np.array(learning.sample(f"{n:05}" for n in range(100_000)), int)
    assert 700 < len(kept) <= 10_000 / 6
    assert kept.mean() == pytest.approx(50_000, rel=0.1)
    assert (kept % 2).mean() == pytest.approx(0.5, rel=0.1)


def test_empty_and_huge_inputs(subwords):
    assert subwords.encode_all([]) == []
    assert [row.tolist() for row in subwords.encode_all(["", " \0 "])] == [[], []]
    for text in ["at" * 500_000, "é, 我们" * 50_000]:
        assert subwords.decode(subwords.encode_all([text])[0][None]).numpy()[0].decode() == text


def test_splits_spell_their_piece(subwords):
    table = subwords.splits()
    pieces = subwords.pieces
    for piece, (left, right) in zip(pieces, table, strict=True):
        if len(piece) == 1 or piece[0] == "<":
            assert left == right == -1
        else:
            assert pieces[left] + pieces[right] == piece


def test_config_is_plain_json():
    subwords = Subwords.learn(TEXTS, 400, lowercase=True)
    copy = Subwords.from_config(json.loads(json.dumps(subwords.to_config())))
    np.testing.assert_array_equal(
        copy.encode([text.upper() for text in TEXTS[::2]])[0], subwords.encode(TEXTS[::2])[0]
    )


def test_export_runs_without_the_project(subwords, tmp_path):
    def serve(text):
        text = normalise(text)
        ids = pad(*subwords.encode(text))
        return {"text": subwords.decode(ids), "words": words(text)[1]}

    archive = keras.export.ExportArchive()
    archive.track(subwords)
    archive.add_endpoint("serving_default", serve, [tf.TensorSpec([None], tf.string, "text")])
    archive.write_out(str(tmp_path), verbose=False)
    assert_core_ops_only(tmp_path)
    batches = [[b"The cat."], ["Ma\u0308nner  \0x".encode(), b"", b"a\xff"], []]
    plain, odd, empty = answer_elsewhere(
        [(tmp_path, "serving_default", {"text": batch}) for batch in batches]
    )
    assert plain["text"].tolist() == [b"The cat."]
    assert [text.decode() for text in odd["text"]] == ["Männer x", "", "a\ufffd"]
    assert odd["words"].tolist() == [2, 0, 2]
    assert empty["text"].shape == (0,)


def test_no_piece_is_learnt_from_one_text_alone():
    texts = ["the cat sat", "The Cat sat", "Qzxvortle 龘靐 " * 20]
    learnt = [
        piece
        for piece in Subwords.learn(texts, 1000, lowercase=False).pieces
        if len(piece.strip().encode()) > 1
    ]
    assert " sat" in learnt and all(piece[0] == "<" or piece.strip().lower() in texts[0] for piece in learnt)
