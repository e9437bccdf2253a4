"""The standard LSTM and GRU on the backend's fused kernel, under any mask.

The kernels take no mask, or only padding at the end. So each row's unmasked steps are moved to its front, in
reading order, and the kernel runs on through the padding, whose outputs nothing reads.
"""

import keras
from keras import ops
from keras.src import backend

from recurra.layers.engine.job import Job, Result, needs_padding
from recurra.layers.engine.primitives import take_rows
from recurra.layers.typing import Tensor

SATURATING = 1e4  # a sigmoid of this is exactly 1, and float16 can hold it
ALIGNMENT = 8  # tensor cores need widths that are a multiple of this


@needs_padding
def scan(job: Job) -> Result:
    """Raises `NotImplementedError`, as Keras's backends do, where there is no kernel for the job."""
    if 0 in tuple(job.inputs.shape[:2]):
        raise NotImplementedError
    # JAX's kernel takes nothing but float32.
    if keras.backend.backend() == "jax" and job.cell.compute_dtype != "float32":
        raise NotImplementedError
    route = _dense if job.mask is None else _masked
    if keras.backend.backend() != "tensorflow":
        return route(job)

    from recurra.layers.engine import context

    if not context.allows_cudnn(job.inputs):
        raise NotImplementedError
    result = route(job)
    context.forbid_saving()
    return result


def _dense(job: Job) -> Result:
    inputs = ops.flip(job.inputs, axis=1) if job.reverse else job.inputs
    outputs, state = _run(job, inputs, job.weights["kernel"], job.all_outputs)
    if not job.all_outputs:
        return state[0], state
    return ops.flip(outputs, axis=1) if job.reverse else outputs, state


def _masked(job: Job) -> Result:
    steps = ops.shape(job.mask)[1]
    live = ops.cast(job.mask, "int32")
    seen = ops.cumsum(live, axis=1)
    lengths = seen[:, -1:]
    if job.reverse:
        seen = lengths - seen + live
    is_read = ops.arange(steps) < lengths
    order = ops.argsort(ops.where(job.mask, seen, steps + 1), axis=1)
    inputs = _where_steps(is_read, _take_steps(job.inputs, order))  # padding may hold NaN

    kernel = job.weights["kernel"]
    if job.return_state and job.cell.cudnn_kernel == "lstm":
        inputs, kernel = _holding_memory(inputs, kernel, is_read)
    outputs, (_, *memory) = _run(job, inputs, kernel, all_outputs=True)

    def after(counts: Tensor, is_shown: Tensor) -> Tensor:
        """The outputs after `counts` [batch, any] unmasked steps."""
        return _where_steps(is_shown, _take_steps(outputs, ops.maximum(counts - 1, 0)))

    state = []
    if job.return_state or not job.all_outputs:
        last = after(lengths, lengths > 0)[:, 0]
        state = job.unless_empty([last, *memory]) if job.return_state else []
    if not job.all_outputs:
        return last, state
    return after(seen, job.mask if job.zero_masked else seen > 0), state


def _holding_memory(inputs: Tensor, kernel: Tensor, is_read: Tensor) -> tuple[Tensor, Tensor]:
    """Adds an input that shuts an LSTM's input gate and opens its forget gate in the padding, so that c stays."""
    is_padding = ops.cast(ops.logical_not(is_read), inputs.dtype)
    gates = ops.repeat(ops.array([-SATURATING, SATURATING, 0, 0], kernel.dtype), kernel.shape[1] // 4)
    spare = -(kernel.shape[0] + 1) % ALIGNMENT
    columns = ops.pad(is_padding[..., None], [(0, 0), (0, 0), (0, spare)])
    rows = ops.pad(gates[None], [(0, spare), (0, 0)])
    return ops.concatenate([inputs, columns], axis=2), ops.concatenate([kernel, rows], axis=0)


def _run(job: Job, inputs: Tensor, kernel: Tensor, all_outputs: bool) -> Result:
    weights = job.weights
    cell = job.cell
    bias = weights["bias"]
    if cell.cudnn_kernel == "gru":
        bias = ops.stack([bias, weights["recurrent_bias"]])
    _, outputs, state = getattr(backend.rnn, cell.cudnn_kernel)(
        inputs,
        *job.state,
        mask=None,
        kernel=kernel,
        recurrent_kernel=weights["recurrent_kernel"],
        bias=bias,
        activation=cell.activation,
        recurrent_activation=cell.recurrent_activation,
        return_sequences=all_outputs,
    )
    return outputs, state


def _take_steps(sequences: Tensor, steps: Tensor) -> Tensor:
    """From [batch, steps, width], each row's own `steps` [batch, any]."""
    batch, length, width = ops.shape(sequences)
    places = steps + length * ops.arange(batch)[:, None]
    return take_rows(ops.reshape(sequences, (-1, width)), places)


def _where_steps(is_kept: Tensor, sequences: Tensor) -> Tensor:
    return ops.where(is_kept[..., None], sequences, 0)
