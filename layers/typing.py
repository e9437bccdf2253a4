"""Names for the values that Keras leaves untyped."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

Tensor = Any  # a tensor of whichever backend Keras runs on
Shape = tuple[int | None, ...]
Weights = Mapping[str, Tensor]
State = Sequence[Tensor]
Step = Callable[[Weights, Tensor, State], tuple[Tensor, State]]
