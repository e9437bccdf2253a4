"""Training a small tagger on the user's sentences and on those that a teacher has tagged."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from recurra.apps.data.corpus import Corpus
from recurra.apps.data.store import ExampleStore
from recurra.apps.errors import UserError
from recurra.apps.formats import TaggedSentence
from recurra.apps.formats.text.spacing import tagged_sentence
from recurra.apps.pipeline import Review
from recurra.apps.progress import Progress
from recurra.apps.serving.load import Export
from recurra.apps.tag.network import TagNetwork
from recurra.apps.tag.predictor import Tagger
from recurra.apps.tag.reading import LONGEST_SENTENCE, SENTENCES
from recurra.apps.tag.task import TagTask
from recurra.apps.teaching import perturbed, side_by_side


class Lessons(NamedTuple):
    teacher: Tagger
    sentences: list[TaggedSentence]
    are_copies: bool  # of training sentences, whose rare words they repeat
    dev_figures: dict[str, float] | None  # the teacher's, if it was trained with this dev set


def take_lessons(
    path: str | Path, is_own: bool, tags: list[str], unlabelled: list[str], sample: list[TaggedSentence]
) -> Lessons:
    """The teacher at `path` splits and tags the `unlabelled` lines or, with none, changed copies of `sample`."""
    teacher = Tagger.load(path)
    if unknown := sorted(set(teacher.metadata.tags) - set(tags)):
        raise UserError(f"--teacher {path} has tags that the data lacks, such as {unknown[0]!r}.")
    copies = (
        []
        if unlabelled
        else [words for _, words in perturbed([s.tokens for s in sample], np.zeros(len(sample)))]
    )
    taught = (
        _from_text(teacher, unlabelled)
        if unlabelled
        else map(tagged_sentence, copies, teacher.stream_tags(copies), strict=True)
    )
    sentences = []
    with Progress(None, "teaching") as display:
        for done, sentence in enumerate(taught, 1):
            if 0 < len(sentence.tokens) <= LONGEST_SENTENCE:
                sentences.append(sentence)
            if display.is_stale():
                display.show(done / len(unlabelled or copies), "teaching")
    dev_figures = teacher.export.metadata["training"].get("dev") if is_own else None
    return Lessons(teacher, sentences, not unlabelled, dev_figures)


def _from_text(teacher: Tagger, lines: list[str]) -> Iterator[TaggedSentence]:
    for answer in teacher.stream(lines):
        spans = list(zip(answer["start"], answer["end"], strict=True))
        yield TaggedSentence(answer["tokens"], answer["tags"], answer["text"], spans)


class StudentTagTask(TagTask):
    def __init__(self, network: TagNetwork, corpus: Corpus, lessons: Lessons) -> None:
        train = ExampleStore(itertools.chain(corpus.train, lessons.sentences), SENTENCES.size)
        super().__init__(network, corpus, train)
        self._lessons = lessons

    def review(self, export: Export) -> Review:
        review = super().review(export)
        if not self.dev:
            return review
        figure, score = next(iter(review.figures.items()))
        teacher = self._lessons.teacher
        figures = self._lessons.dev_figures or teacher.score(self.scored).summary()
        table = side_by_side(figure, (figures[figure], teacher.export), (score, export))
        return review._replace(sections=[table, *review.sections])
