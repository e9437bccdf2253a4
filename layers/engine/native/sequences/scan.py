"""Runs a job through the native ops."""

import dataclasses
from typing import Any

import tensorflow as tf

from recurra.layers.engine import portable
from recurra.layers.engine.job import Job, Result
from recurra.layers.engine.native.compiled import compiled
from recurra.layers.engine.native.compiler.expressions import Unsupported
from recurra.layers.engine.native.compiler.program import Program
from recurra.layers.engine.native.compiler.step import LoweredStep, StepSpec
from recurra.layers.engine.native.gradients import Tensors, shaped, with_gradient
from recurra.layers.engine.native.machine.threads import hire
from recurra.layers.engine.native.op import absent, integers
from recurra.layers.engine.native.sequences.backward import backward_op
from recurra.layers.engine.native.sequences.batch import Settings
from recurra.layers.engine.native.sequences.forward import forward_op
from recurra.layers.engine.primitives import pull_back
from recurra.layers.typing import State, Tensor, Weights


class _Ops:
    def __init__(self, job: Job, with_derivative: bool) -> None:
        def step(weights: Weights, inputs: Tensor, state: State) -> tuple[Tensor, State]:
            return job.step(weights, job.project(weights, inputs), state)

        dtype = job.inputs.dtype
        if any(part.dtype != dtype for part in job.initial_state or []):
            raise Unsupported("has a state of another type than its inputs")
        spec = StepSpec(step, job.inputs.shape[-1], job.state_shapes)
        self.step = LoweredStep(spec, job.weights, dtype, with_derivative)
        if self.step.result_shapes != [(job.output_size,), *self.step.state_shapes]:
            raise Unsupported("returns shapes that are not the cell's `output_size` and `state_size`")
        program = Program(self.step)
        self.forward = forward_op(program, dtype)
        if with_derivative:
            self.backward = backward_op(program, dtype)


def scan(job: Job, threads: int, with_derivative: bool) -> Result | None:
    """None if the job's step cannot be compiled."""
    key = (with_derivative, job.inputs.shape[-1], job.step.__name__)
    ops = compiled(job.cell, job.inputs.dtype, key, lambda: _Ops(job, with_derivative))
    if ops is None:
        return None
    hire(threads)
    has_mask = job.mask is not None
    settings = Settings(
        threads=threads,
        reverse=job.reverse,
        has_mask=has_mask,
        is_flat=job.is_flat,
        all_outputs=job.all_outputs,
        repeats=job.all_outputs and not job.zero_masked,
        has_initial_state=job.initial_state is not None,
        return_state=job.return_state,
    )
    state_shapes = ops.step.state_shapes

    def or_absent(state: Tensors) -> Tensors:
        return state or [absent(job.inputs.dtype)] * len(state_shapes)

    def forward(masks: Tensors, weights: Weights, inputs: Tensor, initial: Tensors) -> tuple[Tensor, Tensors]:
        tensors = [integers(settings), inputs, *masks, *or_absent(initial), *ops.step.arguments(weights)]
        saved, *results = ops.forward(tensors)
        shapes = [job.output_shape]
        if job.return_state:
            shapes += [(job.batch_like.shape[0], *shape) for shape in state_shapes]
        return saved, shaped(results[: len(shapes)], shapes)

    def backward(
        masks: Tensors, saved: Tensor, d_results: Tensors, weights: Weights, inputs: Tensor, initial: Tensors
    ) -> Any:
        d_outputs, *d_last = d_results
        tensors = [integers(settings), inputs, *masks, saved, d_outputs, *or_absent(d_last)]
        d_inputs, *rest = ops.backward([*tensors, *ops.step.arguments(weights)])
        d_arguments = shaped(rest[len(state_shapes) :], ops.step.argument_shapes)
        return pull_back(ops.step.arguments, (weights,), d_arguments), d_inputs, rest[: len(initial)]

    def plain(masks: Tensors, weights: Weights, inputs: Tensor, initial: Tensors) -> Tensors:
        mask = masks[0] if has_mask else None
        same = dataclasses.replace(
            job, weights=weights, inputs=inputs, mask=mask, initial_state=initial or None
        )
        return tf.nest.flatten(portable.scan(same))

    masks = [job.mask if has_mask else absent(tf.bool)]
    arguments = (dict(job.weights), job.inputs, list(job.initial_state or []))
    outputs, *last = with_gradient(masks, arguments, forward, backward if with_derivative else None, plain)
    return outputs, last
