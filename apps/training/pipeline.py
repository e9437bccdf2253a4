"""From an app's data to its published export and its report."""

import dataclasses
import logging
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from recurra.apps.serving.export import Endpoint, publish
from recurra.apps.serving.load import Export
from recurra.apps.training.devices import describe_devices
from recurra.apps.training.earlier import keeping
from recurra.apps.training.history import History
from recurra.apps.training.loop import fit
from recurra.apps.training.report import write_report
from recurra.apps.training.run import Run
from recurra.apps.training.settings import Settings
from recurra.apps.training.standing import Standing, Unfit, require_fit, shortfall
from recurra.apps.training.store import Examples
from recurra.apps.training.task import Recipe, Task

log = logging.getLogger("recurra")


class Review(NamedTuple):
    """How an export did on the dev set."""

    figures: dict[str, float]  # the first is the main one
    sections: Sequence[Any]  # of the report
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


def train_and_publish(
    app: str, settings: Settings, prepare: Callable[[Settings], AppTask]
) -> tuple[Path, dict[str, float]]:
    """Returns the new version's folder, and its figures on the dev set."""
    with Run(settings.with_defaults(out=Path("saved_models", app), encoding="utf-8")) as run:
        task = prepare(run.settings)
        sizes = {"training examples": len(task.train), "dev examples": len(task.dev or ())}
        sizes |= {"dev examples left out, as training has them": task.left_out} if task.left_out else {}
        sizes["weights"] = sum(int(np.prod(w.shape)) for w in task.model.weights)
        log.info(", ".join(f"{count:,} {name}" for name, count in sizes.items()))
        if task.recipe:
            log.info(describe_devices(run.strategy, task.model.config["cell"]))
        history = fit(task, task.train, task.recipe, run, task.dev) if task.recipe else None
        run.leave_devices()
        if not run.is_chief:
            return run.out, {}
        began = time.monotonic()
        task.finish()
        totals = history or History(seconds=time.monotonic() - began)
        shape = {name: task.model.config[name] for name in ("cell", "units", "layers")}
        pace = {"seconds": totals.seconds, "tokens_per_second": totals.tokens_per_second}
        pace["examples_per_second"] = totals.tokens_per_second / max(float(np.mean(task.train.sizes)), 1)
        try:
            version, review = _publish(run, task, history, {"app": app, "settings": shape, "training": pace})
        except Unfit:
            run.withdraw()
            raise
        run.shelf.tidy()

        figures, sections, _ = review
        if task.dev is None:
            figures, sections, history = {}, [], history and dataclasses.replace(history, scores={})
        report = run.folder / "report.html"
        write_report(report, f"recurra {app}", figures | shape | sizes, history, sections)
        if figures:
            log.info("Dev set: " + ", ".join(f"{name} {value:.4g}" for name, value in figures.items()))
        log.info(f"Report: {report}")
    return version, figures


def _publish(run: Run, task: AppTask, history: History | None, about: dict[str, Any]) -> tuple[Path, Review]:
    metadata, reviews = about | task.metadata(), []

    def check(export: Export) -> None:
        review = task.review(export)
        require_fit(run.out, review.standing, history, partial(shortfall, review.figures, task))
        if task.dev is not None:
            metadata["training"]["dev"] = review.figures
        reviews.append(review)

    with keeping(run.out, task.model, task.keep):
        version = publish(run.out, task.endpoints(), metadata, check)
    return version, reviews[0]
