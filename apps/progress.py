"""What the user sees during long work: a bar on a terminal, and plain lines anywhere."""

import sys
import time
from pathlib import Path
from typing import Self

import rich.console
import rich.progress

BAR_SECONDS = 0.25
LINE_SECONDS = 30.0


class Progress:
    """Writes to standard error, and adds its lines to the file `log` if there is one."""

    def __init__(self, log: Path | None, status: str = "compiling") -> None:
        self._log = log
        self._on_terminal = sys.stderr.isatty()
        self._interval = BAR_SECONDS if self._on_terminal else LINE_SECONDS
        self._shown_at = time.monotonic()
        self._bar = rich.progress.Progress(
            rich.progress.BarColumn(bar_width=20),
            rich.progress.TaskProgressColumn(),
            rich.progress.TimeRemainingColumn(),
            rich.progress.TextColumn("{task.description}", markup=False),
            console=rich.console.Console(stderr=True),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task(status, total=1.0)

    def __enter__(self) -> Self:
        if self._on_terminal:
            self._bar.start()
        return self

    def __exit__(self, *error: object) -> None:
        if self._on_terminal:
            self._bar.stop()

    def is_stale(self) -> bool:
        return time.monotonic() - self._shown_at >= self._interval

    def show(self, progress: float, status: str) -> None:
        if self._on_terminal:
            self._bar.update(self._task, completed=progress, description=status, refresh=True)
        else:
            self.say(f"{progress:4.0%}  {status}")
        self._shown_at = time.monotonic()

    def say(self, line: str) -> None:
        print(line, file=sys.stderr, flush=True)
        if self._log:
            with self._log.open("a", encoding="utf-8") as file:
                print(line, file=file)
