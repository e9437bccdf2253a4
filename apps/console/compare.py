"""Trains several cells under one budget, and measures each one's export."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from recurra.apps.console.printing import print_figures
from recurra.apps.predictor import Predictor


def compare(train: Callable[..., Predictor], cells: Sequence[str], as_json: bool) -> None:
    """`train` is an app's, with data and budget bound. Quality is on the dev set; latency is of one request."""
    from recurra.apps.serving.measures import costs

    rows = {}
    with tempfile.TemporaryDirectory() as folder:
        for cell in cells:
            model = train(cell=cell, out=Path(folder, cell))
            seconds = model.export.metadata["training"]["seconds"]
            rows[cell] = model.dev_figures | {"training_seconds": seconds} | costs(model.export)
    print_figures({"cell": rows}, as_json)
