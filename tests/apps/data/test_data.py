"""The example store, the dev split and batches."""

import sys
import tempfile
import tracemalloc

import numpy as np
import pytest

from recurra.apps.data.batches import Batches
from recurra.apps.data.corpus import EXAMPLES_FILE, ExampleKind, kept_corpus, read_corpus
from recurra.apps.data.split import choose_dev
from recurra.apps.data.store import ExampleStore, fingerprint
from recurra.apps.errors import UserError
from recurra.apps.format_version import FORMAT_VERSION
from recurra.apps.formats import Pair


def test_store_gives_back_what_it_read_once():
    grid = np.arange(12, dtype=np.float32).reshape(3, 4)
    examples = [("naïve \ud800", ["a", "b"], None, 3), (grid.T, np.zeros((0, 2), np.int32), np.array(["x"]))]
    store = ExampleStore(iter(examples), size=len)
    assert store[0] == examples[0]
    for got, given in zip(store[1], examples[1], strict=True):
        np.testing.assert_array_equal(got, given, strict=True)
    assert store.sizes.tolist() == [4, 3]
    assert list(ExampleStore([])) == ExampleStore([]).sample(5) == []


def test_fingerprint_follows_content_and_not_identity_or_class():
    word = "same"
    alike = [(word, word), (word, "SAME".lower()), Pair(word, word)]
    assert len({fingerprint(ExampleStore([example])) for example in alike}) == 1
    store = ExampleStore("abc")
    views = [store, ExampleStore("abd"), *(store.where(np.arange(3) != left) for left in (1, 2))]
    assert len({fingerprint(view) for view in views}) == 4


def test_fingerprint_of_examples_that_are_not_stored():
    class Windows(list):
        sizes = np.ones(3, int)

    assert (
        fingerprint(Windows(np.eye(3))) == fingerprint(Windows(np.eye(3))) != fingerprint(Windows(-np.eye(3)))
    )


def test_memory_does_not_grow_with_the_text():
    tracemalloc.start()
    store = ExampleStore(f"{i:040000}" for i in range(1000))  # 40 MB
    lengths = store.map(lambda chunk: [len(text) for text in chunk])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert list(lengths) == [40_000] * 1000
    assert peak < 10e6


def test_sample_is_bounded_seeded_and_spread():
    store = ExampleStore(range(10_000))
    sample = store.sample(100, seed=1)
    assert sample == store.sample(100, seed=1) != store.sample(100, seed=2)
    assert len(set(sample)) == 100 and 4000 < np.mean(sample) < 6000
    assert len(ExampleStore(["x" * 1000] * 100).sample(100, max_bytes=10_000)) == 10


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_temporary_folder_is_named(monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda buffering: open("/dev/full", "wb", 0))  # noqa: PTH123, SIM115
    with pytest.raises(UserError, match="TMPDIR.*No space left"):
        ExampleStore(["text"])


def split(rows, **options):
    store = ExampleStore(rows)
    in_dev = choose_dev(store, key=lambda row: row[0], **options)
    return [list(store.where(~in_dev)), list(store.where(in_dev))]


@pytest.mark.parametrize(("count", "in_dev"), [(2, 1), (9, 1), (1000, 100), (30_000, 2000)])
def test_dev_is_a_capped_tenth_whatever_the_order(count, in_dev):
    rows = [(f"text {i}",) for i in range(count)]
    train, dev = split(rows)
    assert len(dev) == in_dev and sorted(train + dev) == sorted(rows)
    assert split(rows[::-1])[1] == dev[::-1]


@pytest.mark.parametrize("common", range(12))
def test_equal_keys_stay_together_and_a_common_one_stays_in_train(common):
    train, dev = split([(f"text {i % 200}", i) for i in range(400)] + [(f"spam {common}", 0)] * 600)
    assert not {text for text, _ in train} & {text for text, _ in dev}
    assert len(dev) == 100


@pytest.mark.parametrize("label", [lambda row: row[1], lambda row: ["shared", row[1]]])
def test_every_class_stays_in_train(label):
    train, dev = split([(f"text {i}", f"class {min(i, 80)}") for i in range(100)], label=label)
    assert len({name for _, name in train}) == 81 and len(dev) == 10


KIND = ExampleKind(lambda row: row[0], lambda row: row[0], list, tuple, label=lambda row: row[1])
ROWS = [(f"text {i}", i % 2) for i in range(100)]


def corpus_of(data, dev=None, earlier=None):
    return read_corpus(lambda source, *_: source, data, dev, KIND, FORMAT_VERSION, earlier)


def texts(examples):
    return {text.lower().replace(" ", "").rstrip("!") for text, _ in examples}


def test_with_nothing_to_spare_there_is_no_dev_set(caplog):
    corpus = corpus_of([("yes", 1), ("no", 0)])
    assert corpus.scored_dev is None and len(corpus.train) == 2 and "no dev scores" in caplog.text


def test_near_copies_stay_on_one_side_of_the_split():
    copies = [(form(text), label) for text, label in ROWS for form in (str, str.upper, " {}!".format)]
    corpus = corpus_of(copies)
    assert len(corpus.dev) == 30 and not texts(corpus.train) & texts(corpus.dev)


def test_a_dev_file_loses_what_training_has(caplog):
    corpus = corpus_of(ROWS, [("TEXT 3", 1), ("new", 0), ("text 4", 0)])
    assert list(corpus.dev) == [("new", 0)] and len(corpus.train) == 100
    assert "leave out 2 of the 3 dev examples" in caplog.text

    corpus = corpus_of(ROWS, ROWS)
    assert len(corpus.dev) == 10 and not texts(corpus.train) & texts(corpus.dev)
    assert "leave out 100 of the 100" in caplog.text


def test_kept_examples_join_the_new_on_their_own_side_and_yield_to_corrections(tmp_path):
    first = corpus_of(ROWS)
    first.keep(tmp_path)
    (trained, _) = first.train[0]
    (held_out, _) = first.dev[0]
    new = [(trained, 2), (held_out, 2), *((f"new {i}", 2) for i in range(20))]
    later = corpus_of(new, earlier=kept_corpus(tmp_path, KIND))
    assert texts(later.train) > texts(first.train) and texts(later.dev) > texts(first.dev)
    assert len(later.train) + len(later.dev) == 120 and {*later.train, *later.dev} > set(new)

    with_dev = corpus_of(new, [("other", 0), first.train[1]], kept_corpus(tmp_path, KIND))
    assert (len(with_dev.train), list(with_dev.dev)) == (120, [("other", 0)])
    (tmp_path / EXAMPLES_FILE).write_bytes((tmp_path / EXAMPLES_FILE).read_bytes()[:-20])
    with pytest.raises(UserError, match="damaged"):
        kept_corpus(tmp_path, KIND)


@pytest.mark.parametrize("count", [1, 7, 5000])
@pytest.mark.parametrize("batch_size", [None, 16])
def test_an_epoch_has_every_example_once_within_the_limit(count, batch_size):
    sizes = np.random.default_rng(count).lognormal(2.5, 1, count).astype(int)
    batches = list(Batches(sizes, 0, 0, batch_size, 300))
    assert sorted(np.concatenate(batches)) == list(range(count))
    if batch_size:
        assert sum(len(batch) != batch_size for batch in batches) == 1
    else:
        assert all(len(batch) == 1 or len(batch) * sizes[batch].max() <= 300 for batch in batches)


def test_batches_mix_a_sorted_corpus_with_little_padding():
    sizes = np.random.default_rng(0).integers(5, 60, 20_000)
    batches = list(Batches(sizes, 0, 0, None, 1000))
    assert sum(len(batch) * sizes[batch].max() for batch in batches) < 1.05 * sizes.sum()
    assert np.std([np.mean(batch < 10_000) for batch in batches]) < 0.12
    assert abs(np.corrcoef(range(len(batches)), [sizes[batch[0]] for batch in batches])[0, 1]) < 0.15


def test_batches_depend_on_seed_and_epoch_alone():
    first, again, *others = (
        Batches(np.full(100, 5), seed, epoch, 10, 0)[3].tolist()
        for seed, epoch in [(0, 0), (0, 0), (1, 0), (0, 1)]
    )
    assert first == again and first not in others
