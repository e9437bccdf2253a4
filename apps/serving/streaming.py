"""Exports a user's own one-directional model as a `step` signature."""

from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from recurra.apps.serving.endpoints import endpoint_like
from recurra.apps.serving.export import publish
from recurra.apps.serving.load import Export
from recurra.apps.serving.rules import ExportError
from recurra.layers import step_function

TOLERANCE = 2e-2  # wide enough for 16-bit layers


def export_step(model: keras.Model, out: Path | str) -> Path:
    """Publishes the next version under `out`, with a signature `step`: (input, state) -> (output, state)."""
    step = step_function(model)

    def serve(input: tf.Tensor, state: tf.Tensor) -> dict[str, tf.Tensor]:
        output, state = step(input, state)
        return {"output": tf.cast(output, tf.float32) if output.dtype.is_floating else output, "state": state}

    example = {"input": step.example, "state": np.zeros((len(step.example), step.state_size), "float32")}

    def check(export: Export) -> None:
        expected = serve(**{name: tf.constant(array) for name, array in example.items()})
        for name, received in export.run("step", **example).items():
            if not np.allclose(received, expected[name], rtol=TOLERANCE, atol=TOLERANCE):
                raise ExportError(f"The exported step's `{name}` differs from the model's.")

    return publish(
        Path(out), {"step": endpoint_like(serve, **example)}, {"state_size": step.state_size}, check
    )
