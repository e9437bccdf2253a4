"""Runs a tree job through the native ops."""

import dataclasses
from typing import Any

import tensorflow as tf

from recurra.layers.engine.job import TreeJob, TreeStep
from recurra.layers.engine.native.compiled import compiled
from recurra.layers.engine.native.compiler.program import Program
from recurra.layers.engine.native.compiler.step import LoweredStep, StepSpec
from recurra.layers.engine.native.gradients import Tensors, shaped, with_gradient
from recurra.layers.engine.native.machine.threads import hire
from recurra.layers.engine.native.op import absent, integers
from recurra.layers.engine.native.trees.backward import backward_op
from recurra.layers.engine.native.trees.batch import Settings
from recurra.layers.engine.native.trees.forward import forward_op
from recurra.layers.engine.primitives import pull_back
from recurra.layers.engine.trees import loop as tree_loop
from recurra.layers.typing import State, Tensor, Weights


class _Ops:
    def __init__(self, job: TreeJob, with_derivative: bool) -> None:
        dtype = job.inputs.dtype

        def lowered(function: TreeStep, parts: int, width: int) -> LoweredStep:
            def step(weights: Weights, inputs: Tensor, state: State) -> tuple[Tensor, State]:
                own = function(weights, inputs, state)
                return own[0], own

            spec = StepSpec(step, job.inputs.shape[-1], [(width,)] * parts)
            return LoweredStep(spec, job.weights, dtype, with_derivative)

        self.steps = [lowered(job.leaf, 0, 0), lowered(job.inner, job.parts, job.slots * job.units)]
        if job.edge:
            self.steps.append(lowered(job.edge, job.parts, job.units))
        programs = list(map(Program, self.steps))
        self.forward = forward_op(programs, dtype)
        if with_derivative:
            self.backward = backward_op(programs, dtype)

    def arguments(self, weights: Weights) -> Tensors:
        return [tensor for step in self.steps for tensor in step.arguments(weights)]


def scan(job: TreeJob, threads: int, with_derivative: bool) -> Tensor | None:
    """None if the job's steps cannot be compiled."""
    key = (with_derivative, job.inputs.shape[-1])
    ops = compiled(job.layer, job.inputs.dtype, key, lambda: _Ops(job, with_derivative))
    if ops is None:
        return None
    hire(threads)
    has_mask = job.mask is not None
    settings = Settings(threads, len(job.links.shape) == 2, has_mask, job.all_outputs)

    def forward(structure: Tensors, weights: Weights, inputs: Tensor) -> tuple[Tensor, Tensors]:
        saved, outputs = ops.forward([integers(settings), inputs, *structure, *ops.arguments(weights)])
        return saved, shaped([outputs], [(*inputs.shape[: 2 if job.all_outputs else 1], job.units)])

    def backward(
        structure: Tensors, saved: Tensor, d_results: Tensors, weights: Weights, inputs: Tensor
    ) -> Any:
        arguments = ops.arguments(weights)
        d_inputs, *d_arguments = ops.backward(
            [integers(settings), inputs, *structure, saved, *d_results, *arguments]
        )
        d_arguments = shaped(d_arguments, [argument.shape for argument in arguments])
        return pull_back(ops.arguments, (weights,), d_arguments), d_inputs

    def plain(structure: Tensors, weights: Weights, inputs: Tensor) -> Tensors:
        links, mask = structure
        same = dataclasses.replace(
            job, weights=weights, inputs=inputs, links=links, mask=mask if has_mask else None
        )
        return [tree_loop.scan(same, own_gradient=False)]

    structure = [tf.cast(job.links, tf.int32), job.mask if has_mask else absent(tf.bool)]
    arguments = (dict(job.weights), job.inputs)
    return with_gradient(structure, arguments, forward, backward if with_derivative else None, plain)[0]
