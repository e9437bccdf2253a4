"""Where the ops that are made now will run."""

import keras


def is_on_gpu() -> bool:
    """Whether there is a GPU, and no device scope keeps the work from it."""
    backend = keras.backend.backend()
    if backend == "tensorflow":
        return _tensorflow_is_on_gpu()
    if backend == "jax":
        import jax

        chosen = jax.config.jax_default_device or jax.default_backend()
        return getattr(chosen, "platform", chosen) == "gpu"
    return backend == "torch" and keras.ops.zeros(()).is_cuda


def _tensorflow_is_on_gpu() -> bool:
    import tensorflow as tf
    from tensorflow.python.eager import context

    if not tf.config.get_visible_devices("GPU"):
        return False
    inside_graph = "" if tf.executing_eagerly() else tf.no_op().device
    return "CPU" not in (inside_graph or context.context().device_name)
