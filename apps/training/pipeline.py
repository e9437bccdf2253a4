"""From an app's data to its published export and its report."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from recurra.apps.serving.export import Endpoint, publish
from recurra.apps.serving.load import Export
from recurra.apps.training.earlier import MODEL_FILE, save_model
from recurra.apps.training.history import History
from recurra.apps.training.loop import fit
from recurra.apps.training.report import write_report
from recurra.apps.training.run import Run
from recurra.apps.training.settings import Settings
from recurra.apps.training.store import Examples
from recurra.apps.training.task import Recipe, Task

log = logging.getLogger("recurra")


class AppTask(Task, Protocol):
    """A `Task` that brings its data and knows how it is served."""

    @property
    def train(self) -> Examples: ...

    @property
    def dev(self) -> Examples: ...

    @property
    def recipe(self) -> Recipe | None:
        """`None` for a model that `finish` fits alone, with no gradient descent."""

    def finish(self) -> None:
        """Any fitting that follows gradient descent."""

    def endpoints(self) -> Mapping[str, Endpoint]: ...

    def metadata(self) -> dict[str, Any]:
        """JSON that readers of the export need."""

    def review(self, export: Export) -> tuple[dict[str, float], Sequence[Any]]:
        """Figures on the dev set, and the report's sections.

        It raises, and nothing is published, unless the export answers as the trained model does.
        """


def train_and_publish(
    app: str, settings: Settings, prepare: Callable[[Settings], AppTask]
) -> tuple[Path, dict[str, float]]:
    """Returns the new version's folder, and its figures on the dev set."""
    settings = settings.with_defaults(out=Path("saved_models", app), encoding="utf-8")
    with Run(settings) as run:
        task = prepare(settings)
        sizes = {"training examples": len(task.train), "dev examples": len(task.dev)}
        sizes["weights"] = sum(int(np.prod(w.shape)) for w in task.model.weights)
        log.info(", ".join(f"{count:,} {name}" for name, count in sizes.items()))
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
        metadata = {"app": app, "settings": shape, "training": pace} | task.metadata()
        reviews = []
        version = publish(
            run.out, task.endpoints(), metadata, lambda export: reviews.append(task.review(export))
        )
        save_model(task.model, run.folder / MODEL_FILE)
        ((figures, sections),) = reviews
        report = run.folder / "report.html"
        write_report(report, f"recurra {app}", figures | shape | sizes, history, sections)
        log.info("Dev set: " + ", ".join(f"{name} {value:.4g}" for name, value in figures.items()))
        log.info(f"Report: {report}")
    return version, figures
