"""Keeps each layer's compiled ops, so that a step is traced once."""

import logging
import operator
import weakref
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import tensorflow as tf

from recurra.layers.engine.native.compiler.expressions import Unsupported
from recurra.layers.engine.native.machine import jit

Ops = TypeVar("Ops")
DTYPES = (tf.float32, tf.bfloat16)

_logger = logging.getLogger("recurra")
_kept: weakref.WeakKeyDictionary[Any, tuple[list[Any], dict[Hashable, Any]]] = weakref.WeakKeyDictionary()


def compiled(owner: Any, dtype: tf.DType, key: Hashable, build: Callable[[], Ops]) -> Ops | None:
    """What `build` gives, or None if the step of `owner` cannot be compiled.

    A trace holds the values of its owner's attributes, so setting one of those starts afresh.
    """
    attributes = list(vars(owner).values())
    with jit.compiling:
        known, ops = _kept.get(owner, ([], {}))
        if len(known) != len(attributes) or not all(map(operator.is_, known, attributes)):
            ops = {}
            _kept[owner] = (attributes, ops)
        if (dtype, key) not in ops:
            try:
                if dtype not in DTYPES:
                    raise Unsupported(f"computes in {dtype.name}")
                ops[dtype, key] = build()
            except Unsupported as reason:
                _logger.warning("%s takes a slower route, because its step %s.", type(owner).__name__, reason)
                ops[dtype, key] = None
        return ops[dtype, key]
