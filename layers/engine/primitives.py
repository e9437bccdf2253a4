"""The few operations that `keras.ops` lacks, or makes slow inside a loop."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
from keras import ops

from recurra.layers.typing import Tensor


def has_dynamic_shapes() -> bool:
    """Whether a tensor's shape may depend on values here. It may not under JAX or XLA."""
    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        return not tf.__internal__.get_enclosing_xla_context()
    return keras.backend.backend() == "torch"


def as_tensor(values: Any, dtype: str) -> Tensor:
    """`ops.cast`, which in an eager call is slow even when it has nothing to do."""
    tensor = ops.convert_to_tensor(values)
    if keras.backend.backend() == "tensorflow" and tensor.dtype == dtype:
        import tensorflow as tf

        return tf.convert_to_tensor(tensor)  # it may still be a variable
    return ops.cast(tensor, dtype)


def take_rows(table: Tensor, rows: Tensor) -> Tensor:
    """`table[rows]`, without the four extra ops that `ops.take` spends on negative indices."""
    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        return tf.gather(table, rows)
    return ops.take(table, rows, axis=0)


def pull_back(function: Callable[..., Any], arguments: tuple[Any, ...], upstream: Any) -> Any:
    """The gradients of nested `arguments`, given those of `function(*arguments)`. TensorFlow and JAX only."""
    if keras.backend.backend() == "jax":
        import jax

        return jax.vjp(function, *arguments)[1](upstream)

    import tensorflow as tf

    with tf.GradientTape() as tape:
        tape.watch(arguments)
        outputs = function(*arguments)
    gradients = tape.gradient(outputs, arguments, upstream, unconnected_gradients="zero")
    return tf.nest.map_structure(tf.convert_to_tensor, gradients)


def require(holds: Tensor, message: str) -> None:
    """Raises unless all of `holds` is true, now or when the graph runs. XLA and JAX's tracing skip the check."""
    backend = keras.backend.backend()
    if backend == "tensorflow":
        import tensorflow as tf

        if not tf.executing_eagerly():
            if has_dynamic_shapes():
                tf.raw_ops.Assert(condition=tf.reduce_all(holds), data=[message])
            return
    if backend == "jax":
        import jax

        if isinstance(holds, jax.core.Tracer):
            return
    if not ops.all(holds):
        raise ValueError(message)


def first_mask(mask: Any) -> Tensor | None:
    """Keras gives one mask for each input. A caller may give just the one."""
    return mask[0] if isinstance(mask, list | tuple) else mask


def transposed_mask(mask: Tensor) -> Tensor:
    """By way of floats, because oneDNN logs an error when it is asked to transpose booleans."""
    return ops.transpose(ops.where(mask, 1.0, 0.0)) > 0


def scan(
    body: Callable[..., Any],
    carry: Any,
    sequences: Sequence[Tensor],
    reverse: bool = False,
    like: Any = None,
    unroll: bool = False,
) -> Any:
    """`ops.scan`, where each step's outputs are shaped as `like` is, or else as `carry`.

    On TensorFlow, Keras's own fails on several sequences of unknown length, and has no gradient under XLA.
    """
    backend = keras.backend.backend()
    if unroll or backend not in ("jax", "tensorflow"):
        return _unrolled(body, carry, sequences, -1 if reverse else 1)
    if backend == "jax":
        import jax

        return jax.lax.scan(body, carry, sequences, reverse=reverse)

    import tensorflow as tf

    def advance(i: Tensor, carry: Any, outputs: Any) -> tuple[Tensor, Any, Any]:
        t = steps - 1 - i if reverse else i
        after, output = body(carry, [array.read(t) for array in inputs])
        tf.nest.map_structure(lambda new, old: new.set_shape(old.shape), after, carry)
        return i + 1, after, tf.nest.map_structure(lambda array, x: array.write(t, x), outputs, output)

    steps = tf.shape(sequences[0])[0]
    like = carry if like is None else like
    # Reading from lists keeps each step's gradient as small as the step.
    inputs = [tf.TensorArray(x.dtype, steps, element_shape=x.shape[1:]).unstack(x) for x in sequences]
    outputs = tf.nest.map_structure(lambda x: tf.TensorArray(x.dtype, steps, element_shape=x.shape), like)
    start = (0, carry, outputs)
    _, carry, outputs = tf.while_loop(lambda i, *_: i < steps, advance, start, maximum_iterations=steps)
    return carry, tf.nest.map_structure(lambda array: array.stack(), outputs)


def _unrolled(body: Callable[..., Any], carry: Any, sequences: Sequence[Tensor], order: int) -> Any:
    outputs = []
    for now in list(zip(*map(ops.unstack, sequences), strict=True))[::order]:
        carry, output = body(carry, now)
        outputs.append(output)
    return carry, keras.tree.map_structure(lambda *steps: ops.stack(steps), *outputs[::order])
