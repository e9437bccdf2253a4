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
from recurra.layers.engine.native.gradients import Tensors, local, shaped, with_gradient
from recurra.layers.engine.native.machine.threads import hire
from recurra.layers.engine.native.op import absent, integers
from recurra.layers.engine.native.sequences import Settings, backward_op, forward_op
from recurra.layers.engine.primitives import pull_back
from recurra.layers.typing import State, Tensor, Weights


class _Ops:
    def __init__(self, job: Job, with_derivative: bool) -> None:
        def step(weights: Weights, inputs: Tensor, state: State) -> tuple[Tensor, State]:
            return job.step(weights, job.project(weights, inputs), state)

        dtype = job.inputs.dtype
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
    key = (with_derivative, job.inputs.shape[-1], len(job.state_shapes))
    ops = compiled(job.cell, job.inputs.dtype, key, lambda: _Ops(job, with_derivative))
    if ops is None:
        return None
    hire(threads)
    has_mask = job.mask is not None
    if has_mask:
        job = dataclasses.replace(job, mask=local(job.mask))
    chosen = Settings(
        threads=threads,
        reverse=job.reverse,
        has_mask=has_mask,
        is_flat=job.is_flat,
        all_outputs=job.all_outputs,
        repeats=job.all_outputs and not job.zero_masked,
        has_initial_state=job.initial_state is not None,
        return_state=job.return_state,
    )
    settings = integers(chosen)
    mask = job.mask if has_mask else absent(tf.bool)
    no_state = [absent(job.inputs.dtype)] * len(job.state_shapes)

    def forward(weights: Weights, inputs: Tensor, initial: Tensors) -> tuple[Tensor, Tensors]:
        saved, outputs, *last = ops.forward(
            [settings, inputs, mask, *(initial or no_state), *ops.step.arguments(weights)]
        )
        if not job.return_state:
            return saved, shaped([outputs], [job.output_shape])
        rows = job.batch_like.shape[0]
        return saved, shaped(
            [outputs, *last], [job.output_shape, *((rows, *shape) for shape in job.state_shapes)]
        )

    def backward(
        saved: Tensor, d_results: Tensors, weights: Weights, inputs: Tensor, initial: Tensors
    ) -> Any:
        d_outputs, *d_last = d_results
        tensors = [
            settings,
            inputs,
            mask,
            saved,
            d_outputs,
            *(d_last or no_state),
            *ops.step.arguments(weights),
        ]
        d_inputs, *rest = ops.backward(tensors)
        d_arguments = shaped(rest[len(no_state) :], ops.step.argument_shapes)
        return pull_back(ops.step.arguments, (weights,), d_arguments), d_inputs, rest[: len(initial)]

    def plain(weights: Weights, inputs: Tensor, initial: Tensors) -> Tensors:
        same = dataclasses.replace(job, weights=weights, inputs=inputs, initial_state=initial or None)
        outputs, last = portable.scan(same)
        return [outputs, *last]

    arguments = (dict(job.weights), job.inputs, list(job.initial_state or []))
    outputs, *last = with_gradient(arguments, forward, backward if with_derivative else None, plain)
    return outputs, last
