import unicodedata

import pytest

from recurra.apps.translate import scores


@pytest.mark.parametrize(
    ("reference", "with_mecab", "without"),
    [
        ("今日は天気がいいです。", "ja-mecab", "char"),
        ("오늘 날씨가 좋습니다.", "ko-mecab", "13a"),
        ("今天天气很好。", "zh", "zh"),
        ("วันนี้อากาศดี", "char", "char"),
        ("Heute ist es schön.", "13a", "13a"),
    ],
)
def test_the_tokenizer_is_sacrebleus_choice_where_that_is_installed(
    reference, with_mecab, without, monkeypatch
):
    assert scores.tokenizer_for([reference]) in (with_mecab, without)
    monkeypatch.setattr(scores, "_is_installed", lambda name: True)
    assert scores.tokenizer_for([reference]) == with_mecab
    monkeypatch.setattr(scores, "_is_installed", lambda name: "mecab" not in name)
    assert scores.tokenizer_for([reference]) == without


def test_normalising_the_references_is_reported(caplog):
    texts = ["Heute ist es sehr schön.", "Morgen wird es sehr kalt."]
    assert scores.corpus_scores(texts, texts)["bleu"] == pytest.approx(100) and not caplog.text
    decomposed = [unicodedata.normalize("NFD", text) for text in texts]
    assert scores.corpus_scores(texts, decomposed)["bleu"] == pytest.approx(100)
    assert "Normalised 1 of 2 references" in caplog.text
