"""Runs a cell over sequences, or a recursive layer over trees, by the fastest route that the context allows."""

import contextlib
from typing import Any

import keras

from recurra.layers.engine import callers, cudnn, portable
from recurra.layers.engine.devices import is_on_gpu
from recurra.layers.engine.job import Job, Result, TreeJob
from recurra.layers.engine.primitives import has_dynamic_shapes
from recurra.layers.engine.trees import loop as tree_loop
from recurra.layers.typing import Tensor

NO_CUDNN = (
    "`use_cudnn=True` needs a GPU, no XLA, a bias, the default activations and gates, and neither "
    "`recurrent_dropout` nor `unroll`. With `use_cudnn='auto'`, the layer runs either way."
)


def scan(job: Job, *, training: bool, unroll: bool = False, siblings: int = 1) -> Result:
    """`siblings` is how many scans run side by side in a graph, and so share the cores."""
    is_for_gpu = (job.use_cudnn is True or is_on_gpu()) and not callers.is_called_by(callers.EXPORTERS)
    if is_for_gpu:
        return _scan_on_gpu(job, unroll)
    if unroll or keras.backend.backend() != "tensorflow" or not has_dynamic_shapes():
        return portable.scan(job, unroll)
    return _scan_on_cpu(job, training, siblings)


def may_use_cudnn(cell: Any, use_cudnn: bool | str, unroll: bool) -> bool:
    return bool(use_cudnn and cell.cudnn_kernel and not unroll)


def _scan_on_gpu(job: Job, unroll: bool) -> Result:
    if may_use_cudnn(job.cell, job.use_cudnn, unroll):
        with contextlib.suppress(NotImplementedError):
            return cudnn.scan(job)
    if job.use_cudnn is True:
        raise ValueError(NO_CUDNN)
    return portable.scan(job, unroll)


def _scan_on_cpu(job: Job, training: bool, siblings: int) -> Result:
    from recurra.layers.engine import context, core_ops

    threads = context.threads(siblings)
    if context.allows_native(training) and not context.is_forward_mode(job.inputs):
        from recurra.layers.engine.native.sequences import scan as native

        result = native.scan(job, threads, with_derivative=context.is_recording())
        if result is not None:
            context.forbid_saving()
            return result
    # A Jacobian vectorises the gradient, which needs the same shapes at every step. So do ONNX's loops.
    if context.is_recording() or callers.is_called_by(callers.VECTORISERS + callers.ONNX_EXPORTERS):
        return portable.scan(job)
    return core_ops.scan(job, threads)


def scan_trees(job: TreeJob, *, training: bool) -> Tensor:
    if keras.backend.backend() != "tensorflow" or not has_dynamic_shapes():
        return tree_loop.scan(job, own_gradient=not has_dynamic_shapes())

    from recurra.layers.engine import context

    if context.is_forward_mode(job.inputs):
        return tree_loop.scan(job, own_gradient=False)
    if not is_on_gpu() and context.allows_native(training):
        from recurra.layers.engine.native.trees import scan as native

        outputs = native.scan(job, context.threads(siblings=1), with_derivative=context.is_recording())
        if outputs is not None:
            context.forbid_saving()
            return outputs
    # An export holds no custom gradient.
    return tree_loop.scan(job, own_gradient=training and context.is_recording())
