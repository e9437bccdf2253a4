"""What the engine is asked to do."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from keras import ops

from recurra.layers.typing import Shape, State, Step, Tensor, Weights

Result = tuple[Tensor, list[Tensor]]  # outputs, and the last state if it was asked for


@dataclass(frozen=True)
class Job:
    """One cell to run over one batch. Outputs line up with the inputs, in either direction."""

    cell: Any
    step: Step  # the cell's own, or that with its dropout
    weights: Weights
    inputs: Tensor  # [batch, steps, features]; or flat, the unmasked steps alone: [tokens, features]
    mask: Tensor | None  # bool [batch, steps]
    initial_state: State | None  # None for the cell's state at zero
    reverse: bool = False
    all_outputs: bool = True  # or only each row's last
    zero_masked: bool = False  # or repeat the output before a masked step
    return_state: bool = False
    use_cudnn: bool | str = "auto"

    @property
    def project(self) -> Callable[[Weights, Tensor], Tensor]:
        return self.cell.project

    @property
    def output_size(self) -> int:
        return self.cell.output_size

    @functools.cached_property
    def state(self) -> State:
        if self.initial_state is None:
            return self.cell.get_initial_state(ops.shape(self.batch_like)[0])
        return self.initial_state

    @property
    def state_shapes(self) -> list[Shape]:
        """Without the batch axis."""
        if self.initial_state is None:
            return [shape[1:] for shape in self.cell.state_shapes(None)]
        return [tuple(part.shape[1:]) for part in self.initial_state]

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


def needs_padding(route: Callable[..., Result]) -> Callable[..., Result]:
    """Lets a route for padded batches take flat ones too."""

    # No `functools.wraps`: AutoGraph would follow it, and convert the route in place of this.
    def scan(job: Job, *args: Any, **kwargs: Any) -> Result:
        if not job.is_flat:
            return route(job, *args, **kwargs)

        from recurra.layers import flat  # it needs TensorFlow, as flat batches do

        outputs, state = route(replace(job, inputs=flat.spread(job.inputs, job.mask)), *args, **kwargs)
        return flat.flatten(outputs, job.mask) if job.all_outputs else outputs, state

    return scan


def where_rows(condition: Tensor, chosen: Tensor, other: Tensor) -> Tensor:
    """`where`, with one condition [rows] for each row of any rank."""
    return ops.where(ops.reshape(condition, (-1,) + (1,) * (len(other.shape) - 1)), chosen, other)


TreeStep = Callable[[Weights, Tensor, State], State]  # the first part of a state is the node's output


@dataclass(frozen=True)
class TreeJob:
    """One recursive layer to run over one batch of trees or DAGs.

    Attributes:
        leaf: Gives a leaf's state from its input. It gets no state.
        edge: If given, turns a child's state into what its parent gets. Its input is the parent's, and it must
            keep a state of zeros so.
        inner: Gets each part of the children's states as [nodes, slots * units], summed within a slot.
    """

    layer: Any
    leaf: TreeStep
    edge: TreeStep | None
    inner: TreeStep
    weights: Weights
    inputs: Tensor  # [batch, nodes, features]
    links: Tensor  # parents [batch, nodes], or children [batch, nodes, most]
    mask: Tensor | None  # bool [batch, nodes]
    units: int
    parts: int  # of a node's state
    slots: int
    all_outputs: bool  # or only each tree's highest node's
