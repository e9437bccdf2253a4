"""What the engine is asked to do."""

from collections.abc import Callable
from dataclasses import dataclass

from keras import ops

from recurra.layers.typing import Shape, State, Step, Tensor, Weights

Result = tuple[Tensor, list[Tensor]]  # outputs, and the last state if it was asked for


@dataclass(frozen=True)
class Job:
    """One cell to run over one batch. Outputs line up with the inputs, in either direction."""

    project: Callable[[Weights, Tensor], Tensor]
    step: Step
    weights: Weights
    inputs: Tensor  # [batch, steps, features]; or flat, the unmasked steps alone: [tokens, features]
    mask: Tensor | None  # bool [batch, steps]
    state: State
    output_size: int
    state_is_zero: bool = False
    reverse: bool = False
    all_outputs: bool = True  # or only each row's last
    zero_masked: bool = False  # or repeat the output before a masked step
    return_state: bool = False

    @property
    def is_flat(self) -> bool:
        return len(self.inputs.shape) == 2

    @property
    def batch_like(self) -> Tensor:
        """A tensor whose first axes are [batch, steps]."""
        return self.mask if self.is_flat else self.inputs

    @property
    def output_shape(self) -> Shape:
        return (
            *(self.inputs.shape[:-1] if self.all_outputs else self.batch_like.shape[:1]),
            self.output_size,
        )

    def unless_empty(self, last_state: list[Tensor]) -> list[Tensor]:
        """A row with no steps keeps its first state."""
        if self.mask is None or not last_state:
            return last_state
        any_steps = ops.any(self.mask, axis=1)
        return [
            where_rows(any_steps, last, first) for last, first in zip(last_state, self.state, strict=True)
        ]


def where_rows(condition: Tensor, chosen: Tensor, other: Tensor) -> Tensor:
    """`where`, with one condition [rows] for each row of any rank."""
    return ops.where(ops.reshape(condition, (-1,) + (1,) * (len(other.shape) - 1)), chosen, other)
