"""One run, from an app's data to its published export and its report."""

import dataclasses
import logging
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import keras
import numpy as np

from recurra.apps.data.store import Examples
from recurra.apps.errors import UserError
from recurra.apps.reports.page import write_report
from recurra.apps.reports.sections import Section
from recurra.apps.serving.export import Endpoint, publish
from recurra.apps.serving.load import Export
from recurra.apps.training.devices import describe_devices
from recurra.apps.training.history import History
from recurra.apps.training.loop import fit
from recurra.apps.training.rehearsal import Rehearsal
from recurra.apps.training.run import Run
from recurra.apps.training.settings import Settings
from recurra.apps.training.task import Recipe, Task
from recurra.apps.versions.keeping import keeping
from recurra.apps.versions.standing import Standing, Unfit, require_fit, shortfall

log = logging.getLogger("recurra")


class Review(NamedTuple):
    """How an export did on the dev set."""

    figures: dict[str, float]  # the first is the main one
    sections: Sequence[Section]  # of the report
    standing: Standing


class AppTask(Task, Protocol):
    """A `Task` that brings its data and knows how it is served."""

    @property
    def train(self) -> Examples: ...

    @property
    def dev(self) -> Examples | None:
        """`None` if no example could be spared. The task then scores training examples, and none is shown."""

    @property
    def left_out(self) -> int:
        """How many dev examples go unscored because training has them too."""

    @property
    def recipe(self) -> Recipe | None:
        """`None` for a model that `finish` fits alone, with no gradient descent."""

    @property
    def rehearsals(self) -> Sequence[Rehearsal]:
        """The folds of any cross-validation. The dev set is then a part of `train`."""

    def finish(self) -> None:
        """Any fitting that follows gradient descent."""

    def endpoints(self) -> Mapping[str, Endpoint]: ...

    def metadata(self) -> dict[str, Any]:
        """JSON that readers of the export need."""

    def review(self, export: Export) -> Review:
        """It raises, and nothing is published, unless the export answers as the trained model does."""

    def measure(self, export: Export) -> dict[str, float]:
        """Another model's figures on the dev set."""

    def keep(self, folder: Path) -> None:
        """Writes the data that a later run with `--from` needs, so as not to forget it."""


def train_and_publish[Options: Settings](
    app: str, options: Options, prepare: Callable[[Options, int], AppTask]
) -> tuple[Path, dict[str, float]]:
    """Returns the new version's folder, and its figures on the dev set.

    `prepare` gets the options, and the format version whose rules for the split and the vocabulary apply.
    """
    _require_tensorflow()
    options = options.with_defaults(out=Path("saved_models", app))
    with Run(options) as run:
        task = prepare(options, run.format)
        log.info(", ".join(f"{count:,} {name}" for name, count in _sizes(task).items()))
        history = _descend(run, task)
        if not run.is_chief:
            return run.out, {}
        began = time.monotonic()
        task.finish()
        pace = _pace(task, history or History(seconds=time.monotonic() - began))
        about = {"app": app, "settings": _shape(task), "training": pace}
        try:
            version, review = _publish(run, task, history, about)
        except Unfit:
            run.withdraw()
            raise
        run.shelf.tidy()
        return version, _report(app, run, task, history, review)


def _require_tensorflow() -> None:
    if (backend := keras.backend.backend()) != "tensorflow":
        raise UserError(
            f"The apps train on TensorFlow, and Keras is set to {backend}. "
            "Set KERAS_BACKEND=tensorflow before importing Keras."
        )


def _sizes(task: AppTask) -> dict[str, int]:
    sizes = {"training examples": len(task.train), "dev examples": len(task.dev or ())}
    if task.left_out:
        sizes["dev examples left out, as training has them"] = task.left_out
    sizes["weights"] = sum(int(np.prod(weight.shape)) for weight in task.model.weights)
    return sizes


def _shape(task: AppTask) -> dict[str, Any]:
    config = task.model.config
    return {"cell": config.cell, "units": config.units, "layers": config.layers}


def _pace(task: AppTask, history: History) -> dict[str, float]:
    tokens_in_example = max(float(np.mean(task.train.sizes)), 1)
    return {
        "seconds": history.seconds,
        "tokens_per_second": history.tokens_per_second,
        "examples_per_second": history.tokens_per_second / tokens_in_example,
    }


def _descend(run: Run, task: AppTask) -> History | None:
    if task.recipe is None:
        run.leave_devices()
        return None
    log.info(describe_devices(run.strategy, task.model.config.cell))
    return fit(task, task.train, task.recipe, run, task.dev, task.rehearsals)


def _publish(run: Run, task: AppTask, history: History | None, about: dict[str, Any]) -> tuple[Path, Review]:
    metadata = about | task.metadata()
    reviews = []

    def check(export: Export) -> None:
        review = task.review(export)
        require_fit(run.out, review.standing, history, partial(shortfall, review.figures, task))
        if task.dev is not None:
            metadata["training"]["dev"] = review.figures
        reviews.append(review)

    with keeping(run.out, task.model, task.keep):
        version = publish(run.out, task.endpoints(), metadata, check)
    return version, reviews[0]


def _report(app: str, run: Run, task: AppTask, history: History | None, review: Review) -> dict[str, float]:
    """Returns the figures that it shows. With no dev set there are none, as they would be of training examples."""
    if task.dev is None:
        review = review._replace(figures={}, sections=[])
    if task.dev is None or task.rehearsals:
        history = history and dataclasses.replace(history, scores={})
    path = run.folder / "report.html"
    write_report(
        path, f"recurra {app}", review.figures | _shape(task) | _sizes(task), history, review.sections
    )
    if review.figures:
        log.info("Dev set: " + ", ".join(f"{name} {value:.4g}" for name, value in review.figures.items()))
    log.info(f"Report: {path}")
    return review.figures
