"""What an export costs to keep and to ask."""

import statistics
import timeit

from recurra.apps.serving.load import Export
from recurra.apps.serving.warmup import read_warmup

LATENCY_CALLS = 50


def costs(export: Export) -> dict[str, float]:
    """The latency is of its warm-up request."""
    request = dict(read_warmup(export.path))["serving_default"]
    times = timeit.repeat(lambda: export.run("serving_default", **request), repeat=LATENCY_CALLS, number=1)
    return {
        "latency_ms": 1000 * statistics.median(times),
        "size_mb": sum(file.stat().st_size for file in export.path.rglob("*")) / 1e6,
    }
