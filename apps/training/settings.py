"""The options that every `train` command shares."""

import dataclasses
import math
from collections.abc import Callable
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self

from recurra.apps.errors import UserError
from recurra.apps.format_version import FORMAT_VERSION

MAX_UNITS = 16_384
MAX_LAYERS = 64


@dataclasses.dataclass(frozen=True)
class Settings:
    """What the user asked for. `None` means "worked out from the data"."""

    out: str | Path | None = None
    encoding: str | None = None
    seed: int = 0
    resume: bool = False
    start_from: str | Path | None = None
    cell: str | None = None
    units: int | None = None
    layers: int | None = None
    dropout: float | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    epochs: int | None = None
    minutes: float | None = None
    pretrained: str | Path | None = None
    # `time.monotonic()` when the command began, for `minutes`. `None` means when its `Run` is made.
    started: float | None = dataclasses.field(default=None, compare=False, repr=False)
    # The format version whose split and vocabulary to use. `Run` lowers it to resume an older checkpoint.
    format: int = dataclasses.field(default=FORMAT_VERSION, compare=False, repr=False)

    def __post_init__(self) -> None:
        if self.seed is None:
            object.__setattr__(self, "seed", 0)
        self._check("seed", Integral, lambda n: 0 <= n < 2**32, f"a whole number from 0 to {2**32 - 1}")
        self._check("units", Integral, lambda n: 1 <= n <= MAX_UNITS, f"a whole number from 1 to {MAX_UNITS}")
        self._check(
            "layers", Integral, lambda n: 0 < n <= MAX_LAYERS, f"a whole number from 1 to {MAX_LAYERS}"
        )
        for name in ("batch_size", "epochs"):
            self._check(name, Integral, lambda n: n >= 1, "a whole number, 1 or more")
        for name in ("learning_rate", "minutes"):
            self._check(name, Real, lambda x: 0 < x < math.inf, "a number above 0")
        self._check("dropout", Real, lambda x: 0 <= x < 1, "at least 0 and below 1")
        if self.encoding is not None:
            try:
                "a".encode(self.encoding)
            except LookupError:
                raise UserError(
                    f"--encoding must name a text encoding, such as utf-8 or cp1252. Got {self.encoding!r}."
                ) from None

    def _check(self, name: str, kind: Any, allowed: Callable[[Any], bool], expected: str) -> None:
        value = getattr(self, name)
        if value is None:
            return
        if not isinstance(value, kind) or not allowed(value):
            raise UserError(f"{option_name(name)} must be {expected}. Got {value!r}.")
        # NumPy's numbers become Python's, which configs and checkpoints can hold.
        object.__setattr__(self, name, (int if kind is Integral else float)(value))

    def with_defaults(self, **values: Any) -> Self:
        """These settings, with `values` in place of those that the user left out."""
        return dataclasses.replace(self, **{k: v for k, v in values.items() if getattr(self, k) is None})


def option_name(field: str) -> str:
    """How the command line spells a field of `Settings`."""
    return "--from" if field == "start_from" else "--" + field.replace("_", "-")


def check_choice(setting: str, value: str | None, choices: tuple[str, ...]) -> None:
    if value not in (None, *choices):
        raise UserError(f"{option_name(setting)} must be one of {', '.join(choices)}. Got {value!r}.")
