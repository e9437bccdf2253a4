"""All that changes during training, and when it goes to and comes from the checkpoint."""

import dataclasses
import time
from pathlib import Path
from typing import Any

import numpy as np

from recurra.apps.data.store import Examples
from recurra.apps.errors import UserError
from recurra.apps.progress import Progress
from recurra.apps.training import checkpoint, weights
from recurra.apps.training.devices import all_agree
from recurra.apps.training.history import History
from recurra.apps.training.run import Run
from recurra.apps.training.seeding import shared_seed_state
from recurra.apps.training.task import Recipe

FLOAT_BYTES = 4
MIN_CHECKPOINT_SECONDS = 5.0
CHECKPOINT_TIME_SHARE = 0.02
ASSUMED_BYTES_PER_SECOND = 3e8  # until the first checkpoint has been timed


@dataclasses.dataclass
class Position:
    """Where the loop is. `epoch` and `step` name the next batch."""

    epoch: int = 0
    step: int = 0
    epochs_done: float = 0.0
    progress: float = 0.0
    scoring_due: bool = False
    snapshots: int = 0
    loss_sum: float = 0.0
    loss_count: float = 0.0


class State:
    """Every worker reads the checkpoint, and the chief writes it."""

    def __init__(
        self, model: Any, examples: Examples, dev: Examples | None, recipe: Recipe, run: Run
    ) -> None:
        self.position = Position()
        self.history = History()
        self.average: list[np.ndarray] = []
        self.best: list[np.ndarray] = []
        self.finished = False
        self.seconds_before = 0.0  # what the commands that this one resumes took from `minutes`
        self._run = run
        self._variables = [*model.variables, shared_seed_state()]
        self._loaded: list[np.ndarray] = []
        self._counted_to = time.monotonic()
        replicas = run.strategy.num_replicas_in_sync
        self._description = checkpoint.describe_run(run.settings, recipe, model, examples, dev, replicas)

    def begin(self, display: Progress) -> None:
        """Goes on from this same run's checkpoint, even if --resume was forgotten: the result is the same."""
        shelf = self._run.shelf
        settings = self._run.settings
        found = shelf.furthest(self._description, settings.resume)
        if found and found.format == self._run.format:
            self._load(found.path)
            display.say(f"Resuming at {self.position.progress:.0%}, after {self.history.steps} steps.")
        elif self._run.older:  # The model was made for this checkpoint, and must not be trained without it.
            raise self._run.older.refusal(self._description)
        elif settings.resume and shelf.current.exists():
            raise checkpoint.summary(shelf.current).refusal(self._description)
        elif settings.resume:
            display.say("No checkpoint to resume from yet: starting at the beginning.")
        self._require_agreement()  # and so every worker has read the checkpoint before it is moved
        if self._run.is_chief:
            shelf.take(found.path if found and self.history.steps else None)

    def _load(self, path: Path) -> None:
        saved, arrays = checkpoint.read(path)
        self.position = Position(**saved["position"])
        self.history = History(**saved["history"])
        self.seconds_before = saved["seconds"]
        self.finished = "variables" not in arrays
        self.best = arrays["best"]
        self.average = arrays.get("average", [])
        self._loaded = arrays.get("variables", [])

    def attach(self, optimizer_variables: list[Any]) -> None:
        """Completes the list of variables, and gives them their values from the checkpoint."""
        self._variables += optimizer_variables
        if self._loaded:
            weights.assign(self._variables, self._loaded)
            self._loaded = []
        size = sum(FLOAT_BYTES * variable.shape.num_elements() for variable in self._variables)
        self._plan_next_save(size / ASSUMED_BYTES_PER_SECOND)

    def save_if_due(self) -> None:
        if time.monotonic() >= self._next_save:
            began = time.monotonic()
            self.save()
            self._plan_next_save(time.monotonic() - began)

    def save(self) -> None:
        self._write({"best": self.best, "average": self.average, "variables": weights.read(self._variables)})

    def finish(self) -> None:
        """Shrinks the checkpoint to the best weights, which is all that a crash during export needs."""
        self._write({"best": self.best})

    def _write(self, arrays: checkpoint.Arrays) -> None:
        now = time.monotonic()
        self.history.seconds += now - self._counted_to
        self._counted_to = now
        if self._run.is_chief:
            state: dict[str, Any] = {
                "run": self._description,
                "position": vars(self.position),
                "history": vars(self.history),
            }
            state["seconds"] = self.seconds_before + now - self._run.started
            checkpoint.write(self._run.shelf.current, self._run.format, state, arrays)

    def _plan_next_save(self, cost: float) -> None:
        self._next_save = time.monotonic() + max(MIN_CHECKPOINT_SECONDS, cost / CHECKPOINT_TIME_SHARE)

    def _require_agreement(self) -> None:
        if not all_agree(self._run.strategy, [self._description, self.history.steps]):
            raise UserError(
                "The workers differ in their data, options or checkpoint. "
                "Give them all the same command, with an --out folder that they share."
            )
