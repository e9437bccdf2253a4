"""Whether a trained model is good enough to take the place of a published one."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from recurra.apps.errors import UserError
from recurra.apps.serving.folders import GRAPH_FILE, list_versions
from recurra.apps.serving.load import Export
from recurra.apps.training.history import History

# A run that its time budget stopped short of both of these has hardly begun.
LEAST_STEPS = 200
LEAST_SHARE_OF_EPOCHS = 0.25
MOST_SHORTFALL = 0.1  # of the published version's score, for any other run that its budget stopped
STANDARD_ERRORS = 2  # by which an accuracy must beat chance


class Unfit(UserError):
    """A model was trained, and is not to be published."""


class Standing(NamedTuple):
    """A model's score on the dev set, beside that of a trivial answer, which `trivial` describes."""

    figure: str
    score: float
    trivial: str
    trivial_score: float
    beats_trivial: bool


def accuracy_standing[Answer: Hashable](pairs: Mapping[tuple[Answer, Answer], int], trivial: str) -> Standing:
    """From how often each (true, predicted) pair occurred. Luck on a small dev set must not pass."""
    truths: Counter[Answer] = Counter()
    answers: Counter[Answer] = Counter()
    for (true, predicted), count in pairs.items():
        truths[true] += count
        answers[predicted] += count
    total = truths.total()
    accuracy = sum(pairs.get((true, true), 0) for true in truths) / total
    commonest = max(truths.values()) / total
    chance = sum(truths[answer] * count for answer, count in answers.items()) / total**2
    # With a handful of examples no score is that far from chance, so halfway to perfect is enough.
    margin = min(STANDARD_ERRORS * math.sqrt(chance * (1 - chance) / total), (1 - chance) / 2)
    is_better = accuracy == 1 or (accuracy > commonest and accuracy >= chance + margin)
    return Standing("accuracy", accuracy, trivial, commonest, is_better)


def require_fit(
    out: Path, standing: Standing, history: History | None, compare: Callable[[Path], str]
) -> None:
    """Raises `Unfit` rather than let a poor model replace the newest version in `out`.

    `compare` says how the model falls short of a version, if it does.
    """
    published = [path for path in list_versions(out).values() if (path / GRAPH_FILE).is_file()]
    reason = _has_not_learnt(standing, history)
    if not reason and published and history and history.was_cut_short:
        reason = compare(published[-1])
    if reason and published:
        raise Unfit(
            f"Nothing was published: {reason}. {published[-1]} stays the newest version. "
            "To keep such a model all the same, train into another --out."
        )
    if reason:
        logging.getLogger("recurra").warning(f"This model would not have replaced another: {reason}.")


def _has_not_learnt(standing: Standing, history: History | None) -> str:
    if (
        history
        and history.steps < LEAST_STEPS
        and history.epochs < LEAST_SHARE_OF_EPOCHS * history.planned_epochs
    ):
        return (
            f"--minutes ran out before the model had learnt, after {history.steps} steps "
            f"and {history.epochs:.1f} of {history.planned_epochs} epochs"
        )
    if not standing.beats_trivial:
        return (
            f"its {standing.figure} of {standing.score:.4g} is no better than a trivial answer "
            f"({standing.trivial}: {standing.trivial_score:.4g})"
        )
    return ""


def shortfall(figures: Mapping[str, float], task: Any, version: Path) -> str:
    """How the first of a model's `figures` falls short of a version's on the same dev set, or ""."""
    name, ours = next(iter(figures.items()))
    try:
        export = Export(version)
        scores = [task.measure(export)[name]]
    except UserError, KeyError:  # It is broken, or a model of something else.
        return ""
    # It may have been trained on this dev set, so it gets the worse of that score and its own run's.
    scores.append(export.metadata["training"].get("dev", {}).get(name, scores[0]))
    theirs = min(scores) if task.higher_is_better else max(scores)
    loss = theirs - ours if task.higher_is_better else ours - theirs
    if loss <= MOST_SHORTFALL * theirs:
        return ""
    return (
        f"--minutes ran out before the model had learnt: its {name} is {ours:.4g}, "
        f"and the published version's {theirs:.4g}"
    )
