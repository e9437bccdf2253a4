"""Delay lines that live in a cell's state, as [batch, slots * width]."""

from keras import ops

from recurra.layers.typing import Tensor


def push(line: Tensor, newest: Tensor) -> Tensor:
    """Puts `newest` in the first slot, and lets the last slot go."""
    kept = line.shape[-1] - newest.shape[-1]
    return ops.concatenate([newest, line[:, :kept]], axis=-1) if kept else newest


def add_delayed(terms: Tensor, pending: Tensor) -> tuple[Tensor, Tensor]:
    """Returns this step's sum and the next `pending`. Slot k of `terms` falls due k steps from now.

    Keeping sums, not inputs, leaves the matmul in the projection, where all steps share it.
    """
    width = terms.shape[-1] - pending.shape[-1]
    sums = terms + ops.pad(pending, [(0, 0), (0, width)])
    return sums[:, :width], sums[:, width:]


def check_count(name: str, value: int, least: int = 1) -> None:
    if not isinstance(value, int) or value < least:
        raise ValueError(f"Expected `{name}` to be an integer of at least {least}. Received: {name}={value}")
