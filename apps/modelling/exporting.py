"""Marks the tracing of an export, whose weights are final and which may use ops that only a CPU has."""

import contextlib
import contextvars
from collections.abc import Iterator

_exporting = contextvars.ContextVar("exporting", default=False)
is_exporting = _exporting.get


@contextlib.contextmanager
def exporting() -> Iterator[None]:
    token = _exporting.set(True)
    try:
        yield
    finally:
        _exporting.reset(token)
