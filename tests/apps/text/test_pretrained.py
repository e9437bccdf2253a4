import gzip
import json

import huggingface_hub
import numpy as np
import pytest
import tensorflow as tf
from safetensors.numpy import save_file

from recurra.apps.errors import UserError
from recurra.apps.text import Subwords, vectors
from recurra.apps.text.pretrained import load_pretrained

TOKENS = "[PAD] [unused0] [UNK] the The cafe café play ##ing ##s un ##play , ' s 中 文 $".split()  # noqa: SIM905
WEIGHTS = np.random.default_rng(0).normal(3, 0.5, (len(TOKENS), 8)).astype(np.float32)
KEY = "bert.embeddings.word_embeddings.weight"


def write_model(folder, dtype=np.float32, model=None, **config):
    model = model or {"type": "WordPiece", "vocab": {token: i for i, token in enumerate(TOKENS)}}
    (folder / "tokenizer.json").write_text(json.dumps({"model": model}))
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    save_file({KEY: WEIGHTS.astype(dtype), "other.weight": WEIGHTS[:2]}, folder / "model.safetensors")
    return folder


def pieces_of(pretrained, text):
    return pretrained.subwords.pieces[pretrained.subwords.encode([text])[0].numpy()].tolist()


def standardised(table):
    return (table - table.mean(0)) / (table - table.mean(0)).std()


@pytest.mark.parametrize(
    ("config", "start"),
    [({}, "the cafe"), ({"do_lower_case": False}, "The café"), ({"strip_accents": False}, "the café")],
)
def test_wordpiece_ids_are_the_models(tmp_path, config, start):
    pretrained = load_pretrained(write_model(tmp_path, **config), ["the ж"])
    ids, _ = pretrained.subwords.encode(["The cafe\u0301's,un\u00adplaying$中文plays"])
    assert " ".join(TOKENS[i] for i in ids) == f"{start} ' s , un ##play ##ing $ 中 文 play ##s"


@pytest.mark.parametrize("dtype", [np.float32, np.float16, tf.bfloat16.as_numpy_dtype])
def test_table_is_standardised(tmp_path, dtype):
    pretrained = load_pretrained(write_model(tmp_path, dtype), [])
    assert pretrained.table.dtype == np.float32
    assert pretrained.table.shape == (len(pretrained.subwords), 8)
    assert np.flatnonzero(pretrained.known).tolist() == list(range(3, len(TOKENS)))
    expected = standardised(WEIGHTS.astype(dtype).astype(np.float32))[3:]
    np.testing.assert_allclose(pretrained.table[pretrained.known], expected, atol=1e-5)


def test_vocab_txt_and_sharded_weights(tmp_path):
    (tmp_path / "vocab.txt").write_text("\n".join(TOKENS) + "\n", "utf-8")
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": {"a": "1", KEY: "2"}}))
    save_file({KEY: WEIGHTS}, tmp_path / "2")
    assert pieces_of(load_pretrained(tmp_path, []), "Playing") == [" play", "ing"]


def test_a_missing_script_gets_its_own_pieces(tmp_path):
    pretrained = load_pretrained(write_model(tmp_path), iter(["привет мир 饭 playing"] * 50))
    assert pieces_of(pretrained, "Привет playing 饭") == [" привет", " play", "ing", " 饭"]
    assert pretrained.known[pretrained.subwords.encode(["мир the"])[0].numpy()].tolist() == [False, True]
    assert pretrained.table[~pretrained.known].std() == pytest.approx(1, abs=0.1)


def test_vectors_for_another_vocabulary(tmp_path):
    pretrained = load_pretrained(write_model(tmp_path), [])
    spellings = {" Playing": "play ##ing", "ings": "##ing ##s", ",": ",", "中文": "中 文", " Café": "cafe"}
    other = Subwords.from_config({"pieces": ["<pad>", "<start>", "<end>", *spellings], "lowercase": False})
    table = pretrained.vectors_for(other)
    assert table.shape == (len(other), 8)
    for row, tokens in zip(table[3:], spellings.values(), strict=False):
        expected = standardised(WEIGHTS)[[TOKENS.index(token) for token in tokens.split()]].mean(0)
        np.testing.assert_allclose(row, expected, atol=1e-5)


def test_unigram_keeps_the_pieces_that_the_texts_can_use(tmp_path):
    vocab = [[piece, -1.0] for piece in ["<s>", "▁жук", "▁Play", "ing", "."]]
    pretrained = load_pretrained(
        write_model(tmp_path, model={"type": "Unigram", "vocab": vocab}), ["Playing."]
    )
    assert pieces_of(pretrained, "Playing.") == [" Play", "ing", "."]
    np.testing.assert_allclose(pretrained.table[pretrained.known], standardised(WEIGHTS[2:5]), atol=1e-5)


@pytest.mark.parametrize(
    ("name", "header", "end"), [("glove.txt", "", "\n"), ("wiki.vec.gz", "6 8\n", " \r\n")]
)
def test_word_vectors_keep_frequent_and_wanted_words(tmp_path, monkeypatch, name, header, end):
    monkeypatch.setattr(vectors, "FREQUENT_WORDS", 3)
    listed = ["the", ". . .", ",", "我们", "rare", "café"]
    text = header + "".join(
        " ".join([word, *map(str, row)]) + end for word, row in zip(listed, WEIGHTS, strict=False)
    )
    (tmp_path / name).write_bytes((gzip.compress if name.endswith(".gz") else bytes)(text.encode()))
    pretrained = load_pretrained(tmp_path / name, ["The Café, zebra"] * 100)
    assert pieces_of(pretrained, "The Café, zebra 我们我们") == [
        " the",
        " café",
        " ,",
        " zebra",
        " 我们",
        "我们",
    ]
    assert " rare" not in pretrained.subwords.pieces
    expected = standardised(WEIGHTS[[0, 2, 3, 5, 3]])
    np.testing.assert_allclose(pretrained.table[pretrained.known], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("v.txt", b"a 1 2\nb 1\n", "line 2: expected a word and then 2 numbers"),
        ("v.txt", b"a 1 2\nb 1 2 3\n", "line 2"),
        ("v.txt", b"a 1 2\nb 1 nan\n", "line 2"),
        ("v.txt", b"text,label\n", "line 1"),
        ("v.txt", b"caf\xe9 1 2\n", "Save it as UTF-8"),
        ("v.txt", b"", "no word vectors"),
        ("v.bin", b"\xff", "binary"),
        (
            "tokenizer.json",
            b'{"model": {"merges": []}, "pre_tokenizer": {"type": "ByteLevel"}}',
            "byte-level BPE",
        ),
        ("tokenizer.json", b"{", "cannot read"),
        ("model.safetensors", b"short", "cannot read"),
        ("model.safetensors", None, "no model.safetensors"),
        ("tokenizer.json", None, "neither"),
    ],
)
def test_bad_files_get_one_line(tmp_path, file, content, message):
    path = write_model(tmp_path) / file
    path.unlink() if content is None else path.write_bytes(content)
    with pytest.raises(UserError, match=message) as caught:
        load_pretrained(path if path.stem == "v" else tmp_path, ["a"])
    assert "\n" not in str(caught.value)


def test_a_cached_model_in_shards_needs_no_network(tmp_path, monkeypatch):
    repository = tmp_path / "models--some--model"
    snapshot = repository / "snapshots" / "abc"
    snapshot.mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text("abc")
    (snapshot / "vocab.txt").write_text("\n".join(TOKENS) + "\n", "utf-8")
    (snapshot / "tokenizer_config.json").write_text("{}")
    (snapshot / "model.safetensors.index.json").write_text(json.dumps({"weight_map": {KEY: "2.safetensors"}}))
    save_file({KEY: WEIGHTS}, snapshot / "2.safetensors")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *asked: pytest.fail(f"asked for {asked}"))
    assert pieces_of(load_pretrained("some/model", []), "Playing") == [" play", "ing"]


def test_only_hub_names_go_to_the_hub(monkeypatch):
    def unreachable(name, file):
        raise ConnectionError("No route.\nMore detail.")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", unreachable)
    with pytest.raises(UserError, match=r"hub did not supply it \(ConnectionError: No route\)"):
        load_pretrained("some/model", [])
    for name in ["glove.6B.txt", "./model", "a/b/c"]:
        with pytest.raises(UserError, match="no such file or folder"):
            load_pretrained(name, [])


def write_tokenizer(folder, model, normalizers=(), pre_tokenizer=None):
    """With no config beside it."""
    steps = [step if isinstance(step, dict) else {"type": step} for step in normalizers]
    normalizer = {"type": "Sequence", "normalizers": steps} if steps else None
    tokenizer = {"model": model, "normalizer": normalizer, "pre_tokenizer": pre_tokenizer}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    save_file({KEY: WEIGHTS}, folder / "model.safetensors")
    return folder


def wordpiece(prefix="##"):
    vocab = {token.replace("##", prefix): row for row, token in enumerate(TOKENS)}
    return {"type": "WordPiece", "vocab": vocab, "continuing_subword_prefix": prefix}


def unigram(*pieces):
    return {"type": "Unigram", "vocab": [[piece, -1.0] for piece in ["<s>", "</s>", "<unk>", *pieces]]}


@pytest.mark.parametrize(
    ("model", "normalizers", "text", "pieces"),
    [
        (wordpiece(), [], "The café", [" The", " café"]),
        (wordpiece(), ["Lowercase"], "The Café", [" the", " café"]),
        (wordpiece(), ["NFD", "Lowercase", "StripAccents"], "The Café", [" the", " cafe"]),
        (wordpiece(), [{"type": "BertNormalizer", "lowercase": False}], "The café", [" The", " café"]),
        (wordpiece("@@"), ["NFKC"], "ｐｌａｙing", [" play", "ing"]),
        (unigram("▁paris", "▁Rome"), ["Lowercase"], "PARIS", [" paris"]),
        (unigram("▁fine", "▁A", "2"), ["NFKC"], "ﬁne Ａ²", [" fine", " A", "2"]),
        (unigram("▁fine", "▁cafe"), ["NFKD", "StripAccents", "Precompiled"], "Fine café", [" fine", " cafe"]),
    ],
)
def test_the_tokenizers_own_steps_are_followed(tmp_path, model, normalizers, text, pieces):
    pretrained = load_pretrained(write_tokenizer(tmp_path, model, normalizers), [text] * 2)
    assert pieces_of(pretrained, text) == pieces
    assert pretrained.known[pretrained.subwords.encode([text])[0].numpy()].all()
    assert Subwords.from_config(pretrained.subwords.to_config()).splitter == pretrained.subwords.splitter


def test_a_bare_cased_vocabulary_keeps_case(tmp_path):
    (write_tokenizer(tmp_path, {}) / "tokenizer.json").unlink()
    (tmp_path / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\nParis\nparis\nCafé\n", "utf-8")
    assert pieces_of(load_pretrained(tmp_path, []), "Paris Café") == [" Paris", " Café"]


@pytest.mark.parametrize(
    ("model", "normalizers", "pre_tokenizer", "name"),
    [
        (wordpiece(), ["NFD"], None, "NFD"),
        (wordpiece(), [{"type": "Replace", "pattern": {"Regex": r"\d"}, "content": "0"}], None, "Replace"),
        (wordpiece(), [], {"type": "WhitespaceSplit"}, "WhitespaceSplit"),
        (wordpiece(""), [], None, "continuing_subword_prefix"),
        (unigram("a"), [], {"type": "ByteLevel"}, "ByteLevel"),
    ],
)
def test_other_steps_are_refused_by_name(tmp_path, model, normalizers, pre_tokenizer, name):
    with pytest.raises(UserError, match=name):
        load_pretrained(write_tokenizer(tmp_path, model, normalizers, pre_tokenizer), ["a"])


def test_nothing_is_added_for_a_word_that_one_text_has(tmp_path, monkeypatch):
    texts = ["привет " * 50, "привет playing", "щщщщщщ secret " * 50]
    assert not any("щ" in piece for piece in load_pretrained(write_model(tmp_path), texts).subwords.pieces)
    monkeypatch.setattr(vectors, "FREQUENT_WORDS", 1)
    (tmp_path / "v.txt").write_text("the 1 2\nsecret 3 4\nпривет 5 6\n", "utf-8")
    pieces = load_pretrained(tmp_path / "v.txt", texts).subwords.pieces
    assert " привет" in pieces and " secret" not in pieces
