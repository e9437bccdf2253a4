import functools
import re

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny_encoder import POSITIONS, TOKENS, TinyEncoder

from recurra.apps.errors import UserError
from recurra.apps.text.encoders.encoder import Encoder
from recurra.apps.text.encoders.windows import windows_over

OPENING = TOKENS.index("[CLS]")
CLOSING = TOKENS.index("[SEP]")
UNIGRAM_PIECES = ["▁", "a", "b", "é", "▁a", "ab", "ba", "▁ab", "bab", "aa", "éa", "▁bb"]
UNIGRAM_SCORES = dict(zip(UNIGRAM_PIECES, -np.random.default_rng(0).uniform(1, 5, 12), strict=True))


def ids_of(*tokens):
    return [TOKENS.index(token) for token in tokens]


def by_row(values, lengths):
    return np.split(np.asarray(values), np.cumsum(lengths)[:-1])


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    tiny = TinyEncoder(layers=2)
    return tiny, Encoder(tiny.save(tmp_path_factory.mktemp("bert")))


@pytest.fixture(scope="module")
def unigram(tmp_path_factory):
    special = [[name, 0.0] for name in ("<s>", "<pad>", "</s>", "<unk>")]
    model = {
        "type": "Unigram",
        "unk_id": 3,
        "vocab": special + [list(item) for item in UNIGRAM_SCORES.items()],
    }
    return Encoder(TinyEncoder(tokenizer={"model": model}).save(tmp_path_factory.mktemp("unigram"))).tokenizer


@pytest.mark.parametrize("kind", ["bert", "distilbert", "xlm-roberta"])
def test_states_match_numpy(kind, tmp_path):
    tiny = TinyEncoder(kind, layers=5)
    encoded = Encoder(tiny.save(tmp_path)).texts(tf.constant(["The cat playing.", "", "dog"]))
    rows = [ids_of("the", "cat", "play", "##ing", "."), [], ids_of("dog")]
    for ids, states, summary in zip(rows, by_row(*encoded[:2]), encoded.summaries, strict=True):
        expected = tiny.states([OPENING, *ids, CLOSING])
        np.testing.assert_allclose(states, np.mean(expected[-4:], axis=0)[1:-1], atol=1e-4)
        np.testing.assert_allclose(summary, expected[-1].mean(axis=0), atol=1e-4)


def test_a_word_is_the_mean_of_its_pieces(bert):
    tiny, encoder = bert
    found = encoder.words(tf.constant(["cat", "playing", "\u200b", "dog"]), tf.constant([3, 1])).numpy()
    states = np.mean(tiny.states([OPENING, *ids_of("cat", "play", "##ing"), CLOSING]), axis=0)
    np.testing.assert_allclose(found[:3], [states[1], states[2:4].mean(axis=0), 0 * states[0]], atol=1e-4)


def test_a_word_that_cannot_be_spelt_is_one_unknown_token(bert):
    ids, lengths = bert[1].tokenizer(tf.constant(["Cats ca7 жж河", "x" * 101 + " Dög", " "]))
    expected = [ids_of("cat", "##s", "[UNK]", "[UNK]", "河"), ids_of("[UNK]", "dog"), []]
    assert [row.tolist() for row in by_row(ids, lengths)] == expected


def test_a_text_past_the_limit_is_read_in_windows(bert):
    tiny, encoder = bert
    words = np.random.default_rng(0).choice(["the", "cat", "dog"], 100)
    states = encoder.texts(tf.constant([" ".join(words)])).states.numpy()
    last = np.mean(tiny.states([OPENING, *ids_of(*words[2 - POSITIONS :]), CLOSING]), axis=0)
    assert len(states) == 100
    np.testing.assert_allclose(states[-5:], last[-6:-1], atol=1e-4)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 60), max_size=4))
def test_windows_give_each_piece_context_on_both_sides(lengths):
    ids = np.arange(sum(lengths), dtype="int32")
    windows = windows_over(ids, tf.constant(lengths, tf.int32), 18, opening=-1, closing=-2)
    marked = windows.ids.numpy()
    assert marked[windows.chosen].tolist() == ids.tolist() and max(windows.lengths, default=0) <= 18
    assert sorted(set(windows.rows.numpy())) == list(range(len(lengths)))
    for own in by_row(ids, lengths):
        for piece in own[2:-2]:
            place = windows.chosen[piece]
            assert marked[place - 2 : place + 3].tolist() == list(range(piece - 2, piece + 3))


@functools.cache
def best_split(word):
    """The best score and pieces, by trying every first piece."""
    if not word:
        return 0.0, ()
    scores = {word[0]: min(UNIGRAM_SCORES.values()) - 10} | UNIGRAM_SCORES
    rests = {piece: best_split(word[len(piece) :]) for piece in scores if word.startswith(piece)}
    return max((scores[piece] + score, (piece, *pieces)) for piece, (score, pieces) in rests.items())


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.text("aabbé? ", max_size=12), max_size=3))
def test_unigram_finds_the_likeliest_split(unigram, texts):
    ids, lengths = unigram(tf.constant(texts, tf.string))
    assert len(lengths) == len(texts)
    for text, found in zip(texts, by_row(ids, lengths), strict=False):
        pieces = [UNIGRAM_PIECES[i - 4] if i > 3 else "?" for i in found]
        expected = [piece for word in text.split() for piece in best_split("▁" + word)[1]]
        # Two orders of the same pieces tie.
        assert sorted(piece for piece in pieces if piece != "?") == sorted(p for p in expected if p != "?")
        assert "".join(pieces) == re.sub(r"\?+", "?", "".join(expected))


def test_a_wide_tilde_stays_where_the_vocabulary_has_it(tmp_path):
    vocabulary = [[piece, -1.0] for piece in ("<s>", "<pad>", "</s>", "<unk>", "▁a", "~", "～")]
    tokenizer = {"normalizer": {"type": "Precompiled"}, "model": {"unk_id": 3, "vocab": vocabulary}}
    ids, _ = Encoder(TinyEncoder(tokenizer=tokenizer).save(tmp_path)).tokenizer(tf.constant(["ａ～~"]))
    assert ids.numpy().tolist() == [4, 6, 5]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "mpnet"}, "its architecture is mpnet"),
        ({"position_embedding_type": "relative_key"}, "relative_key"),
        ({"hidden_act": "silu"}, "its activation is silu"),
        ({"num_hidden_layers": 3}, "cannot read the model's files"),
    ],
)
def test_other_models_are_refused_by_name(tmp_path, changes, message):
    with pytest.raises(UserError, match=f"^--encoder .*{message}"):
        Encoder(TinyEncoder().save(tmp_path, **changes))


def test_missing_files_are_named(tmp_path):
    (TinyEncoder().save(tmp_path) / "model.safetensors").unlink()
    with pytest.raises(UserError, match="has no model.safetensors"):
        Encoder(tmp_path)
    with pytest.raises(UserError, match="^--teacher ./no/such/model is not a file or folder"):
        Encoder("./no/such/model", "--teacher")
