"""What the apps' tasks share in describing an export and checking it."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from recurra.apps.errors import UserError
from recurra.apps.modelling.exporting import exporting
from recurra.apps.serving.export import Endpoint

CHECKED_EXAMPLES = 16


def expect_same(name: str, exported: Any, trained: Any, tolerance: float = 1e-3) -> None:
    if not np.allclose(exported, trained, rtol=tolerance, atol=tolerance):
        raise UserError(f"The export's {name} differ from the trained model's, so it was not published.")


def text_endpoint(function: Callable[[Any], Mapping[str, Any]], separator: str = " ") -> Endpoint:
    """A signature from `text` [batch], whose words have `separator` between them."""
    spec = {"text": tf.TensorSpec([None], tf.string)}
    example = "This is one short example of a request.".replace(" ", separator)
    return Endpoint(exporting()(function), spec, {"text": np.array([example], object)})
