"""The record of a training run."""

import dataclasses


@dataclasses.dataclass
class History:
    """Curves and totals. Points on the curves are placed by the epochs done, a fraction.

    Attributes:
        loss_epochs: Where each value of `losses` was taken.
        losses: The mean training loss since the point before.
        score_epochs: Where the dev set was scored.
        scores: Each of the task's figures at those points.
        best: The index of the scoring whose weights were kept.
        steps: Updates made.
        tokens: Tokens trained on, without padding.
        seconds: Time in `fit`, with tracing, scoring and checkpoints.
        step_seconds: The part of that time spent on training steps after the first.
        planned_epochs: Those of the recipe.
    """

    loss_epochs: list[float] = dataclasses.field(default_factory=list)
    losses: list[float] = dataclasses.field(default_factory=list)
    score_epochs: list[float] = dataclasses.field(default_factory=list)
    scores: dict[str, list[float]] = dataclasses.field(default_factory=dict)
    best: int = 0
    steps: int = 0
    tokens: int = 0
    seconds: float = 0.0
    step_seconds: float = 0.0
    planned_epochs: int = 0

    @property
    def epochs(self) -> float:
        """Epochs done, which a time budget may have cut short."""
        return self.score_epochs[-1]

    @property
    def was_cut_short(self) -> bool:
        return self.epochs < self.planned_epochs

    @property
    def tokens_per_second(self) -> float:
        """The pace of the training steps after the first, which is mostly compilation."""
        return self.tokens * (1 - 1 / self.steps) / self.step_seconds if self.step_seconds else 0.0

    def add_scores(self, epochs: float, scores: dict[str, float], higher_is_better: bool) -> bool:
        """Records a scoring, and says if it is the best so far. A tie goes to the longer trained."""
        self.score_epochs.append(epochs)
        for name, value in scores.items():
            self.scores.setdefault(name, []).append(value)
        deciding = next(iter(self.scores.values()))
        improved = deciding[-1] == (max if higher_is_better else min)(deciding)
        if improved:
            self.best = len(deciding) - 1
        return improved
