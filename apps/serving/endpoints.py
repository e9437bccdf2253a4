"""What the apps' tasks share in describing an export and checking it."""

import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from recurra.apps.errors import UserError
from recurra.apps.serving import limits
from recurra.apps.serving.export import Endpoint

CHECKED_EXAMPLES = 16
TEXTS = tf.TensorSpec([None], tf.string)


def expect_same(name: str, exported: Any, trained: Any, tolerance: float = 1e-3) -> None:
    if not np.allclose(exported, trained, rtol=tolerance, atol=tolerance):
        raise UserError(f"The export's {name} differ from the trained model's, so it was not published.")


def checked_texts(texts: Iterable[str]) -> list[str]:
    """The first few, as many as an export takes at once."""
    first = list(itertools.islice(texts, CHECKED_EXAMPLES))
    totals = itertools.accumulate(len(text.encode(errors="replace")) for text in first)
    return [text for text, total in zip(first, totals, strict=True) if total <= limits.EXPORT_BATCH_BYTES]


def text_endpoint(function: Callable[[Any], Mapping[str, Any]], separator: str = " ") -> Endpoint:
    """A signature from `text` [batch], whose words have `separator` between them."""
    example = "This is one short example of a request.".replace(" ", separator)
    return endpoint_like(function, text=np.array([example], object))


def endpoint_like(function: Callable[..., Mapping[str, Any]], **example: np.ndarray) -> Endpoint:
    """A signature that takes any number of rows like those of `example`."""
    specs = {name: tf.TensorSpec((None, *rows.shape[1:]), rows.dtype) for name, rows in example.items()}
    return Endpoint(function, specs, example)
