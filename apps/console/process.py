"""What the command line changes in its own process. The Python API changes none of it."""

import contextlib
import ctypes
import gc
import io
import logging
import os
import platform
import sys
import tempfile
from collections.abc import Iterator
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

from recurra.apps.serving.importing import without_keras

STDERR = 2
# glibc's options, by their numbers: the free memory that it keeps, how much more it asks for, and the size from
# which a block gets pages of its own.
MALLOC_OPTIONS = {-1: 2**28, -2: 2**24, -3: 2**25}


def set_up_output() -> None:
    """UTF-8 whatever the locale, and the project's log as plain lines."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    log = logging.getLogger("recurra")
    log.handlers = [logging.StreamHandler()]
    log.propagate = False
    log.setLevel(logging.INFO)


def keep_freed_memory() -> None:
    """Each training step frees large tensors that the next needs again, and fresh pages cost 5% of its time."""
    if platform.libc_ver()[0] == "glibc":
        for option, value in MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, value)


def set_up_tensorflow() -> None:
    """Makes its import quick and quiet, if a command gets that far. Errors still arrive, as exceptions."""
    if "tensorflow" in sys.modules:
        return
    os.environ["KERAS_BACKEND"] = "tensorflow"
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # or it takes all of a GPU's memory
    if os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") != "0":
        sys.meta_path.insert(0, _TensorFlowFinder())


class _TensorFlowFinder:
    """Gives TensorFlow a `_QuietLoader`."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name != "tensorflow":
            return None
        spec = PathFinder.find_spec(name)
        if spec and spec.origin:
            spec.loader = _QuietLoader(name, spec.origin)
        return spec


class _QuietLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        with _stderr_only_on_failure(), _without_collecting(), without_keras():
            super().exec_module(module)
        module.get_logger().setLevel(logging.ERROR)


@contextlib.contextmanager
def _stderr_only_on_failure() -> Iterator[None]:
    """Some lines are written before TensorFlow reads its log level, and not through Python."""
    with tempfile.TemporaryFile() as noise:
        stderr = os.dup(STDERR)
        os.dup2(noise.fileno(), STDERR)
        try:
            yield
        except BaseException:
            noise.seek(0)
            os.write(stderr, noise.read())
            raise
        finally:
            os.dup2(stderr, STDERR)
            os.close(stderr)


@contextlib.contextmanager
def _without_collecting() -> Iterator[None]:
    """The import makes a million objects and frees none."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
