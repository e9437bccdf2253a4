import conllu
import pandas as pd
import pytest

from recurra.apps.errors import UserError
from recurra.apps.formats import Skipped, conllu_blocks, format_conllu, is_conllu, read_tagged, read_texts


def line(number, form, upos="_", misc="_"):
    return f"{number}\t{form}\t_\t{upos}\t{upos.lower()}\t_\t_\t_\t_\t{misc}\n"


TREEBANK = "".join(
    [
        "# sent_id = 1\n",
        line(1, "I", "PRON"),
        line("2-3", "don't", misc="SpaceAfter=No"),
        line(2, "do", "AUX"),
        line(3, "n't", "PART"),
        line("3.1", "know", "VERB"),
        line(4, ".", "PUNCT"),
        "\n",
        line("1-2", "du"),
        line(1, "de", "ADP"),
        line(2, "le", "DET"),
        line(3, "café", "NOUN", "SpaceAfter=No"),
        line(4, "!", "PUNCT"),
    ]
)
SENTENCES = [(["#", "26 000", "and/or"], ["SYM", "NUM", "CCONJ"]), (["#tag", ","], ["X", "PUNCT"])]


def read(source, **options):
    return [(sentence.tokens, sentence.tags) for sentence in read_tagged(source, **options)]


def test_conllu_words_and_their_spacing(save):
    english, french = read_tagged(save(TREEBANK, "data.txt"))
    assert english == (
        ["I", "do", "n't", "."],
        ["PRON", "AUX", "PART", "PUNCT"],
        "I don't.",
        [(0, 1), (2, 4), (4, 7), (7, 8)],
    )
    assert (french.text, french.spans[:3]) == ("du café!", [(0, 2), (0, 2), (3, 7)])
    assert read(save(TREEBANK), column="XPOS")[0][1] == ["pron", "aux", "part", "punct"]


def test_untagged_sentences_are_counted(save):
    skipped = Skipped()
    assert len(read(save(line(1, "word") + "\n" + TREEBANK), skipped=skipped)) == 2
    assert skipped.counts == {"no upos tags": 1}


@pytest.mark.parametrize(
    ("tokens", "text"),
    [
        ("他 说 , “ 好 ” 。", "他说, “好”。"),
        ("私 は Python が 好き", "私は Python が好き"),
        ("Hello , 한국 말", "Hello , 한국 말"),
    ],
)
def test_with_no_recorded_spacing_only_han_and_kana_touch(tokens, text):
    (sentence,) = read_tagged([(tokens.split(), ["X"] * len(tokens.split()))])
    assert sentence.text == text
    assert [text[start:end] for start, end in sentence.spans] == tokens.split()


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ("#\tSYM\n26 000\tNUM\nand/or\tCCONJ\n\t\n#tag\tX\n,\tPUNCT", "a.conll"),
        ("-DOCSTART- O\n\n# SYM\n26 000 NUM\nand/or   CCONJ \r\n\n# id = 2\n#tag X\n, PUNCT\n", "a.txt"),
        ("1\t#\tx\tSYM\n2\t26 000\tx\tNUM\n3\tand/or\tx\tCCONJ\n\n1\t#tag\tx\tX\n2\t,\tx\tPUNCT\n", "a.tsv"),
        ("Token\tTag\n#\tSYM\n26 000\tNUM\nand/or\tCCONJ\n\n#tag\tX\n,\tPUNCT\n", "a.tsv"),
        ('Sentence #,Word,Tag\n1,#,SYM\n,26 000,NUM\n,and/or,CCONJ\n2,#tag,X\n,",",PUNCT\n', "a.csv"),
        (
            pd.DataFrame(SENTENCES, columns=["tokens", "tags"]).to_json(orient="records", lines=True),
            "a.jsonl",
        ),
        (pd.DataFrame(SENTENCES, columns=["words", "ner_tags"]).to_csv(), "a.csv"),
    ],
)
def test_columns_and_tables(save, content, name):
    assert read(save(content, name)) == SENTENCES


def test_word_slash_tag_lines_may_record_their_text(save):
    first, second = read_tagged(save("# text = 1/2 off!\n1/2/NUM off/ADV !/PUNCT\n\n#/SYM //SYM\n", "a.txt"))
    assert (first.tokens, first.text) == (["1/2", "off", "!"], "1/2 off!")
    assert (second.tokens, second.text) == (["#", "/"], "# /")


def test_a_sentence_and_its_tags_on_each_line(save):
    assert read(save("It rains\tPRON VERB\nRun\tVERB\n", "a.tsv")) == [
        (["It", "rains"], ["PRON", "VERB"]),
        (["Run"], ["VERB"]),
    ]


def test_a_column_by_number(save):
    assert read(save("Oslo NNP B-LOC\n", "a.txt"), column="2") == [(["Oslo"], ["NNP"])]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TREEBANK + "5\tshort\n", "line 14: expected CoNLL-U"),
        (TREEBANK.replace("\t", " "), "line 2: expected CoNLL-U"),
        (TREEBANK.replace("\n\n", "\n"), "line 9: .*no blank line"),
        ("a/X b/X\nc/X d\n", "line 2: expected word/TAG, received 'd'"),
        ("a\tX\nb\tX\nc\tX\nd\n", "line 4: expected 2 columns"),
        ('{"tokens": ["a", "b"], "tags": ["X"]}\n', "line 1: 2 tokens but 1 tags"),
        ("Some plain text.\nIt has no tags at all.\n", "does not look tagged"),
    ],
)
def test_bad_files_get_one_message(save, content, message):
    with pytest.raises(UserError, match=message):
        read(save(content, "a.txt"))


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_retagging_changes_no_other_byte(save, encoding):
    content = ("\ufeff" if encoding == "utf-8" else "") + TREEBANK.replace("\n", "\r\n", 9) + "\n\n# end "
    expected = content
    for form, tag in zip(
        ["I", "do", "n't", ".", "de", "le", "café", "!"],
        ["PRON", "AUX", "PART", "PUNCT", "ADP", "DET", "NOUN", "PUNCT"],
        strict=True,
    ):
        expected = expected.replace(f"\t{form}\t_\t{tag}\t", f"\t{form}\t_\t<{form}>\t")

    blocks = conllu_blocks(save(content.encode(encoding)), encoding)
    assert (
        "".join(block.retagged([f"<{form}>" for form in block.forms], "upos") for block in blocks) == expected
    )


def test_looking_at_standard_input_loses_nothing(pipe):
    pipe(TREEBANK)
    assert is_conllu("-")
    assert "".join(line for block in conllu_blocks("-") for line in block.lines) == TREEBANK
    pipe("# a heading\nplain text\n")
    assert not is_conllu("-")
    assert list(read_texts("-")) == ["# a heading", "plain text"]


def test_written_conllu_is_read_back_by_another_parser():
    written = format_conllu(" Hà\tNội,\nok", [(1, 7), (7, 8), (9, 11)], ["PROPN", "PUNCT", "X"], "upos", 7)
    (sentence,) = conllu.parse(written)
    assert sentence.metadata == {"sent_id": "7", "text": "Hà Nội, ok"}
    assert [(word["form"], word["upos"], word["misc"]) for word in sentence] == [
        ("Hà Nội", "PROPN", {"SpaceAfter": "No"}),
        (",", "PUNCT", None),
        ("ok", "X", None),
    ]
