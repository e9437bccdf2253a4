"""The plain masked scan. Its shapes never depend on values, so it runs on every backend and under XLA."""

from typing import Any

from keras import ops

from recurra.layers.engine import primitives
from recurra.layers.engine.job import Job, Result, needs_padding, where_rows
from recurra.layers.typing import Tensor


@needs_padding
def scan(job: Job, unroll: bool = False) -> Result:
    batch, steps = ops.shape(job.inputs)[:2]
    inputs = job.inputs if job.mask is None else ops.where(job.mask[..., None], job.inputs, 0)  # may hold NaN
    rows = ops.reshape(ops.transpose(inputs, (1, 0, 2)), (-1, inputs.shape[-1]))
    projected = job.project(job.weights, rows)
    sequences = [ops.reshape(projected, (steps, batch, *projected.shape[1:]))]
    if job.mask is not None:
        sequences.append(primitives.transposed_mask(job.mask))
    zeros = ops.zeros((batch, job.output_size), inputs.dtype)

    def advance(carry: Any, now: list[Tensor]) -> tuple[Any, list[Tensor]]:
        last_output, last_state = carry
        output, state = job.step(job.weights, now[0], last_state)
        emitted = output
        if job.mask is not None:
            state = [where_rows(now[1], new, old) for new, old in zip(state, last_state, strict=True)]
            output = where_rows(now[1], output, last_output)
            emitted = where_rows(now[1], output, zeros) if job.zero_masked else output
        return (output, list(state)), [emitted] if job.all_outputs else []

    like = [zeros] if job.all_outputs else []
    (last, state), outputs = primitives.scan(
        advance, (zeros, list(job.state)), sequences, job.reverse, like, unroll
    )
    outputs = ops.transpose(outputs[0], (1, 0, 2)) if job.all_outputs else last
    return outputs, state if job.return_state else []
