"""Rows, labels and tags that could be misread in silence."""

import json

import numpy as np
import openpyxl
import pandas as pd
import pytest

from recurra.apps.errors import UserError
from recurra.apps.formats import Choices, conllu_blocks, read_labelled, read_pairs, read_tagged, read_texts
from recurra.apps.formats.text.conllu import place_for
from recurra.apps.formats.text.spacing import GuessedSentence
from recurra.apps.formats.text.tag_checks import TagCensus
from recurra.apps.formats.text.tag_schemes import Scheme, marks_spans, spans_of

LONG = ["my card is lost", "where is my refund", "it never came here"]


@pytest.mark.parametrize(
    ("content", "options", "texts"),
    [
        ("id,text\n1,Who\n,\n3,Where\n", {}, ["Who", "", "Where"]),
        ("Title\n\nid,text\n,\n1,Who\n\n3,Where\n,\n", {}, ["", "Who", "Where", ""]),
        ("1,\n2,Who is it\n3,Where is it\n", {}, ["", "Who is it", "Where is it"]),
        ('text\nWho\n\n""\ntext\nquestion\n```\n', {}, ["Who", "", "", "text", "question", "```"]),
        ("Who\nWhere\nWhere\nWhere\nWhere\n", {}, ["Who", *["Where"] * 4]),
        ("\n".join(["complaint", *LONG]), {}, LONG),
        ("\n".join(["# Exported today", "complaint", *LONG]), {}, LONG),
        ('text\nHi, who\n"Oh, a; b"\nHi, where\n', {}, ["Hi, who", "Oh, a; b", "Hi, where"]),
        ("\n".join(["customer_says", *LONG]), {}, LONG),
        ("\n".join(["Tickets", "", "Grievance", *LONG]), {"text": "grievance"}, LONG),
        ("\n".join(["hello", *LONG]), {"text": "1"}, ["hello", *LONG]),
        ("\n".join(["", *LONG]), {}, ["", *LONG]),
        ("name,complaint\n" + "".join(f"Ann,{text}\n" for text in LONG), {}, LONG),
    ],
)
def test_every_row_is_one_text(save, content, options, texts):
    assert list(read_texts(save(content), **options)) == texts


@pytest.mark.parametrize("prefix", ["", "who,"])
def test_a_first_row_that_could_be_a_header_is_refused(save, prefix):
    with pytest.raises(UserError, match="line 1: 'grievance' could be.*--text 'grievance'"):
        list(read_texts(save("".join(f"{prefix}{text}\n" for text in ["grievance", *LONG]))))


def test_empty_rows_of_a_sheet_count_up_to_the_last_filled_one(tmp_path):
    book = openpyxl.Workbook()
    for row in [["id", "text"], [1, "Who"], [], [3, "Where"], [None, None], [None, None]]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    assert list(read_texts(tmp_path / "a.xlsx")) == ["Who", "", "Where"]


def test_a_text_past_the_limit_is_refused_with_its_line(save):
    with pytest.raises(UserError, match="line 2: the text has 12 bytes, and the limit is 10"):
        list(read_texts(save("short\n中文中文\n", "a.txt"), most_bytes=10))


def remembered(read, source, **options):
    choices = Choices()
    list(read(source, choices=choices, **options))
    return Choices(json.loads(json.dumps(choices.record)))


def test_a_model_remembers_its_columns(save):
    path = save("subject,body,queue,label\nshort one,long one,a,x\nshort two,long two,b,y\n")
    options = {"text": "subject", "label": "queue"}
    again = read_labelled(path, choices=remembered(read_labelled, path, **options))
    assert [example[:2] for example in again] == [("short one", ("a",)), ("short two", ("b",))]

    def texts(content, **given):
        choices = remembered(read_labelled, path, **options)
        return list(read_texts(save(content, "new.csv"), choices=choices, **given))

    assert texts("Body,Subject\nb,s\n") == texts("id,text\n1,s\n") == texts("subject\ns\n") == ["s"]
    assert texts("body,subject\nb,s\n", text="body") == ["b"]
    for content in ("id,body\n1,b\n", "body\nb\n"):
        with pytest.raises(UserError, match="no column 'subject'.*--text"):
            texts(content)


def test_a_guessed_place_is_not_remembered(save):
    choices = remembered(read_labelled, save("a\tfirst text\na\tsecond text\n", "a.tsv"))
    assert (
        next(read_labelled(save("one text\tb\nother text\tb\n", "b.tsv"), choices=choices)).text == "one text"
    )


def test_a_translator_remembers_its_direction(save):
    choices = remembered(read_pairs, save("en,de\nYes,Ja\n"))
    assert list(read_pairs(save("de,en\nNein,No\n"), choices=choices)) == [("No", "Nein")]
    assert list(read_texts(save("de,en\nNein,No\n"), choices=choices, role="source")) == ["No"]


def test_several_columns_for_one_role_are_refused(save):
    with pytest.raises(UserError, match="Name one column"):
        read_labelled(save("a,b,label\n1,2,3\n"), text=["a", "b"])


def labels(source, **options):
    return [example.labels for example in read_labelled(source, **options)]


def test_no_class_folder_or_shard_vanishes(save, tmp_path):
    for name in [
        "license/1.txt",
        "_other/1.txt",
        "readme/1.txt",
        "__MACOSX/1.txt",
        "readme/.git/a",
        "LICENSE",
    ]:
        save("text", f"classes/{name}")
    assert labels(tmp_path / "classes") == [("_other",), ("license",), ("readme",)]
    for name in ["license-1.csv", "_2.csv", "_logs/a.txt", "_SUCCESS"]:
        save("text,label\na b,c\n", f"shards/{name}")
    assert labels(tmp_path / "shards") == [("c",)] * 2


def test_columns_of_flags_never_override_a_column_of_labels(save):
    rows = '\none two,"a,b",0,1\nthree four,b,1,1\n'
    assert labels(save("text,labels,read,spam" + rows), multi_label=True) == [("a", "b"), ("b",)]
    path = save("text,topic,read,spam" + rows)
    with pytest.raises(UserError, match="--label 'topic' or --label 'read,spam'"):
        labels(path, multi_label=True)
    assert labels(path, multi_label=True, label="read,spam") == [("spam",), ("read", "spam")]


@pytest.mark.parametrize("form", [list, str, lambda row: str(np.array(row, float))])
def test_a_list_of_flags_marks_classes_by_place(form):
    def frame(*rows):
        return pd.DataFrame({"text": ["a b", "c d"], "labels": list(map(form, rows))})

    assert labels(frame([0, 1, 0], [1, 0, 1]), multi_label=True) == [("1",), ("0", "2")]
    assert labels(frame([0, 1, 0], [0, 0, 1])) == [("1",), ("2",)]


def test_lists_of_class_numbers_stay_as_they_are():
    assert labels([("a b", [0, 1]), ("c d", [1])], multi_label=True) == [("0", "1"), ("1",)]


SENTENCES = [
    (["Oslo", "is", "big", "."], ["B-LOC", "O", "O", "O"]),
    (["Ann", "Li", "ran"], ["B-PER", "I-PER", "O"]),
]


def token_lines(template, header="", between="\n"):
    return header + between.join(
        "".join(
            template.format(s=s, i=i, word=word, tag=tag, who=f"name{s}") + "\n"
            for i, (word, tag) in enumerate(zip(*sentence, strict=True), 1)
        )
        for s, sentence in enumerate(SENTENCES, 1)
    )


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (token_lines("{i}\t{word}\t{tag}\t-\t{who}"), "a.iob2"),
        (token_lines("{s}\t{i}\t{word}\t{tag}"), "a.tsv"),
        (token_lines("{s}\t{i}\t{word}\t{tag}", between=""), "a.tsv"),
        (token_lines("{i} {word} {tag}", between=""), "a.txt"),
        (token_lines("doc {i} {word} NN B-NP {tag}"), "a.txt"),
        (token_lines("{tag}\t{word}"), "a.bio"),
        (token_lines("{tag},{word}"), "a.csv"),
        (token_lines("{tag} {word}", "tag word\n"), "a.txt"),
        (token_lines("{s},{word},{tag}", "sentence_idx,word,tag\n", between=""), "a.csv"),
        (token_lines("{s},{word},{tag}", "sentence_idx,word,tag\n", between=""), "a.txt"),
        (token_lines("u{s},{word},{tag}", "utterance,word,tag\n", between=""), "a.csv"),
        (token_lines("{i},{word},{tag}", "position,word,tag\n", between=""), "a.csv"),
        ("B-LOC/Oslo O/is O/big O/.\nB-PER/Ann I-PER/Li O/ran\n", "a.txt"),
        ("B-LOC O O O\tOslo is big .\nB-PER I-PER O\tAnn Li ran\n", "a.tsv"),
    ],
)
def test_tokens_tags_and_sentences_are_found(save, content, name):
    assert [sentence[:2] for sentence in read_tagged(save(content, name))] == SENTENCES


@pytest.mark.parametrize("tags", [["NOUN", "VERB", "NOUN"], ["N", "VRB", "N"]])
def test_other_tags_may_come_first_too(save, tags):
    content = "".join(f"{tag} {word}\n" for tag, word in zip(tags, ["dogs", "eat", "meat"], strict=True))
    assert next(read_tagged(save(content, "a.txt")))[:2] == (["dogs", "eat", "meat"], tags)


@pytest.mark.parametrize("template", ["{word}\t{tag}\t{tag}", "{word}\tNN\t{who}"])
def test_columns_that_could_each_be_the_tags_are_refused(save, template):
    path = save(token_lines(template), "a.txt")
    with pytest.raises(UserError, match="--column"):
        list(read_tagged(path))
    assert next(read_tagged(path, column="2")).tokens == SENTENCES[0][0]


@pytest.mark.parametrize(
    "tags",
    [
        "B-A I-A I-A O B-A",
        "B-A I-A L-A O U-A",
        "B-A M-A E-A O S-A",
        "B_A I_A I_A O B_A",
        "b-A i-A e-A o s-A",
        "A-B A-I A-I O A-B",
    ],
)
def test_every_scheme_marks_the_same_spans_and_keeps_its_spelling(tags):
    counts = dict.fromkeys(tags.split(), 1)
    assert marks_spans(counts) and spans_of(tags.split()) == {(0, 3, "A"), (4, 5, "A")}
    assert Scheme(counts).well_formed(["I-A", "I-A", "I-A", "O", "I-A"]) == tags.split()


def test_tags_that_only_resemble_a_scheme_mark_no_spans():
    assert marks_spans(dict.fromkeys("BMES", 1)) and marks_spans({"O": 90, "B-A": 9, "X": 5})
    assert not any(marks_spans(dict.fromkeys(tags, 1)) for tags in ["SML", "BW", "NVOSLE", ["O", "NOUN"]])


def test_a_mistyped_tag_takes_the_usual_spelling():
    scheme = Scheme({"O": 50, "B-A": 9, "I-A": 5, "B_A": 1, "S-A": 1, "o": 1})
    assert scheme.well_formed(["B_A", "o", "S-A"]) == ["B-A", "O", "B-A"]


def checked(source, column="tags", **options):
    census = TagCensus()
    sentences = list(read_tagged(source, census=census, **options))
    census.check(column, options.get("tag_names", ()))
    return sentences


def test_a_stray_tag_is_named_with_its_line(save):
    with pytest.raises(UserError, match="line 8: .*'PER' does not fit"):
        checked(save(token_lines("{word}\t{tag}").replace("ran\tO", "ran\tPER"), "a.txt"))


def test_numbered_tags_need_their_names():
    data = [{"tokens": ["Ann", "Li", "ran"], "ner_tags": [1, 2, 0]}]
    with pytest.raises(UserError, match="item 1: the tags are numbers.*--tag-names"):
        checked(data, "ner_tags")
    assert checked(data, tag_names=["O", "B-PER", "I-PER"])[0].tags == ["B-PER", "I-PER", "O"]
    assert (
        checked(data, "pos_tags")[0].tags == checked(data, "ner", tag_names="012")[0].tags == ["1", "2", "0"]
    )
    with pytest.raises(UserError, match="the tag 2 has no name"):
        checked(data, tag_names=["O", "B-PER"])


def conllu(*words, text=""):
    lines = (f"{i}\t{form}\t_\tX\t_\t_\t_\t_\t_\t{misc}\n" for i, (form, misc) in enumerate(words, 1))
    return (f"# text = {text}\n" if text else "") + "".join(lines) + "\n"


def test_only_recorded_spacing_counts_as_typed(save):
    def read(content):
        return [(s.text, type(s) is not GuessedSentence) for s in read_tagged(save(content, "a.conllu"))]

    spaced = conllu(("Hi", "CorrectSpaceAfter=No"), ("!", "_"))
    assert read(spaced) == [("Hi !", False)]
    assert read(conllu(("Hi", "_"), ("!", "_"), text="Hi!")) == [("Hi!", True)]
    assert read(spaced + conllu(("Oh", "A=b|SpaceAfter=No"), ("!", "_"))) == [("Hi !", True), ("Oh!", True)]


def test_tags_that_are_no_parts_of_speech_go_into_misc(save):
    (block,) = conllu_blocks(save(conllu(("Ann", "NER=O|SpaceAfter=No"), ("!", "_")).replace("\n", "\r\n")))
    expected = conllu(("Ann", "SpaceAfter=No|NER=B-PER"), ("!", "NER=O")).replace("\n", "\r\n")
    assert block.retagged(["B-PER", "O"], place_for(["B-PER", "O"], None)) == expected
    assert [place_for(["NOUN"], None), place_for(["NN"], None), place_for(["NN"], "xpos")] == [
        "upos",
        "Tag=",
        "xpos",
    ]
