"""What an app gives the training loop."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np


class Task(Protocol):
    """A model, with the way to feed, train and score it."""

    @property
    def model(self) -> Any:
        """A built `keras.Model` that holds every variable the loss uses, seed generators included."""

    @property
    def batch_signature(self) -> Sequence[Any]:
        """A `tf.TensorSpec` for each array from `collate`, with `None` for sizes that vary."""

    @property
    def higher_is_better(self) -> bool:
        """Said of the first entry of `score`."""

    def collate(self, examples: list[Any], rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        """Joins examples into a batch, taking any randomness from `rng`. Runs in a second thread."""

    def loss(self, *batch: Any) -> tuple[Any, Any]:
        """The loss summed over the batch, with `training=True`, and the number of terms in the sum.

        It is traced once, without AutoGraph. Take randomness from `keras.random`: the state of
        `tf.random` cannot be saved, so a run that used it would not resume exactly.
        """

    def score(self) -> dict[str, float]:
        """Figures on the dev set. The first decides which weights are kept."""


class EpochRule(NamedTuple):
    """The epochs fall with the square root of a corpus's size, so the steps still rise with it."""

    effort: float
    least: int
    most: int

    def for_size(self, size: float) -> int:
        return int(np.clip(round(self.effort / size**0.5), self.least, self.most))


@dataclasses.dataclass(frozen=True)
class Recipe:
    """An app's way to train. The user's `epochs`, `learning_rate` and `batch_size` override it.

    Attributes:
        epochs: Passes over the examples.
        learning_rate: The peak of the schedule.
        batch_size: Examples in a batch. If `None`, `batch_tokens` decides.
        batch_tokens: The most tokens in a batch, padding included.
        betas: Adam's two decay rates.
        weight_decay: Decoupled, and on matrices only.
        warmup: The share of the run over which the learning rate rises. It then falls in a line to zero.
        clip_norm: The limit on the norm of the whole gradient.
        rate_factors: Multiplies the learning rate of the variables whose `path` contains a key.
        averaging: The share of the run that a moving average of the weights spans. If above 0, that
            average is scored and kept in place of the weights.
        scorings: The most times that the dev set is scored.
        export_seconds: What `minutes` leaves for the work that follows training.
    """

    epochs: int = 10
    learning_rate: float = 3e-3
    batch_size: int | None = None
    batch_tokens: int = 1000
    betas: tuple[float, float] = (0.9, 0.98)
    weight_decay: float = 0.01
    warmup: float = 0.1
    clip_norm: float = 1.0
    rate_factors: Mapping[str, float] = dataclasses.field(default_factory=dict)
    averaging: float = 0.0
    scorings: int = 8
    export_seconds: float = 15.0

    def rate_at(self, progress: float) -> float:
        """The learning rate at a `progress` in [0, 1]."""
        if progress < self.warmup:
            return self.learning_rate * progress / self.warmup
        return self.learning_rate * (1 - progress) / (1 - self.warmup)
