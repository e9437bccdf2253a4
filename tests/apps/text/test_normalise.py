import random
import sys
import unicodedata

import pytest
import tensorflow as tf

from recurra.apps.text import compose, decompose, fold_spaces, normalise, pad, words
from recurra.apps.text.normalise import fold_compatible

CHARACTERS = [chr(code) for code in range(sys.maxunicode + 1) if not 0xD800 <= code < 0xE000]
DECOMPOSABLE = [c for c in CHARACTERS if unicodedata.normalize("NFD", c) != c]
MARKS = list(filter(unicodedata.combining, CHARACTERS))
SPACES = "".join(filter(str.isspace, CHARACTERS))
FORMS = pytest.mark.parametrize(("form", "convert"), [("NFD", decompose), ("NFC", compose)])


def strings(tensor):
    return [value.decode() for value in tensor.numpy()]


def random_texts(count):
    """Composites, whole and in shuffled parts, with stray marks between."""
    rng = random.Random(0)
    composites = [c for c in DECOMPOSABLE if not "\uac80" < c < "\ufb00"]
    makers = [
        lambda: rng.choice(composites),
        lambda: unicodedata.normalize("NFD", rng.choice(composites)),
        lambda: "".join(
            rng.sample(parts := unicodedata.normalize("NFD", rng.choice(composites)), len(parts))
        ),
        lambda: rng.choice(MARKS),
        lambda: rng.choice("\u0300\u0301\u0302\u0304\u0307\u0308\u0313\u031b\u0323\u0327\u0345"),
        lambda: rng.choice("aeouα \0中"),
    ]
    return ["".join(rng.choice(makers)() for _ in range(rng.randrange(7))) for _ in range(count)]


@FORMS
def test_forms_agree_with_unicodedata(form, convert):
    texts = DECOMPOSABLE + [unicodedata.normalize("NFD", c) for c in DECOMPOSABLE] + random_texts(30_000)
    assert strings(convert(texts)) == [unicodedata.normalize(form, text) for text in texts]


@FORMS
def test_a_huge_run_of_marks_is_ordered(form, convert):
    expected = unicodedata.normalize(form, "a" + "\u0323" * 100_000 + "\u0301" * 100_000)
    assert strings(convert(["a" + "\u0301\u0323" * 100_000])) == [expected]


@pytest.mark.parametrize("convert", [decompose, compose, lambda text: normalise(text).text])
def test_invalid_utf8_is_replaced(convert):
    texts = [b"a\xffb", b"\xe4\xb8", b"\xed\xa0\x80", b"\xc0\xaf", b"\xe0\x80\x80", b"\xf4\x90\x80\x80", b""]
    assert strings(convert(texts)) == [text.decode(errors="replace") for text in texts]
    assert convert(tf.constant([], tf.string)).shape == [0]


def test_every_unicode_space_folds():
    texts = [f"{space}a{space}b{space}{space}c{space}" for space in SPACES] + [f"a{s}b c" for s in SPACES]
    assert set(strings(fold_spaces(texts))) == set(strings(normalise(texts).text)) == {"a b c"}


def test_normalise_drops_controls_before_composing():
    assert strings(normalise(["\ufeffe\0\u0301 \x07 x", " ", "ok"]).text) == ["é x", "", "ok"]


def test_words():
    found, counts = words(
        ["Don't\u00a0PAY £3.50!!", "", "E\u0301TÉ\0 x_y", "很好吃ですabc。", "हिन्दी 한국어"]
    )
    assert counts.numpy().tolist() == [10, 0, 4, 7, 2]
    assert " ".join(strings(found)) == "don ' t pay £ 3 . 50 ! ! été x _ y 很 好 吃 で す abc 。 हिन्दी 한국어"


def test_pad():
    assert pad([1, 2, 3], tf.constant([1, 0, 2])).numpy().tolist() == [[1, 0], [0, 0], [2, 3]]
    assert pad(*words(["a b", "c", ""])).numpy().tolist() == [[b"a", b"b"], [b"c", b""], [b"", b""]]
    assert pad(tf.ones([3, 2]), tf.constant([2, 1])).numpy().sum(2).tolist() == [[2, 2], [2, 0]]
    assert pad(*words(["", ""])).shape == [2, 0]
    assert pad(*words(tf.constant([], tf.string))).shape == [0, 0]


def test_compatibility_forms_are_pythons():
    texts = ["ﬁne Ａ² ①", "plain", "", "ｶﾞ ㍿ a¨b", "ǆ ﷺ"]
    expected = [" ".join(unicodedata.normalize("NFKC", text).split()) for text in texts]
    assert [text.decode() for text in fold_compatible(tf.constant(texts)).numpy()] == expected
