"""The two kinds of `--teacher`: an encoder, on which a classifier is trained first, and a finished export."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from recurra.apps.classify.encoded_task import EncodedTask
from recurra.apps.classify.options import Options
from recurra.apps.classify.predictor import Classifier
from recurra.apps.classify.propagation import SHARES, Answers, Neighbourhoods
from recurra.apps.classify.scores import chosen_labels
from recurra.apps.data.store import ExampleStore
from recurra.apps.errors import UserError
from recurra.apps.formats import LabelledText
from recurra.apps.serving.load import Export
from recurra.apps.teaching import train_teacher


class Teacher(Protocol):
    export: Export

    def teach(self, texts: Sequence[str], turns: Sequence[int]) -> list[np.ndarray]:
        """Probabilities [texts, classes] for each of the student's models, from a teacher with the same examples."""

    def accuracy(self, examples: list[LabelledText]) -> float:
        """On the student's dev examples."""


class TrainedTeacher:
    """It shares the student's corpus, so their plans hold out the same examples in the same order."""

    def __init__(self, options: Options, prepare: Callable[[Options], EncodedTask]) -> None:
        def remembered(options: Options, format: int) -> EncodedTask:
            self._task = prepare(options)
            return self._task

        self.export = Export(train_teacher("classify", options, remembered, pooling=None))

    def teach(self, texts: Sequence[str], turns: Sequence[int]) -> list[np.ndarray]:
        task = self._task
        encoded = task.encode(ExampleStore(LabelledText(text, (), None) for text in texts), "texts to teach")
        labelled = task.directions(task.stored(task.plan.studied))
        graph = Neighbourhoods(task.directions(encoded), labelled, task.directions(task.stored(task.scored)))
        labels = task.targets([example.labels for example in task.plan.studied])
        truth = task.targets([example.labels for example in task.scored])
        answers = {turn: self._answers(encoded, turn) for turn in {*range(len(task.plan.held_out)), *turns}}

        def spread(turn: int, share: float) -> Answers:
            return graph.spread(answers[turn], labels, task.plan.rows[turn], share)

        def accuracy(share: float) -> float:
            on_dev = np.concatenate([spread(turn, share).dev for turn in range(len(task.plan.held_out))])
            return (chosen_labels(on_dev, task.config.multi_label) == truth).all(axis=1).mean()

        share = max(SHARES, key=accuracy) if task.dev else 0.0
        return [spread(turn, share).taught for turn in turns]

    def _answers(self, encoded: ExampleStore, turn: int) -> Answers:
        ends = np.cumsum([0, *map(len, self._task.plan.held_out)])
        rows = slice(0) if turn < 0 else slice(ends[turn], ends[turn + 1])
        return Answers(self._task.probabilities_of(encoded, turn), self._task.dev_probabilities[rows], rows)

    def accuracy(self, examples: list[LabelledText]) -> float:
        return self._task.dev_answers(len(examples)).summary()["accuracy"]


class ExportedTeacher:
    def __init__(self, path: str | Path, labels: list[str], multi_label: bool) -> None:
        self._classifier = Classifier.load(path)
        self._labels = labels
        self.export = self._classifier.export
        known = self._classifier.metadata
        if differing := sorted(set(labels) ^ set(known.labels)):
            raise UserError(
                f"--teacher {path} must have the data's classes, and only one of them has {differing[0]!r}."
            )
        if known.multi_label != multi_label:
            raise UserError(f"--teacher {path} and its student must both be --multi-label, or neither.")

    def teach(self, texts: Sequence[str], turns: Sequence[int]) -> list[np.ndarray]:
        row = np.dtype(("float32", (len(self._labels),)))
        answers = (answer["probabilities"] for answer in self._classifier.stream(texts))
        lessons = np.fromiter(([answer[label] for label in self._labels] for answer in answers), row)
        return [lessons] * len(turns)

    def accuracy(self, examples: list[LabelledText]) -> float:
        return self._classifier.score(examples).summary()["accuracy"]
