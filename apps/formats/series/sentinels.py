"""Numbers such as -999, which loggers write where they have no measurement."""

import math
from collections import Counter
from collections.abc import Callable, Sequence

from recurra.apps.errors import UserError

NO_OTHERS = "none"  # as a value of --missing: every other number is a measurement
TIMES_LOWER = 10  # than the lowest other value, if a negative number is a marker

_NINES = [float("9" * digits + tail) for digits in range(2, 10) for tail in ("", ".9", ".99", ".999")]
_REPEATED = [float(digit * count) for digit in "678" for count in (3, 4, 5)]
_ROUND = [float(digit * 10**power) for digit in range(1, 10) for power in (2, 3, 4)]
_USUAL_MARKERS = frozenset(
    [
        *_NINES,
        32767,
        65535,
        2**31 - 1,
        *(-n for n in (1, 9, *_NINES, *_REPEATED, *_ROUND, 32767, 32768, 2**31)),
    ]
)
HIGHEST_SUSPECT = -10  # counts and temperatures reach any above it by themselves


def as_markers(missing: str | float | Sequence[str | float] | None) -> list[str]:
    """The values of `--missing`, checked, in the form in which a model keeps them."""
    given = [missing] if isinstance(missing, str | int | float) else [] if missing is None else missing
    markers = [str(value).strip().lower().replace("−", "-").replace(",", ".") for value in given]
    try:
        marked_values(markers)
    except ValueError:
        raise UserError(
            f"--missing is a number such as -999, or none. Words are missing already. Received: {missing!r}"
        ) from None
    return markers


def marked_values(markers: Sequence[str]) -> list[float]:
    return [float(marker) for marker in markers if marker != NO_OTHERS]


class MarkerWatch:
    """Watches one column for a usual marker that lies apart from its other values."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._low = math.inf
        self._high = -math.inf
        self._counts: Counter[float] = Counter()
        self._first: dict[float, str] = {}

    def add(self, value: float, where: Callable[[int], str], number: int) -> None:
        if value in _USUAL_MARKERS:
            self._counts[value] += 1
            if value not in self._first:
                self._first[value] = where(number)
            return
        if value < self._low:
            self._low = value
        if value > self._high:
            self._high = value

    def check(self) -> None:
        for value, count in self._counts.items():
            if self._low <= self._high and self._stands_apart(value, count):
                raise UserError(
                    f"{self._first[value]}, column {self._name!r}: {value:.10g} looks like a mark for a missing "
                    f"value, as the others lie between {self._low:g} and {self._high:g}. Say so with "
                    f"--missing {value:.10g}, or add --missing none if it is a measurement."
                )

    def _stands_apart(self, value: float, count: int) -> bool:
        low = self._low
        high = self._high
        reach = max(high - low, abs(high))
        if value > 0:
            return count > 1 and value > high + reach
        if value > HIGHEST_SUSPECT:
            return count > 1 and low > -2 * value
        return value <= TIMES_LOWER * low or value < low - reach
