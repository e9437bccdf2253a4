"""The plain masked scan. Its shapes never depend on values, so it runs on every backend and under XLA."""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops
from recurra.layers.engine.job import Job, Result, where_rows
from recurra.layers.typing import Tensor

Body = Callable[[Any, list[Tensor]], tuple[Any, Tensor | None]]


def scan(job: Job, unroll: bool = False) -> Result:
    batch, steps = ops.shape(job.inputs)[:2]
    inputs = job.inputs if job.mask is None else ops.where(job.mask[..., None], job.inputs, 0)  # may hold NaN
    rows = ops.reshape(ops.transpose(inputs, (1, 0, 2)), (-1, inputs.shape[-1]))
    projected = job.project(job.weights, rows)
    sequences = [ops.reshape(projected, (steps, batch, *projected.shape[1:]))]
    if job.mask is not None:
        sequences.append(ops.transpose(ops.cast(job.mask, "float32")) > 0)  # oneDNN complains of bools
    zeros = ops.zeros((batch, job.output_size), inputs.dtype)

    def advance(carry: Any, now: list[Tensor]) -> tuple[Any, Tensor | None]:
        last_output, last_state = carry
        output, state = job.step(job.weights, now[0], last_state)
        emitted = output
        if job.mask is not None:
            state = [where_rows(now[1], new, old) for new, old in zip(state, last_state, strict=True)]
            output = where_rows(now[1], output, last_output)
            emitted = where_rows(now[1], output, zeros) if job.zero_masked else output
        return (output, list(state)), emitted if job.all_outputs else None

    loop = _unrolled if unroll else _LOOPS.get(keras.backend.backend(), _unrolled)
    (last, state), outputs = loop(advance, (zeros, list(job.state)), sequences, job)
    return ops.transpose(outputs, (1, 0, 2)) if job.all_outputs else last, state if job.return_state else []


def _unrolled(body: Body, carry: Any, sequences: list[Tensor], job: Job) -> tuple[Any, Tensor | None]:
    order = -1 if job.reverse else 1
    outputs = []
    for now in list(zip(*(ops.unstack(s, job.inputs.shape[1]) for s in sequences), strict=True))[::order]:
        carry, output = body(carry, list(now))
        outputs.append(output)
    return carry, ops.stack(outputs[::order]) if job.all_outputs else None


def _jax(body: Body, carry: Any, sequences: list[Tensor], job: Job) -> tuple[Any, Tensor | None]:
    import jax

    return jax.lax.scan(body, carry, sequences, reverse=job.reverse)


def _tensorflow(body: Body, carry: Any, sequences: list[Tensor], job: Job) -> tuple[Any, Tensor | None]:
    import tensorflow as tf

    steps = tf.shape(sequences[0])[0]
    # Reading from lists keeps each step's gradient as small as the step.
    lists = [tf.TensorArray(s.dtype, steps, element_shape=s.shape[1:]).unstack(s) for s in sequences]
    shape = (job.inputs.shape[0], job.output_size)
    outputs = [tf.TensorArray(job.inputs.dtype, steps, element_shape=shape)] if job.all_outputs else []

    def advance(i: Tensor, carry: Any, outputs: list[Any]) -> tuple[Tensor, Any, list[Any]]:
        t = steps - 1 - i if job.reverse else i
        after, output = body(carry, [s.read(t) for s in lists])
        after = tf.nest.map_structure(lambda new, old: _shaped(new, old.shape), after, carry)
        return i + 1, after, [array.write(t, output) for array in outputs]

    def _shaped(tensor: Tensor, shape: Any) -> Tensor:
        tensor.set_shape(shape)
        return tensor

    _, carry, outputs = tf.while_loop(
        lambda i, *_: i < steps, advance, (0, carry, outputs), maximum_iterations=steps
    )
    return carry, outputs[0].stack() if outputs else None


_LOOPS = {"jax": _jax, "tensorflow": _tensorflow}
