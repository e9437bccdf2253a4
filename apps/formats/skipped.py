"""What readers tell the user: the rows that they left out, and the choices that they made."""

import contextlib
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from recurra.apps.errors import UserError


class Skipped:
    """Counts skipped rows by reason, and remembers where each reason first applied."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.first: dict[str, str] = {}

    def add(self, reason: str, where: str) -> None:
        self.counts[reason] += 1
        self.first.setdefault(reason, where)

    @property
    def total(self) -> int:
        return self.counts.total()

    def summary(self) -> str:
        """One line for the user, or "" when nothing was skipped."""
        if not self.counts:
            return ""
        reasons = "; ".join(
            f"{reason}: {count:,} (first at {self.first[reason]})" for reason, count in self.counts.items()
        )
        return f"Skipped {self.total:,} {'row' if self.total == 1 else 'rows'}: {reasons}."


@contextlib.contextmanager
def reported() -> Iterator[Skipped]:
    """A count to give a reader. The user is told of it once the reading is over."""
    skipped = Skipped()
    try:
        yield skipped
    except UserError:
        skipped.counts.clear()  # the error should stand alone
        raise
    finally:
        if skipped.total:
            logging.getLogger("recurra").warning(skipped.summary())


def reporting_skipped[Example](read: Callable[[Skipped], Iterable[Example]]) -> Iterator[Example]:
    """Passes a reader's examples on, and then says which rows it left out."""
    with reported() as skipped:
        yield from read(skipped)


def note(message: str, level: int = logging.INFO) -> None:
    logging.getLogger("recurra").log(level, message)


def at_least_one[Example](examples: Iterable[Example], name: str, skipped: Skipped) -> Iterator[Example]:
    """Passes examples on, and explains when there are none."""
    rest = iter(examples)
    first = next(rest, None)
    if first is None:
        raise UserError(f"{name} holds no examples. {skipped.summary()}".strip())
    yield first
    yield from rest
