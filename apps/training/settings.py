"""The options that every `train` shares, and the way that an app's `train` takes them."""

import copy
import dataclasses
import functools
import inspect
import math
import time
from collections.abc import Callable
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self

from recurra.apps.errors import UserError
from recurra.apps.formats import Source

MAX_UNITS = 16_384
MAX_LAYERS = 64
MAX_SEED = 2**32 - 1


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """What the user asked for. `None` means "worked out from the data". See docs/training.md."""

    out: str | Path | None = None
    encoding: str = "utf-8"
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
    # `minutes` count from when the user asked, which is before TensorFlow is imported.
    started: float = dataclasses.field(default_factory=time.monotonic, init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        for name in ("seed", "encoding"):
            if getattr(self, name) is None:
                object.__setattr__(self, name, getattr(Settings, name))
        self._check("seed", Integral, lambda n: 0 <= n <= MAX_SEED, f"a whole number from 0 to {MAX_SEED}")
        self._check("units", Integral, lambda n: 1 <= n <= MAX_UNITS, f"a whole number from 1 to {MAX_UNITS}")
        self._check(
            "layers", Integral, lambda n: 0 < n <= MAX_LAYERS, f"a whole number from 1 to {MAX_LAYERS}"
        )
        for name in ("batch_size", "epochs"):
            self._check(name, Integral, lambda n: n >= 1, "a whole number, 1 or more")
        for name in ("learning_rate", "minutes"):
            self._check(name, Real, lambda x: 0 < x < math.inf, "a number above 0")
        self._check("dropout", Real, lambda x: 0 <= x < 1, "at least 0 and below 1")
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
        filled = copy.copy(self)  # with no second check, which would take a default for the user's choice
        for name, value in values.items():
            if getattr(self, name) is None:
                object.__setattr__(filled, name, value)
        return filled


@dataclasses.dataclass(frozen=True, kw_only=True)
class TextSettings(Settings):
    pretrained: str | Path | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class EncoderSettings(TextSettings):
    encoder: str | Path | None = None
    teacher: str | Path | None = None
    unlabelled: Source | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.unlabelled is not None and not self.teacher:
            raise UserError("--unlabelled text needs a --teacher to label it.")
        if self.encoder and self.teacher:
            raise UserError("Give --encoder to export the large model, or --teacher to export a small one.")
        if self.encoder and self.pretrained:
            raise UserError("An --encoder brings its own embeddings. Leave out --pretrained.")


def taking[**Fields, Options, Result](
    options_class: Callable[Fields, Options],
) -> Callable[[Callable[[Options], Result]], Callable[Fields, Result]]:
    """Lets a function of one dataclass be called with that class's fields, which `help` and editors then show."""

    def decorate(function: Callable[[Options], Result]) -> Callable[Fields, Result]:
        @functools.wraps(function)
        def with_fields(*args: Fields.args, **kwargs: Fields.kwargs) -> Result:
            return function(options_class(*args, **kwargs))

        result = inspect.signature(function).return_annotation
        signature = inspect.signature(options_class).replace(return_annotation=result)
        with_fields.__signature__ = signature  # type: ignore[attr-defined]
        return with_fields

    return decorate


def option_name(field: str) -> str:
    """How the command line spells a field of `Settings`."""
    return "--from" if field == "start_from" else "--" + field.replace("_", "-")


def check_choice(setting: str, value: str | None, choices: tuple[str, ...]) -> None:
    if value not in (None, *choices):
        raise UserError(f"{option_name(setting)} must be one of {', '.join(choices)}. Got {value!r}.")
