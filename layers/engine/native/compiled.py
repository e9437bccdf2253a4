"""Keeps each layer's compiled ops, so that a step is traced once."""

import logging
import operator
from collections.abc import Callable, Hashable
from typing import Any

import tensorflow as tf

from recurra.layers.engine.native.compiler.expressions import Unsupported
from recurra.layers.engine.native.machine import jit

DTYPES = (tf.float32, tf.bfloat16)
MOST_CHANGES = 16  # past this, something changes an attribute at every call, and compiling would never pay

_logger = logging.getLogger("recurra")


class _Kept:
    """A trace holds the values of its owner's attributes, so setting one of those starts afresh."""

    def __init__(self) -> None:
        self.attributes: list[Any] = []
        self.changes = 0
        self.ops: dict[Hashable, Any] = {}

    def follow(self, owner: Any) -> None:
        attributes = list(vars(owner).values())
        is_same = len(attributes) == len(self.attributes) and all(
            map(operator.is_, attributes, self.attributes, strict=False)
        )
        if not is_same and self.changes <= MOST_CHANGES:
            self.attributes = attributes
            self.changes += 1
            self.ops = {}


def compiled[Ops](owner: Any, dtype: tf.DType, key: Hashable, build: Callable[[], Ops]) -> Ops | None:
    """What `build` gives, or None if the step of `owner` cannot be compiled."""
    with jit.compiling:
        kept = vars(owner).setdefault(
            "_compiled_ops", _Kept()
        )  # past Keras's tracking, and freed with the owner
        kept.follow(owner)
        if (dtype, key) not in kept.ops:
            try:
                if dtype not in DTYPES:
                    raise Unsupported(f"computes in {dtype.name}")
                if kept.changes > MOST_CHANGES:
                    raise Unsupported("may read attributes that keep changing")
                kept.ops[dtype, key] = build()
            except Unsupported as reason:
                _logger.warning("%s takes a slower route, because its step %s.", type(owner).__name__, reason)
                kept.ops[dtype, key] = None
        return kept.ops[dtype, key]
