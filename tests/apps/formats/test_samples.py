from recurra.apps import samples
from recurra.apps.formats import read_labelled, read_pairs, read_series, read_tagged


def test_the_unseen_sentences_are_not_in_the_samples():
    seen = {
        "classify": {example.text for example in read_labelled(samples.path("classify.tsv"))},
        "tag": {sentence.text for sentence in read_tagged(samples.path("tag.txt"))},
        "translate": {pair.source for pair in read_pairs(samples.path("translate.tsv"))},
    }
    assert {app: len(texts) for app, texts in seen.items()} == {
        "classify": 300,
        "tag": 250,
        "translate": 1000,
    }
    assert not any(seen[app] & set(texts) for app, texts in samples.UNSEEN.items())


def test_the_turbine_has_no_gaps():
    series = read_series(samples.path("forecast.csv"))
    assert series.names == ["wind_speed", "power"]
    assert (series.values >= 0).all()
