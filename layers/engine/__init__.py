"""Runs a cell over sequences, or a recursive layer over trees, by the fastest route that the context allows."""

import keras

from recurra.layers.engine import portable, tree_loop
from recurra.layers.engine.job import Job, Result, TreeJob
from recurra.layers.engine.primitives import has_dynamic_shapes, is_tensorflow_on_cpu
from recurra.layers.typing import Tensor


def scan(job: Job, *, training: bool, unroll: bool = False, siblings: int = 1) -> Result:
    """`siblings` is how many scans run side by side in a graph, and so share the cores."""
    if unroll or not is_tensorflow_on_cpu():
        return portable.scan(job, unroll)

    from recurra.layers.engine import context, core_ops

    threads = context.threads(siblings)
    if context.allows_native(training) and not context.is_forward_mode(job.inputs):
        from recurra.layers.engine.native.sequences import scan as native

        result = native.scan(job, threads, with_derivative=context.is_recording())
        if result is not None:
            context.forbid_saving()
            return result
    # A Jacobian vectorises the gradient, which needs the same shapes at every step.
    if context.is_recording() or context.is_vectorised():
        return portable.scan(job)
    return core_ops.scan(job, threads)


def scan_trees(job: TreeJob, *, training: bool) -> Tensor:
    if keras.backend.backend() != "tensorflow" or not has_dynamic_shapes():
        return tree_loop.scan(job, own_gradient=not has_dynamic_shapes())

    from recurra.layers.engine import context

    if context.is_forward_mode(job.inputs):
        return tree_loop.scan(job, own_gradient=False)
    if is_tensorflow_on_cpu() and context.allows_native(training):
        from recurra.layers.engine.native.trees import scan as native

        outputs = native.scan(job, context.threads(siblings=1), with_derivative=context.is_recording())
        if outputs is not None:
            context.forbid_saving()
            return outputs
    # An export holds no custom gradient.
    return tree_loop.scan(job, own_gradient=training and context.is_recording())
