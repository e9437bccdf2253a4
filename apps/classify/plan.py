"""Which examples each of a run's models learns from, and which it is scored on.

A run fits a model for each set that it holds out, and then the one that it exports.
"""

from typing import NamedTuple

import numpy as np

from recurra.apps.data.corpus import Corpus
from recurra.apps.data.folds import FEW_EXAMPLES, folds_for
from recurra.apps.data.store import ExampleStore
from recurra.apps.formats import LabelledText

MOST_SCORED = 5000


class Plan(NamedTuple):
    studied: list[LabelledText]  # a bounded sample, for the linear parts
    rows: list[np.ndarray]  # which of those each model is fitted on; the exported one is last
    held_out: list[list[LabelledText]]  # for each of the others

    @property
    def scored(self) -> list[LabelledText]:
        return [example for examples in self.held_out for example in examples]


def plan_for(corpus: Corpus, sample: list[LabelledText], wanted: int, most_folds: int) -> Plan:
    """If the corpus has folds, up to `most_folds` are held out in turn, until `wanted` examples have been."""
    if corpus.folds is None:
        return _with_dev_set(corpus, sample)
    turns = range(min(folds_for(corpus.folds, wanted), most_folds))
    rows = [corpus.folds != fold for fold in turns]
    held_out = [list(corpus.train.where(~kept)) for kept in rows]
    return Plan(list(corpus.train), [*rows, np.ones(len(corpus.train), bool)], held_out)


def _with_dev_set(corpus: Corpus, sample: list[LabelledText]) -> Plan:
    """A dev set that was taken from the user's training data goes back into it for the exported model."""
    scored = corpus.dev.sample(MOST_SCORED)
    studied = sample + (scored if corpus.has_dev and corpus.held_out else [])
    return Plan(studied, [np.arange(len(studied)) < len(sample), np.ones(len(studied), bool)], [scored])


def is_few(examples: ExampleStore) -> bool:
    """Whether to cross-validate. Trees have a label at each node, and so many."""
    return len(examples) <= FEW_EXAMPLES and examples[0].tree is None
