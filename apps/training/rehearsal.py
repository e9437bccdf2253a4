"""Trainings on a part of the data, before the real one, to see how the model does on the rest."""

import dataclasses
import time
from collections.abc import Iterator, Sequence

import numpy as np

from recurra.apps.data.batches import Batches
from recurra.apps.data.store import Examples
from recurra.apps.progress import Progress
from recurra.apps.training import weights
from recurra.apps.training.run import Run
from recurra.apps.training.step import Step, diverged
from recurra.apps.training.task import Recipe, Task

TIME_SHARE = 0.7  # of what is left of `minutes`, for the rehearsals and the real training to share equally


@dataclasses.dataclass
class Rehearsal:
    """`start` and `result` are values of the trainable weights. By default it starts as the model stands."""

    examples: Examples
    start: list[np.ndarray] | None = None
    result: list[np.ndarray] = dataclasses.field(default_factory=list)


def rehearse(
    task: Task, rehearsals: Sequence[Rehearsal], step: Step, recipe: Recipe, run: Run, display: Progress
) -> None:
    """Gives each its result, and leaves the model and the optimizer as they were. A resumed run repeats them."""
    variables = [*task.model.variables, *step.optimizer.variables]
    before = weights.snapshot(variables)
    seconds = None
    if run.settings.minutes is not None:
        left = run.started + 60 * run.settings.minutes - time.monotonic()
        seconds = max(TIME_SHARE * left / (len(rehearsals) + 1), 1e-9)
    for number, rehearsal in enumerate(rehearsals, 1):
        if rehearsal.start is not None:
            weights.assign(task.model.trainable_weights, rehearsal.start)
        for progress in _steps(rehearsal.examples, step, recipe, run.settings.seed, seconds):
            if display.is_stale():
                display.show(progress, f"cross-validating, fold {number} of {len(rehearsals)}")
        rehearsal.result = weights.snapshot(task.model.trainable_weights)
        weights.assign(variables, before)


def _steps(
    examples: Examples, step: Step, recipe: Recipe, seed: int, seconds: float | None
) -> Iterator[float]:
    """Trains, and yields the progress after each step. It ends within `seconds`, if given."""
    began = time.monotonic()
    count = 0
    clock = 0.0
    for epoch in range(recipe.epochs):
        batches = Batches(np.asarray(examples.sizes), seed, epoch, recipe.batch_size, recipe.batch_tokens)
        for index in range(len(batches)):
            progress = max((epoch + (index + 0.5) / len(batches)) / recipe.epochs, clock)
            if progress >= 1:
                return
            count += 1
            inputs = step.prepare(examples, batches[index], (seed, epoch, index))
            spent = 0.0 if seconds is None else (time.monotonic() - began) / seconds
            outcome = step(inputs, recipe.rate_at(progress), count, spent, False)
            if not outcome.is_finite:
                raise diverged("the loss or its gradient", count, recipe)
            clock = outcome.clock
            yield progress
