"""From an app's data to its published export and its report."""

import logging
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import tensorflow as tf

from recurra.apps.errors import UserError
from recurra.apps.formats import Skipped, Source, dev_source
from recurra.apps.modelling.cells import find_cell
from recurra.apps.modelling.exporting import exporting
from recurra.apps.predictor import reporting_skipped
from recurra.apps.serving.export import Endpoint, publish
from recurra.apps.serving.load import Export
from recurra.apps.training.earlier import MODEL_FILE, copy_weights, load_earlier, save_model
from recurra.apps.training.history import History
from recurra.apps.training.loop import fit
from recurra.apps.training.report import write_report
from recurra.apps.training.run import Run
from recurra.apps.training.settings import Settings, option_name
from recurra.apps.training.split import split_dev
from recurra.apps.training.store import Examples, ExampleStore
from recurra.apps.training.task import Recipe, Task

CHECKED_EXAMPLES = 16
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


def read_train_and_dev(
    read: Callable[[Any, Skipped, bool], Iterable[Any]],
    data: Source,
    dev: Source | None,
    key: Callable[[Any], Any],
    label: Callable[[Any], Any] | None = None,
) -> tuple[ExampleStore, ExampleStore]:
    """Calls `read(source, skipped, is_dev)` once a source. With no `dev`, `split_dev` holds some out."""

    def store(source: Source, is_dev: bool = False) -> ExampleStore:
        return ExampleStore(reporting_skipped(lambda skipped: read(source, skipped, is_dev)))

    dev = dev_source(data) if dev is None else dev
    return split_dev(store(data), key, label) if dev is None else (store(data), store(dev, is_dev=True))


def model_shape(settings: Settings, **defaults: Any) -> dict[str, Any]:
    """The cell, units, layers and dropout of a new model."""
    chosen = settings.with_defaults(**{"cell": "lstm"} | defaults)
    shape = {name: getattr(chosen, name) for name in defaults} | {"cell": find_cell(str(chosen.cell))}
    return shape | {"pretrained": settings.pretrained and Path(settings.pretrained).name}


def continued(earlier: Any, settings: Settings, **changes: Any) -> Any:
    """A copy of the `--from` model with changes to its config, such as more labels."""
    dropout = {} if settings.dropout is None else {"dropout": settings.dropout}
    model = type(earlier)(earlier.config | dropout | changes)
    copy_weights(earlier, model)
    return model


def earlier_model(settings: Settings, kind: type, **options: Any) -> Any:
    """The model that `--from` names, or None. Options that would change its shape are refused."""
    if settings.start_from is None:
        return None
    model = load_earlier(settings.start_from, kind)
    cell = settings.cell and find_cell(settings.cell)
    asked: dict[str, Any] = {"cell": cell, "units": settings.units, "layers": settings.layers}
    asked["pretrained"] = settings.pretrained and Path(settings.pretrained).name
    for name, value in (asked | options).items():
        if value and str(value) != str(model.config.get(name)):
            raise UserError(
                f"{option_name(name)} cannot change with --from. That model has {model.config.get(name)}."
            )
    return model


def expect_same(name: str, exported: Any, trained: Any, tolerance: float = 1e-3) -> None:
    if not np.allclose(exported, trained, rtol=tolerance, atol=tolerance):
        raise UserError(f"The export's {name} differ from the trained model's, so it was not published.")


def text_endpoint(function: Callable[[Any], Mapping[str, Any]], separator: str = " ") -> Endpoint:
    """A signature from `text` [batch], whose words have `separator` between them."""
    spec = {"text": tf.TensorSpec([None], tf.string)}
    example = "This is one short example of a request.".replace(" ", separator)
    return Endpoint(exporting()(function), spec, {"text": np.array([example], object)})
