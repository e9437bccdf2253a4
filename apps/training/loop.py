"""The training loop."""

import dataclasses
import itertools
import math
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from recurra.apps.data.batches import Batches
from recurra.apps.data.store import Examples
from recurra.apps.errors import UserError
from recurra.apps.progress import Progress
from recurra.apps.training import weights
from recurra.apps.training.history import History
from recurra.apps.training.rehearsal import Rehearsal, rehearse
from recurra.apps.training.run import Run
from recurra.apps.training.state import State
from recurra.apps.training.step import Step, diverged
from recurra.apps.training.task import Recipe, Task

LOSS_POINTS = 100
MIN_SCORINGS = 3
# Training gets this share of `minutes` even when reading the data has used them up.
MIN_TRAINING_SHARE = 0.2
MAX_EXPORT_SHARE = 1 / 3  # of `minutes`


def fit(
    task: Task,
    examples: Examples,
    recipe: Recipe,
    run: Run,
    dev: Examples | None = None,
    rehearsals: Sequence[Rehearsal] = (),
) -> History:
    """Trains `task.model`, and leaves it with its best weights.

    Args:
        task: The model, its loss and its dev score.
        examples: What to train on.
        recipe: The app's defaults, which `run.settings` override.
        run: An entered `Run`.
        dev: What `task.score` reads, so that `--resume` can refuse other dev data. `None` if it reads
            training examples, whose scores are not shown.
        rehearsals: To train first. With any, `examples` has the dev set too, so no score is shown.
    """
    if not len(examples):
        raise UserError("There are no examples to train on.")
    chosen = {name: getattr(run.settings, name) for name in ("epochs", "learning_rate", "batch_size")}
    recipe = dataclasses.replace(recipe, **{k: v for k, v in chosen.items() if v is not None})
    with Progress(run.log if run.is_chief else None) as display:
        state = State(task.model, examples, dev, recipe, run)
        state.begin(display)
        state.history.planned_epochs = recipe.epochs
        step = Step(task, recipe, run.strategy) if rehearsals or not state.finished else None
        if step and rehearsals:
            rehearse(task, rehearsals, step, recipe, run, display)
        if step and not state.finished:
            shows_scores = dev is not None and not rehearsals
            _Loop(task, examples, step, recipe, run, state, display, shows_scores).train()
        weights.assign(task.model.weights, state.best)
    run.leave_devices()
    return state.history


class _Batch(NamedTuple):
    epoch: int
    step: int
    steps_in_epoch: int
    tokens: int
    inputs: list[Any]


class _Loop:
    """Everything periodic goes by progress, so without `minutes` the clock never changes the weights."""

    def __init__(
        self,
        task: Task,
        examples: Examples,
        step: Step,
        recipe: Recipe,
        run: Run,
        state: State,
        display: Progress,
        shows_scores: bool,
    ) -> None:
        self.task = task
        self.examples = examples
        self.recipe = recipe
        self.run = run
        self.state = state
        self.position = state.position
        self.history = state.history
        self.display = display
        self.shows_scores = shows_scores
        self.step = step
        state.attach(self.step.optimizer.variables)
        self.scorings = min(recipe.scorings, max(MIN_SCORINGS, recipe.epochs))
        self.scoring_seconds = 0.0
        self.clock_origin: tuple[float, float] | None = None  # time and progress after the first step

    def train(self) -> None:
        signals = self.run.signals
        with signals.held(), ThreadPoolExecutor(1, "collate") as collator:
            batches = self._batches()
            upcoming = collator.submit(next, batches)
            try:
                self._score_if_due()
                while self.position.progress < 1:
                    began = time.monotonic()
                    batch = upcoming.result()
                    upcoming = collator.submit(next, batches)
                    if self._train_on(batch, began):
                        raise signals.exception()
                    self._score_if_due()
                    self.state.save_if_due()
            except KeyboardInterrupt, SystemExit:
                self.state.save()
                self.display.say(f"Stopped at {self.position.progress:.0%}. Add --resume to go on from here.")
                raise
            self.state.finish()
        if signals.received:
            raise signals.exception()

    def _batches(self) -> Iterator[_Batch]:
        sizes = np.asarray(self.examples.sizes)
        seed = self.run.settings.seed
        recipe = self.recipe
        first_epoch = self.position.epoch
        first_step = self.position.step

        def generate() -> Iterator[_Batch]:
            for epoch in itertools.count(first_epoch):
                batches = Batches(sizes, seed, epoch, recipe.batch_size, recipe.batch_tokens)
                for step in range(first_step if epoch == first_epoch else 0, len(batches)):
                    inputs = self.step.prepare(self.examples, batches[step], (seed, epoch, step))
                    yield _Batch(epoch, step, len(batches), int(sizes[batches[step]].sum()), inputs)

        return generate()

    def _train_on(self, batch: _Batch, began: float) -> bool:
        """Takes a step, and says if any worker was told to stop."""
        position = self.position
        history = self.history
        recipe = self.recipe
        midway = (batch.epoch + (batch.step + 0.5) / batch.steps_in_epoch) / recipe.epochs
        rate = recipe.rate_at(max(midway, position.progress))
        stop = self.run.signals.received is not None
        outcome = self.step(batch.inputs, rate, history.steps + 1, self._clock_progress(), stop)
        if not outcome.is_finite:
            raise self._diverged("the loss or its gradient")

        before = position.progress
        position.epoch = batch.epoch
        position.step = batch.step + 1
        position.epochs_done = batch.epoch + position.step / batch.steps_in_epoch
        position.progress = min(1.0, max(before, position.epochs_done / recipe.epochs, outcome.clock))
        position.loss_sum += outcome.loss
        position.loss_count += outcome.terms
        history.steps += 1
        history.tokens += batch.tokens

        def passed_one_of(marks: float) -> bool:
            return _marks_passed(position.progress, marks) > _marks_passed(before, marks)

        position.scoring_due = passed_one_of(self.scorings)
        if position.scoring_due or passed_one_of(LOSS_POINTS):
            history.loss_epochs.append(position.epochs_done)
            history.losses.append(position.loss_sum / (position.loss_count or 1))
            position.loss_sum = position.loss_count = 0.0
        if recipe.averaging and (
            position.scoring_due or passed_one_of(weights.SNAPSHOTS_IN_AVERAGE / recipe.averaging)
        ):
            position.snapshots += 1
            weights.update_average(self.state.average, self.task.model.trainable_weights, position.snapshots)

        now = time.monotonic()
        self.clock_origin = self.clock_origin or (now, position.progress)
        if history.steps > 1:
            history.step_seconds += now - began
        if self.display.is_stale():
            self.display.show(position.progress, self._status(outcome.loss / (outcome.terms or 1)))
        return outcome.stop > 0

    def _clock_progress(self) -> float:
        """How far on the run has to be, to end within `minutes`."""
        if self.run.settings.minutes is None or self.clock_origin is None:
            return 0.0
        budget = 60 * self.run.settings.minutes
        (origin, progress) = self.clock_origin
        reserve = min(self.recipe.export_seconds, MAX_EXPORT_SHARE * budget) + self.scoring_seconds
        deadline = self.run.started + budget - self.state.seconds_before - reserve
        allowed = max(deadline - origin, MIN_TRAINING_SHARE * budget * (1 - progress), 1e-9)
        return progress + (1 - progress) * (time.monotonic() - origin) / allowed

    def _score_if_due(self) -> None:
        if not self.position.scoring_due:
            return
        began = time.monotonic()
        model = self.task.model
        average = self.state.average
        with weights.swapped_in(model.trainable_weights if average else [], average):
            # Scoring can be long, and can be done again. Workers, though, must stop together.
            with self.run.signals.held(self.run.workers > 1):
                scores = {name: float(value) for name, value in self.task.score().items()}
            if not math.isfinite(next(iter(scores.values()))):
                raise self._diverged("the dev score")
            if self.history.add_scores(self.position.epochs_done, scores, self.task.higher_is_better):
                self.state.best = weights.snapshot(model.weights)
                if not all(np.isfinite(values).all() for values in self.state.best):
                    raise self._diverged("a weight")
        self.position.scoring_due = False
        self.scoring_seconds = time.monotonic() - began
        figures = "  ".join(f"{name} {value:.4g}" for name, value in scores.items())
        status = self._status(self.history.losses[-1])
        self.display.say(f"{self.position.progress:4.0%}  {status}" + f"  dev: {figures}" * self.shows_scores)

    def _status(self, loss: float) -> str:
        pace = self.history.tokens_per_second
        return f"epoch {self.position.epochs_done:.1f}  loss {loss:.4g}  {pace:,.0f} tokens/s"

    def _diverged(self, what: str) -> UserError:
        return diverged(what, self.history.steps, self.recipe)


def _marks_passed(progress: float, marks: float) -> int:
    """Of evenly spaced marks. Rounding must not move one off the end of an epoch, or onto the run's end."""
    return math.ceil(marks) if progress == 1 else min(int(progress * marks + 1e-9), math.ceil(marks) - 1)
