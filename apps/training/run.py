"""One training run's hold on its folder, its devices and its random seed."""

import contextlib
import os
from pathlib import Path
from typing import Any, Self

import filelock
import tensorflow as tf

from recurra.apps.errors import UserError
from recurra.apps.files import explaining_full_disk
from recurra.apps.format_version import FORMAT_VERSION
from recurra.apps.modelling.network import in_float32
from recurra.apps.training.checkpoint import Summary, describe_options
from recurra.apps.training.devices import choose_strategy, count_workers
from recurra.apps.training.seeding import seeded
from recurra.apps.training.settings import Settings
from recurra.apps.training.shelf import Shelf
from recurra.apps.training.signals import Signals


class Run:
    """Enter it before any other use of TensorFlow, and stay inside until the export is published.

    Models made between entering and `fit` live on the run's devices. After `fit`, only the chief
    should write anything.

    Attributes:
        settings: What the user asked for.
        out: The `--out` folder.
        folder: Its `run` folder, for the checkpoint, `model.keras`, the log and the report.
        format: The version whose split and vocabulary to use. It is lower while resuming an older checkpoint.
        older: The checkpoint to resume, if it is in an older format.
        is_chief: False on all workers of a cluster but one.
    """

    def __init__(self, settings: Settings) -> None:
        if settings.out is None:
            raise ValueError("Expected settings with `out`. Received: out=None")
        self.settings = settings
        self.started = settings.started
        self.format = FORMAT_VERSION
        self.out = Path(settings.out)
        self.folder = self.out / "run"
        self.log = self.folder / "train.log"
        self.shelf = Shelf(self.folder)
        self.older: Summary | None = None
        self.signals = Signals()

    def __enter__(self) -> Self:
        self.strategy = choose_strategy()
        self.workers = count_workers(self.strategy)
        self.is_chief = self.workers == 1 or self.strategy.extended.should_checkpoint
        with contextlib.ExitStack() as stack:
            stack.enter_context(explaining_full_disk(self.out))
            stack.enter_context(in_float32())
            stack.enter_context(self.signals.installed())
            if self.is_chief:
                stack.callback(self._lock().release)
            self._log_size = self.log.stat().st_size if self.log.exists() else 0
            self._look_for_older_format()
            self._scope = stack.enter_context(contextlib.ExitStack())
            if self.strategy.num_replicas_in_sync > 1:
                self._scope.enter_context(self.strategy.scope())
            stack.enter_context(seeded(self.settings.seed))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        self._stack.__exit__(kind, error, traceback)
        lost = (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError)
        if self.workers > 1 and isinstance(error, lost):
            raise UserError(
                "Lost contact with another worker. Start all of them again with --resume."
            ) from None

    def leave_devices(self) -> None:
        """From here on, new variables are this worker's own, so the chief can export alone."""
        self._scope.close()

    def withdraw(self) -> None:
        """Leaves the folder's checkpoint and log as this run found them."""
        if self.log.exists() and self.log.stat().st_size > self._log_size:  # else nothing was trained
            os.truncate(self.log, self._log_size)
            self.shelf.withdraw()

    def _look_for_older_format(self) -> None:
        found = self.settings.resume and self.shelf.furthest(describe_options(self.settings), resume=True)
        if found and found.format < self.format:
            self.older = found
            self.format = found.format

    def _lock(self) -> filelock.BaseFileLock:
        """The system drops the lock when its process dies, so a crash leaves none behind."""
        lock = filelock.FileLock(self.folder / "lock", timeout=0)
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except filelock.Timeout:
            raise UserError(
                f"Another run is training into {self.out}. Wait, or give another --out."
            ) from None
        except OSError as error:
            raise UserError(f"Cannot write to {self.out}: {error.strerror}.") from None
        return lock
