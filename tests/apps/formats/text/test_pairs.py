import pytest

from recurra.apps.errors import UserError
from recurra.apps.formats import Skipped, read_pairs

PAIRS = [("Hi", "Hallo"), ('"Go," he said.', "„Geh“, sagte er."), ("Thank you.", "Danke.")]


def joined(template, header=""):
    return header + "".join(template.format(a, b, number) for number, (a, b) in enumerate(PAIRS))


@pytest.mark.parametrize(
    "content",
    [
        joined("{0}\t{1}\n"),
        joined("{0}\t{1}\tcredit {2}\n"),
        joined("{0}\t{1}\n").replace("Danke.", "Danke.\ta note"),
        joined("{2}\t{0}\t10{2}\t{1}\n"),
        joined("{0}\t{1}\n", "Phrases\n\nEnglish\tGerman\n"),
        joined("{1}\t{0}\n", "Target\tSource\n"),
        joined("web\t{0}\t{1}\n", "source\ten\tde\n"),
        'en,de\nHi,Hallo\n"""Go,"" he said.","„Geh“, sagte er."\nThank you.,Danke.\n',
    ],
)
def test_tables(save, content):
    assert list(read_pairs(save(content, "pairs.txt"))) == PAIRS


def test_records_and_named_columns():
    records = [{"id": number, "translation": {"de": b, "en": a}} for number, (a, b) in enumerate(PAIRS)]
    assert list(read_pairs(records, source_column="translation.en")) == list(read_pairs(PAIRS)) == PAIRS


def test_aligned_files_drop_an_empty_side_as_a_pair(save):
    skipped = Skipped()
    english = save("a\u2028b\n\nc\x85d\n\n\n", "en")
    german = save("A\r\nB\r\nC", "de")
    assert list(read_pairs(english, german, skipped=skipped)) == [("a\u2028b", "A"), ("c\x85d", "C")]
    assert skipped.first == {"empty side": f"{english}, line 2"}
    assert skipped.total == 1


def test_files_of_unequal_length_are_refused_with_both_counts(save):
    with pytest.raises(UserError, match="en has 2 lines and .*de has 4"):
        list(read_pairs(save("a\nb\n", "en"), save("A\nB\nC\nD\n", "de")))


def test_each_shard_must_line_up(save, tmp_path):
    for name, content in {"1.en": "a\nb\n", "1.de": "A\n", "2.en": "c\n", "2.de": "B\nC\n"}.items():
        save(content, name)
    with pytest.raises(UserError, match="1.en has 2 lines"):
        list(read_pairs(f"{tmp_path}/*.en", f"{tmp_path}/*.de"))


def test_one_file_of_sentences_is_not_split_at_its_commas(save):
    with pytest.raises(UserError, match="two aligned files"):
        list(read_pairs(save("Hello, Tom.\nGood morning.\nThank you.\nSee you.\n", "train.en")))
