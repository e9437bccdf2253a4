import csv
import gzip
import json
import subprocess
import sys
import tracemalloc

import openpyxl
import pandas as pd
import pytest

from recurra.apps.errors import UserError
from recurra.apps.formats import Skipped, read_labelled, read_texts, sources

ROWS = [
    ("I lost my card", "01"),
    ("Hello, where is it?", "NA"),
    ("the café is shut", "5"),
    ("no news yet", "01"),
]
CSV = 'text,label\nI lost my card,01\n"Hello, where is it?",NA\nthe café is shut,5\nno news yet,01\n'


def joined(template, header=""):
    return header + "".join(template.format(text=text, label=label) for text, label in ROWS)


def read(source, **options):
    return [(example.text, *example.labels) for example in read_labelled(source, **options)]


SAVED = {
    "plain.csv": CSV,
    "windows.CSV": "\ufeff" + CSV.replace("\n", "\r\n"),
    "old-mac.csv": CSV.replace("\n", "\r"),
    "decomposed.csv": CSV.replace("é", "e\u0301"),
    "zipped.csv.gz": gzip.compress(CSV.encode()),
    "title.csv": "Support tickets,\n,\n" + CSV,
    "title-with-comma.csv": "Tickets, March\n# exported today\n" + CSV,
    "pasted.csv": f"```csv\n{CSV}```\n",
    "groups.csv": "Details,Values\n" + CSV,
    "empty-rows.csv": CSV.replace("\n", "\n\n , \n"),
    "semicolons.csv": joined("{text};{label};\n", "sep=;\nTEXT ;Label;\n"),
    "spaces.csv": joined('{label} , "{text}" \n', "Category, Review\n"),
    "ids.csv": joined('{text}.txt|{label}|"{text}"\n', "file|label|text\n"),
    "headerless.txt": joined("{label}\t{text}\n"),
    "quoted.tsv": joined('"{text}"\t"{label}"\n', '"text"\t"label"\n'),
    "fasttext.txt": joined("__label__{label} {text}\n"),
    "lines.jsonl": joined('{{"label": "{label}", "text": "{text}"}}\n').replace('"5"', "5"),
    "array.json": json.dumps([{"text": text, "label": label} for text, label in ROWS], indent=1),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_gives_the_same_examples(save, name):
    assert read(save(SAVED[name], name)) == ROWS


def test_python_data_parquet_and_excel(tmp_path):
    frame = pd.DataFrame(ROWS, columns=["text", "label"])
    frame.to_parquet(tmp_path / "data.parquet")
    book = openpyxl.Workbook()
    book.active.append(["Notes", "see the next sheet"])
    sheet = book.create_sheet()
    for row in [["Tickets"], [], ["Text", "Label"], *ROWS]:
        sheet.append([None, *(5 if cell == "5" else cell for cell in row)])
    book.save(tmp_path / "data.xlsx")
    for source in [ROWS, frame, frame.to_dict("records"), tmp_path / "data.parquet", tmp_path / "data.xlsx"]:
        assert read(source) == ROWS


def test_a_missing_label_does_not_turn_the_others_into_floats():
    assert read(pd.DataFrame({"text": ["a b", "c d"], "label": [1, None]})) == [("a b", "1")]


def test_unknown_column_names_are_found_from_the_values(save):
    rows = "".join(f"{i},ticket number {i} here,{'ab'[i % 2]}\n" for i in range(6))
    assert read(save("id,story,mood\n" + rows)) == [
        (f"ticket number {i} here", "ab"[i % 2]) for i in range(6)
    ]


def test_a_class_named_like_a_column_is_not_a_header(save):
    rows = [("is it far away", "question"), ("how far is it", "question"), ("it is far off", "comment")] * 2
    rows = [(f"{text} {number}", label) for number, (text, label) in enumerate(rows)]
    assert read(save("".join(f"{text}\t{label}\n" for text, label in rows))) == rows


def test_ambiguous_columns_are_listed_and_can_be_named(save):
    path = save("text,topic,sentiment\nsome text,a,x\nmore text,a,y\n")
    with pytest.raises(UserError, match=r"--label.*topic \('a'\), sentiment \('x'\)"):
        read(path)
    assert read(path, label="Sentiment") == read(path, label="3") == [("some text", "x"), ("more text", "y")]


def test_skipped_rows_are_counted_with_their_lines(save):
    skipped = Skipped()
    path = save('Title\ntext,label\n"two\nlines",a\n,a\n ,b\nunlabelled\ntext,label\n')
    assert read(path, skipped=skipped) == [("two\nlines", "a")]
    assert skipped.counts == {"above the table": 1, "no text": 2, "no label": 1, "repeated header": 1}
    assert f"no text: 2 (first at {path}, line 5)" in skipped.summary()
    assert skipped.total == 5


def test_a_quote_in_a_plain_tsv_swallows_no_rows(save):
    rows = [('"opens here', "a"), ("between", "b"), ('closes"', "a"), ('"whole"', "b"), ('"Hi.""Bye."', "a")]
    assert read(save("text\tlabel\n" + "".join(f"{t}\t{c}\n" for t, c in rows), "data.tsv")) == rows


def test_a_tsv_from_a_spreadsheet_keeps_its_quoted_cells(tmp_path):
    rows = [*ROWS, ("two\nlines", "a"), ('say "hi"', "b"), ("a\ttab", "a")]
    pd.DataFrame(rows, columns=["text", "label"]).to_csv(tmp_path / "data.tsv", sep="\t", index=False)
    assert read(tmp_path / "data.tsv") == rows


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (CSV + '"never closed,a\nnext,b\n', "a.csv", "line 6: a quote"),
        (CSV + "one, two,a\n", "a.csv", "line 6: 3 cells"),
        (b"text,label\n" + b"fine,a\n" * 5000 + b"caf\xe9,b\n", "a.csv", "line 5002: .*--encoding"),
        (CSV.encode("utf-16"), "a.csv", "line 1: .*--encoding"),
        ('{"text": "a", "label": "b"}\n{"text": \n', "a.jsonl", "line 2: not valid JSON"),
        ("__label__a __label__b text\n", "a.txt", "line 1 has 2 labels.*--multi-label"),
        ("(1 (2 a) (3 b))\n(1 (2 a)\n(1 a)\n", "a.txt", "line 2: .*never closed"),
        ("", "a.csv", "no examples"),
        ("text,label\n", "a.csv", "no examples"),
        (gzip.compress(CSV.encode())[:-9], "a.csv.gz", "Cannot read"),
        (CSV, "a.xlsx", "as an Excel workbook"),
        (CSV, "a.parquet", "as Parquet"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_bad_files_get_one_message(save, content, name, message):
    with pytest.raises(UserError, match=message):
        read(save(content, name))


def test_encodings(save):
    assert read(save(CSV.encode("utf-16")), encoding="utf-16") == ROWS
    with pytest.raises(UserError, match="Unknown --encoding"):
        read(save(CSV), encoding="klingon")


def test_long_lines_are_whole_up_to_the_limit(save, monkeypatch):
    path = save(CSV + "word " * 200_000 + "end,a\n")
    assert len(read(path)[-1][0]) == 1_000_003
    monkeypatch.setattr(sources, "MAX_LINE", 10_000)
    with pytest.raises(UserError, match="line 6: over 10,000 characters"):
        read(path)


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ('text,labels\none two,"a, b"\nthree four,\nfive six,b\n', "a.csv"),
        ("text,labels\none two,\"['a', 'b']\"\nthree four,[]\nfive six,['b']\n", "a.csv"),
        ("id,text,a,b\n1,one two,1,1\n2,three four,0,0\n3,five six,0,1\n", "a.csv"),
        ("__label__a __label__b one two\nthree four\nfive six __label__b\n", "a.txt"),
        ('["one two", ["a", "b"]]\n["three four", []]\n["five six", ["b"]]\n', "a.jsonl"),
    ],
)
def test_multi_label(save, content, name):
    assert read(save(content, name), multi_label=True) == [
        ("one two", "a", "b"),
        ("three four",),
        ("five six", "b"),
    ]


def test_labels_that_look_alike_stay_apart_and_are_pointed_out(save, caplog):
    assert read(save("text,label\na b,Card\nc d,card\n")) == [("a b", "Card"), ("c d", "card")]
    assert "line 3: the label 'card' is spelt almost like 'Card'" in caplog.text


def test_trees_on_one_line_or_indented_and_of_any_depth(save):
    deep = "(1 " * 5000 + "x" + ")" * 5000
    first, second, third = read_labelled(
        save(f"(4 (2 a) (3 b))\n\n(0\n  (2 a)\n  (1 b))\n{deep}\n", "trees.txt")
    )
    assert (first.text, first.labels, first.tree.words) == ("(4 (2 a) (3 b))", ("4",), ["a", "b", None])
    assert second.text == "(0 (2 a) (1 b))"
    assert len(third.tree.labels) == 5000


def test_a_folder_for_each_class(save, tmp_path):
    for name in ["neg/1.txt", "pos/1.txt", "pos/.DS_Store", "README.md"]:
        save("two\r\nlines\r\n", name)
    assert read(tmp_path) == [("two\nlines", "neg"), ("two\nlines", "pos")]


def test_shards_by_glob_or_folder(save, tmp_path):
    for name, content in [("part-0.csv", CSV), ("part-1.csv", ""), ("part-2.csv", CSV), ("_SUCCESS", "done")]:
        save(content, name)
    assert read(tmp_path) == read(f"{tmp_path}/part-*.csv") == ROWS * 2
    with pytest.raises(UserError, match="no such file"):
        read(f"{tmp_path}/other-*.csv")


@pytest.mark.parametrize("names", [("train.csv", "test.csv"), ("train/pos/1.txt", "test/pos/1.txt")])
def test_a_folder_never_mixes_test_data_into_training_data(save, tmp_path, names):
    for name in names:
        save(CSV, name)
    with pytest.raises(UserError, match="several splits"):
        read(tmp_path)


def test_memory_does_not_grow_with_the_file(save):
    def peak(rows):
        path = save("text,label\n" + "".join(f"message number {i},{i % 3}\n" for i in range(rows)))
        tracemalloc.start()
        assert sum(1 for _ in read_labelled(path)) == rows
        _, size = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return size

    assert peak(20_000) < 1.5 * peak(2000)


def test_reading_a_csv_loads_no_heavy_library(save):
    code = "import sys, recurra.apps.formats as f; list(f.read_labelled(sys.argv[1])); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, save(CSV)], text=True).split()
    assert "recurra.apps.formats" in loaded
    assert not {"numpy", "pandas", "pyarrow", "openpyxl", "keras", "tensorflow"} & set(loaded)


def test_plain_text_gives_one_string_for_each_real_line(pipe):
    pipe("text,label\r\n\n  café\u2028b\x85c\n\n")
    assert list(read_texts("-")) == ["text,label", "", "  café\u2028b\x85c", ""]
    assert not sys.stdin.closed


def test_a_table_gives_its_text_column(save, pipe):
    texts = [text for text, _ in ROWS]
    assert list(read_texts(save(CSV + ",a\n"))) == [*texts, ""]
    assert list(read_texts(save(joined('"{text}"\n', "Text\n")))) == texts
    assert list(read_texts(save(joined("{text}\n"), "one-column.tsv"))) == texts
    pipe(CSV)
    assert list(read_texts("-", text="text")) == texts


def test_a_long_cell_is_read_whatever_the_callers_csv_limit(tmp_path):
    text = "word " * 40_000 + "end"
    (tmp_path / "long.csv").write_text(f'text,label\n"{text}",a\nshort,b\n')
    assert len(text) > csv.field_size_limit()
    assert next(iter(read_labelled(tmp_path / "long.csv"))).text == text
