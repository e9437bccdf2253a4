"""The checkpoints in a `run` folder: the current run's, and those that other runs left."""

import contextlib
from collections.abc import Mapping
from pathlib import Path

from recurra.apps.errors import UserError
from recurra.apps.training import checkpoint
from recurra.apps.training.checkpoint import Summary

MOST_SET_ASIDE = 4


class Shelf:
    """An interrupted run's checkpoint is found by what it describes, whatever has run there since."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.current = folder / "checkpoint.npz"

    def furthest(self, facts: Mapping[str, str], resume: bool) -> Summary | None:
        """The furthest checkpoint that agrees with `facts`. A finished one counts only if asked to `resume`."""
        usable = [
            found
            for found in self._summaries()
            if found.differing_fact(facts) is None
            and (not found.finished or resume and found.path == self.current)
        ]
        return max(usable, key=lambda found: found.progress, default=None)

    def take(self, path: Path | None) -> None:
        """Makes `path` the current checkpoint, or leaves none. Whatever was current is set aside."""
        if path != self.current and self.current.exists():
            numbers = (each.stem.rpartition("-")[2] for each in self._set_aside())
            last = max((int(number) for number in numbers if number.isdecimal()), default=0)
            self.current.replace(self.folder / f"checkpoint-{last + 1}.npz")
        if path:
            path.replace(self.current)
        for oldest in self._set_aside()[:-MOST_SET_ASIDE]:
            oldest.unlink()

    def withdraw(self) -> None:
        """Drops the current checkpoint, and puts back the one that it displaced."""
        self.current.unlink(missing_ok=True)
        for newest in self._set_aside()[-1:]:
            newest.replace(self.current)

    def tidy(self) -> None:
        """Once the current run is published, only other interrupted runs have any use for theirs."""
        found = {summary.path: summary for summary in self._summaries()}
        current = found.pop(self.current, None)
        for path, summary in found.items():
            if summary.finished or current and summary.facts == current.facts:
                path.unlink()

    def _set_aside(self) -> list[Path]:
        """Oldest first."""
        return sorted(self.folder.glob("checkpoint-*.npz"), key=lambda path: path.stat().st_mtime_ns)

    def _summaries(self) -> list[Summary]:
        summaries = []
        for path in (self.current, *self._set_aside()):
            with contextlib.suppress(UserError):  # missing or damaged
                summaries.append(checkpoint.summary(path))
        return summaries
