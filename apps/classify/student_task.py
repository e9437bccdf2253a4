"""Training a small classifier on the user's labels and on a teacher's."""

import itertools
import re
from typing import Any

import numpy as np
import scipy.sparse

from recurra.apps.classify.network import SequenceNetwork
from recurra.apps.classify.scores import chosen_labels
from recurra.apps.classify.sequence_task import SequenceTask, recipe_for, window_size
from recurra.apps.classify.task import Material
from recurra.apps.classify.teachers import Teacher
from recurra.apps.data.folds import NEVER
from recurra.apps.data.store import ExampleStore, fingerprint
from recurra.apps.pipeline import Review
from recurra.apps.serving.load import Export
from recurra.apps.teaching import perturbed, side_by_side
from recurra.apps.training.task import EpochRule

EPOCHS = EpochRule(effort=3500, least=3, most=20)
SHARPNESS = 2.0  # the power that a teacher's probabilities are raised to
MOST_STUDIED_LESSONS = 30_000  # for the n-gram model


class StudentTask(SequenceTask):
    """A fold's student has a teacher that never saw that fold, so its dev score is honest."""

    wanted_held_out = 150
    most_folds = 3  # each takes as long as the real training

    def __init__(
        self, network: SequenceNetwork, material: Material, teacher: Teacher, unlabelled: list[str]
    ) -> None:
        super().__init__(network, material)
        self.teacher = teacher
        self._labelled = self.train
        self._texts, self._folds = (
            (unlabelled, np.full(len(unlabelled), NEVER)) if unlabelled else self._copies()
        )
        self._ids = ExampleStore(self.subwords.encode_all(self._texts))
        turns = [0] if self.corpus.folds is None else [*range(len(self.plan.held_out)), -1]
        self._lessons = teacher.teach(self._texts, turns)
        self.train = self._with_lessons(self._labelled, -1)
        # A teacher's last bits differ between machines, and a run may resume on another.
        self.train.fingerprint = fingerprint(self._labelled) + fingerprint(self._ids)
        self.recipe = recipe_for(self.train, bool(self.config.pretrained), EPOCHS)

    def _copies(self) -> tuple[list[str], np.ndarray]:
        """Perturbed training texts, and the fold that each was made from."""
        folds = self.corpus.folds
        examples = self.material.sample if folds is None else self.plan.studied
        folds = np.full(len(examples), NEVER) if folds is None else folds
        copies = list(perturbed([_words(example.text) for example in examples], folds))
        return ["".join(words).strip() for _, words in copies], folds[[index for index, _ in copies]]

    def _is_taught(self, turn: int) -> np.ndarray:
        return (self._folds != turn) | (self._folds == NEVER)

    def _with_lessons(self, labelled: ExampleStore, turn: int) -> ExampleStore:
        lessons = self._lessons[turn] ** SHARPNESS
        others = (1 - self._lessons[turn]) ** SHARPNESS
        lessons /= lessons + others if self.config.multi_label else lessons.sum(axis=1, keepdims=True)
        taught = itertools.compress(zip(self._ids, lessons, strict=True), self._is_taught(turn))
        known = ((ids, self.targets([labels])[0]) for ids, labels in labelled)
        return ExampleStore(itertools.chain(known, taught), window_size)

    def examples_without(self, fold: int) -> ExampleStore:
        return self._with_lessons(self._labelled.where(self.plan.rows[fold]), fold)

    def batch_targets(self, examples: list[Any]) -> np.ndarray:
        return np.stack([targets for _, targets in examples])

    def ngram_problems(self) -> list[tuple[scipy.sparse.csr_array, np.ndarray]]:
        """The teacher's likeliest labels count as true ones."""
        count = min(len(self._texts), MOST_STUDIED_LESSONS)
        taught = self.ngram_matrix(self._texts[:count])
        problems = []
        own = super().ngram_problems()
        for turn, (matrix, targets) in zip([*range(len(own) - 1), -1], own, strict=True):
            rows = self._is_taught(turn)[:count]
            chosen = chosen_labels(self._lessons[turn][:count][rows], self.config.multi_label)
            problems.append((scipy.sparse.vstack([matrix, taught[rows]]), np.concatenate([targets, chosen])))
        return problems

    def review(self, export: Export) -> Review:
        review = super().review(export)
        if not self.dev:
            return review
        teacher = (self.teacher.accuracy(self.scored), self.teacher.export)
        table = side_by_side("accuracy", teacher, (review.figures["accuracy"], export))
        return review._replace(sections=[table, *review.sections])


def _words(text: str) -> list[str]:
    """Each with the space before it. In scripts with no spaces, a character stands for a word."""
    return re.findall(r"\s*(?:[\u3040-\u9fff]|[^\s\u3040-\u9fff]+)", " " + text)
