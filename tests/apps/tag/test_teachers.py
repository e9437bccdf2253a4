"""`--encoder` and `--teacher`."""

import numpy as np
import pytest
from exports import assert_portable
from tiny_encoder import TinyEncoder

from recurra.apps import tag
from recurra.apps.errors import UserError
from recurra.apps.formats import read_tagged
from recurra.apps.tag.student_task import take_lessons

NOUNS = ["cat", "dog", "parcel", "apple", "engine"]
TAGS = ["DET", "NOUN", "VERB", "DET", "NOUN", "PUNCT"]
DATA = [
    (["the", a, verb, "the", b, "."], TAGS) for a in NOUNS for b in NOUNS for verb in ("saw", "ate", "hid")
]


@pytest.fixture(scope="module")
def student(tmp_path_factory):
    folder = tmp_path_factory.mktemp("taught")
    unlabelled = [f"the {a} met the {b} ." for a in NOUNS for b in NOUNS] + ["THE CAT SAW THE DOG."]
    options = {"units": 8, "layers": 1, "epochs": 4, "batch_size": 8, "learning_rate": 0.02}
    return tag.train(
        DATA, teacher=TinyEncoder().save(folder / "tiny"), unlabelled=unlabelled, out=folder, **options
    )


@pytest.fixture(scope="module")
def teacher(student):
    return tag.load(student.path.parent / "run/teacher")


def test_the_teacher_holds_its_encoder_and_reads_past_its_limit(teacher):
    assert teacher.predict("the dog ate the apple .")["tags"] == TAGS
    assert teacher.tag_tokens([["the", "cat", "saw"] * 20])[0][-3:-1] == TAGS[:2]
    assert_portable([teacher.path])


def test_the_student_knows_the_unlabelled_words_and_is_set_beside_its_teacher(student):
    assert student.predict("the dog met the cat .")["tags"] == TAGS
    assert "met" in student.metadata.words and "CAT" not in student.metadata.words
    assert "The teacher and its student" in (student.path.parent / "run/report.html").read_text("utf-8")


def test_with_no_unlabelled_text_changed_copies_are_taught(teacher):
    sample = list(read_tagged(DATA[:10]))
    lessons = take_lessons(teacher.path, False, TAGS, [], sample)
    assert lessons.are_copies and len(lessons.sentences) == 100
    assert np.mean([s.tokens not in [own.tokens for own in sample] for s in lessons.sentences]) > 0.7
    with pytest.raises(UserError, match="has tags that the data lacks, such as 'PUNCT'"):
        take_lessons(teacher.path, False, TAGS[:3], [], sample)


def test_an_encoder_cannot_stream():
    with pytest.raises(UserError, match="make it the --teacher"):
        tag.train(DATA, encoder="any", one_way=True)
