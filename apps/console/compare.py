"""Trains several cells under one budget, and measures each one's export."""

import statistics
import tempfile
import timeit
from collections.abc import Callable, Sequence
from pathlib import Path

from recurra.apps.console.printing import print_figures
from recurra.apps.predictor import Predictor

LATENCY_CALLS = 50


def compare(train: Callable[..., Predictor], cells: Sequence[str], as_json: bool) -> None:
    """`train` is an app's, with data and budget bound. Quality is on the dev set; latency is of one request."""
    rows = {}
    with tempfile.TemporaryDirectory() as folder:
        for cell in cells:
            model = train(cell=cell, out=Path(folder, cell))
            rows[cell] = model.dev_figures | {
                "training_seconds": model.export.metadata["training"]["seconds"],
                "latency_ms": _latency_ms(model),
                "size_mb": sum(file.stat().st_size for file in model.path.rglob("*")) / 1e6,
            }
    print_figures({"cell": rows}, as_json)


def _latency_ms(model: Predictor) -> float:
    from recurra.apps.serving.warmup import read_warmup

    request = dict(read_warmup(model.path))["serving_default"]
    times = timeit.repeat(
        lambda: model.export.run("serving_default", **request), repeat=LATENCY_CALLS, number=1
    )
    return 1000 * statistics.median(times)
