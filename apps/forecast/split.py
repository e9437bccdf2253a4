"""Splits by time, and the record of which rows a model has seen."""

import dataclasses
import hashlib
import math
import re
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from recurra.apps.errors import UserError
from recurra.apps.formats import Series
from recurra.apps.modelling.config import Config

Split = str | Sequence[float]
DEFAULT_SPLIT = (0.7, 0.1, 0.2)


class Ends(NamedTuple):
    """Where each part stops. Each starts where the one before stopped."""

    train: int
    dev: int
    test: int


def split_ends(split: Split, rows: int) -> Ends:
    """From three counts of rows, or three fractions."""
    typed = split if isinstance(split, str) else ",".join(map(str, split))
    try:
        parts = [float(part.removesuffix("%")) / (100 if "%" in part else 1) for part in _parts(typed)]
    except ValueError:
        parts = []
    if len(parts) == 3 and all(0 <= part < math.inf for part in parts):
        if 0 < sum(parts) <= 1 + 1e-9:
            return Ends(*(math.floor(rows * end + 1e-6) for end in np.cumsum(parts)))
        if sum(parts) and all(part.is_integer() for part in parts):
            if sum(parts) > rows:
                raise UserError(
                    f"--split {typed} asks for {sum(parts):,.0f} rows, and the data has {rows:,}."
                )
            return Ends(*(int(end) for end in np.cumsum(parts)))
    raise UserError(
        "--split is TRAIN,DEV,TEST: three counts of rows, or three fractions that add up to 1 or less, "
        f"such as 0.7,0.1,0.2. Got {typed!r}."
    )


def _parts(typed: str) -> list[str]:
    return re.split(r"\s*[,/]\s*", typed.strip())


def row_times(series: Series) -> np.ndarray:
    """Each row's time as a number: seconds where there are dates."""
    if series.times is None:
        return series.start + series.step * np.arange(len(series.values))
    return series.times.as_unit("us").to_numpy("datetime64[us]").astype(np.int64) / 1e6


@dataclasses.dataclass(frozen=True)
class Seen(Config):
    """Tells a model's rows again, and holds none of their values."""

    ends: list[int]  # of the parts of its file
    rows: int
    digest: str  # of the training and dev rows
    until: float | None  # the last time seen, in any file
    dated: bool

    @classmethod
    def of(cls, series: Series, values: np.ndarray, ends: Ends) -> Self:
        until = float(row_times(series)[ends.dev - 1]) if series.time_name else None
        return cls(list(ends), len(values), _digest(values[: ends.dev]), until, series.times is not None)

    def extended(self, more: Seen) -> Self:
        if self.until is None or more.until is None or self.dated != more.dated:
            return self
        return dataclasses.replace(self, until=max(self.until, more.until))

    def unseen_rows(self, series: Series, values: np.ndarray) -> tuple[int, int]:
        """The test part of the file that trained the model. Of any other, the rows later than those it saw."""
        ends = Ends(*self.ends)
        same_start = self._starts(values)
        first = ends.dev if same_start else 0
        if series.time_name and self.until is not None and self.dated == (series.times is not None):
            first = max(first, int(np.searchsorted(row_times(series), self.until, "right")))
        return first, ends.test if same_start and len(values) == self.rows else len(values)

    def trained_rows(self, values: np.ndarray) -> int:
        """How many of the first rows the model was trained on, if they are those of its own file."""
        return Ends(*self.ends).train if self._starts(values) else 0

    def _starts(self, values: np.ndarray) -> bool:
        return _digest(values[: Ends(*self.ends).dev]) == self.digest


def _digest(values: np.ndarray) -> str:
    return hashlib.sha256(np.nan_to_num(values, nan=np.inf).astype("float32").tobytes()).hexdigest()
