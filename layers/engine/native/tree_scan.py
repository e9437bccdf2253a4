"""Runs a tree job through the native ops."""

import dataclasses
from typing import Any

import tensorflow as tf

from recurra.layers.engine import tree_loop
from recurra.layers.engine.job import TreeJob, TreeStep
from recurra.layers.engine.native.compiled import compiled
from recurra.layers.engine.native.compiler.program import Program
from recurra.layers.engine.native.compiler.step import LoweredStep, StepSpec
from recurra.layers.engine.native.gradients import Tensors, local, shaped, with_gradient
from recurra.layers.engine.native.machine.threads import hire
from recurra.layers.engine.native.op import absent, integers
from recurra.layers.engine.native.trees import Settings, backward_op, forward_op
from recurra.layers.engine.primitives import pull_back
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
    settings = integers(Settings(threads, len(job.links.shape) == 2, job.mask is not None, job.all_outputs))
    mask = None if job.mask is None else local(job.mask)
    job = dataclasses.replace(job, links=local(tf.cast(job.links, tf.int32)), mask=mask)
    structure = [job.links, absent(tf.bool) if mask is None else mask]

    def forward(weights: Weights, inputs: Tensor) -> tuple[Tensor, Tensors]:
        saved, outputs = ops.forward([settings, inputs, *structure, *ops.arguments(weights)])
        return saved, shaped([outputs], [(*inputs.shape[: 2 if job.all_outputs else 1], job.units)])

    def backward(saved: Tensor, d_results: Tensors, weights: Weights, inputs: Tensor) -> Any:
        arguments = ops.arguments(weights)
        d_inputs, *d_arguments = ops.backward([settings, inputs, *structure, saved, *d_results, *arguments])
        return pull_back(
            ops.arguments, (weights,), shaped(d_arguments, [a.shape for a in arguments])
        ), d_inputs

    def plain(weights: Weights, inputs: Tensor) -> Tensors:
        return [tree_loop.scan(dataclasses.replace(job, weights=weights, inputs=inputs), own_gradient=False)]

    arguments = (dict(job.weights), job.inputs)
    return with_gradient(arguments, forward, backward if with_derivative else None, plain)[0]
