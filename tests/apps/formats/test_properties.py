import csv
import io
import re
from contextlib import suppress
from datetime import datetime
from unicodedata import normalize

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from recurra.apps.errors import UserError
from recurra.apps.formats import (
    conllu_blocks,
    format_conllu,
    read_labelled,
    read_pairs,
    read_series,
    read_tagged,
    read_texts,
    stream_series_rows,
)
from recurra.apps.formats.series.dates import read_date
from recurra.apps.formats.tables.numerals import NumberReader

seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=100, suppress_health_check=list(HealthCheck)
)


def cells(alphabet):
    return st.text(alphabet, min_size=1, max_size=12).map(str.strip).filter(lambda cell: cell.strip(",;|"))


@seeded
@given(
    st.lists(st.tuples(cells('ab é中,;|"\t\n'), cells("xy01")), min_size=1, max_size=8),
    st.sampled_from(",;|"),
)
def test_what_a_csv_writer_wrote_is_read_back(save, rows, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("text", "label"), *rows])
    examples = [(example.text, *example.labels) for example in read_labelled(save(text.getvalue()))]
    assert examples == [(re.sub(" +\n", "\n", text), label) for text, label in rows]


@seeded
@given(st.lists(st.tuples(cells('ab ,;"\u2028'), cells('xy ,"')), min_size=1, max_size=8))
def test_a_plain_tsv_gives_a_pair_for_every_line(save, rows):
    path = save("".join(f"{a}\t{b}\n" for a, b in [("source", "target"), *rows]), "pairs.tsv")
    unquoted = [[cell.replace('"', "").strip() for cell in pair] for pair in read_pairs(path)]
    assert unquoted == [[cell.replace('"', "").strip() for cell in row] for row in rows]


@seeded
@given(st.lists(st.tuples(cells("ae\u0301中#_/ 1"), st.booleans()), min_size=1, max_size=6))
def test_conllu_survives_writing_reading_and_retagging(save, words):
    text = ""
    spans = []
    for word, space in words:
        word = normalize("NFC", " ".join(("x" + word).split()))
        spans.append((len(text), len(text) + len(word)))
        text += word + " " * space
    path = save(format_conllu(text, spans, ["X"] * len(spans), "upos", 1), "a.txt")
    (sentence,) = read_tagged(path)
    assert (sentence.text, sentence.spans) == (text.strip(), spans)
    assert next(conllu_blocks(path)).retagged(sentence.tags, "upos").encode() == path.read_bytes()


@seeded
@given(st.integers(-(10**11), 10**11), st.sampled_from([",.", ".,", " ,", "'."]))
def test_numbers_in_any_locale(cents, marks):
    written = f"{cents / 100:,.2f}".translate(str.maketrans(",.", marks))
    assert NumberReader(None)(written) == cents / 100


@seeded
@given(st.datetimes(datetime(1900, 1, 1), datetime(2100, 1, 1)), st.sampled_from("/- "))
def test_dates_in_either_order(moment, mark):
    moment = moment.replace(microsecond=0)
    assert read_date(moment.strftime(f"%d{mark}%m{mark}%Y %H:%M:%S"))[0] == moment
    assert read_date(moment.strftime(f"%m{mark}%d{mark}%Y %I:%M:%S %p"))[1] == moment


PIECES = [
    *"\n\n\n\t\t,,,;\"' /#[]{}:-\r\0a1é",
    *(
        "text",
        "label",
        "time",
        "tokens",
        "tags",
        "__label__",
        "1,5",
        "1e999",
        "2024",
        "2024-01-31",
        "01/02/24",
    ),
    *("time,a\n", '{"text":"a b","label":', '{"tokens":["a"],"tags":', "null}", '["x"]}', "1-9", " 10:00"),
    "\t_\t_\tX\t_\t_\t_\t_\t_\t_\n",
]


@settings(seeded, max_examples=300)
@given(
    st.lists(st.sampled_from(PIECES), max_size=25), st.sampled_from(["a.txt", "a.csv", "a.jsonl", "a.conllu"])
)
def test_any_file_gives_sound_examples_or_a_message(save, pieces, name):
    path = save("".join(pieces), name)
    with suppress(UserError):
        assert all(example.text and len(example.labels) == 1 for example in read_labelled(path))
    with suppress(UserError):
        assert all(pair.source and pair.target for pair in read_pairs(path))
    with suppress(UserError):
        assert all(isinstance(text, str) for text in read_texts(path))
    with suppress(UserError):
        for tokens, tags, text, spans in read_tagged(path):
            assert [text[start:end] for start, end in spans] == tokens
            assert len(tags) == len(tokens) and all(tokens) and all(tags)
    with suppress(UserError):
        series = read_series(path)
        assert series.values.shape[1] == len(series.names) and len(series.next_times(2)) == 2
    with suppress(UserError):
        stream = stream_series_rows(path)
        assert all(len(row.values) == len(stream.names) for row in stream)
