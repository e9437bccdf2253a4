"""Checks that what comes beside a batch has that batch's rows and steps.

The engines index a flattened batch, so a mask of another shape would read other rows' data.
"""

from typing import Any

from keras import ops

from recurra.layers.engine.primitives import as_tensor, first_mask, require
from recurra.layers.typing import Shape, Tensor


def fitted_mask(mask: Any, inputs: Tensor) -> Tensor | None:
    """`mask` as booleans [batch, steps], for `inputs` [batch, steps, ...]. One row serves the whole batch."""
    if mask is None or (mask := _single(mask)) is None:
        return None
    mask = _without_last_axis(as_tensor(mask, "bool"))
    expected = tuple(inputs.shape[:2])
    if not (shapes_agree(mask.shape, expected) or shapes_agree(mask.shape, (1, expected[1]))):
        raise ValueError(
            f"Expected a mask of shape {expected}, the inputs' batch and steps. Received: {tuple(mask.shape)}"
        )
    if tuple(mask.shape) == expected and None not in expected:
        return mask
    batch, steps = ops.shape(inputs)[:2]
    rows, length = ops.shape(mask)
    fits = ops.logical_and(
        ops.equal(length, steps), ops.logical_or(ops.equal(rows, batch), ops.equal(rows, 1))
    )
    require(fits, "Expected a mask with the inputs' batch and steps.")
    # XLA skips that check, but refuses these two ops on other shapes.
    return ops.broadcast_to(ops.reshape(mask, (rows, steps)), (batch, steps))


def passed_on(mask: Any) -> Tensor | None:
    """The mask to attach to a layer's sequences, from the one that it was given."""
    if mask is None or (mask := _single(mask)) is None:
        return None
    return _without_last_axis(mask if hasattr(mask, "shape") else as_tensor(mask, "bool"))


def require_size(values: Tensor, axis: int, size: Tensor | int, message: str) -> None:
    """Checks a size that may be unknown until the graph runs."""
    found = ops.shape(values)[axis]
    if not (isinstance(found, int) and isinstance(size, int)):
        require(ops.equal(found, size), message)
    elif found != size:
        raise ValueError(message)


def shapes_agree(a: Shape, b: Shape) -> bool:
    return len(a) == len(b) and all(m is None or n is None or m == n for m, n in zip(a, b, strict=True))


def _without_last_axis(mask: Tensor) -> Tensor:
    return mask[:, :, 0] if len(mask.shape) == 3 and mask.shape[2] == 1 else mask


def _single(mask: Any) -> Any:
    """Nested lists of booleans are one mask. A list of tensors is one for each input."""
    is_one_mask = isinstance(mask, list | tuple) and isinstance(mask[0], list | tuple)
    return mask if is_one_mask else first_mask(mask)
