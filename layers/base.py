"""What every layer here adds to Keras's base class."""

from typing import Any

import keras

from recurra.layers.arguments import FullSignature
from recurra.layers.engine import callers
from recurra.layers.engine.devices import is_on_gpu


class Layer(keras.layers.Layer):
    """Its `dtype_policy` reaches its parts, and `compile` picks XLA for it only where that pays."""

    __signature__ = FullSignature()
    _has_declared_sizes = False

    @classmethod
    def passed_options(cls) -> dict[str, Any]:
        """The options that `__init__` takes in `**kwargs`, beside those of any Keras layer, and their defaults."""
        return {}

    @classmethod
    def positional_order(cls) -> list[str]:
        """The names of what `__init__` takes in `*args`."""
        return []

    @property
    def dtype_policy(self) -> Any:
        return super().dtype_policy

    @dtype_policy.setter
    def dtype_policy(self, policy: Any) -> None:
        keras.layers.Layer.dtype_policy.fset(self, policy)
        for part in self._layers:
            part.dtype_policy = policy

    @property
    def supports_jit(self) -> bool:
        """On a GPU, TensorFlow defaults to XLA, which takes about a second to compile each new length."""
        if keras.backend.backend() != "tensorflow" or not is_on_gpu() or callers.is_asked_for_xla():
            return self._supports_jit
        return self._supports_jit and self._gains_from_xla()

    @supports_jit.setter
    def supports_jit(self, supported: bool) -> None:
        self._supports_jit = supported

    def _gains_from_xla(self) -> bool:
        return self._has_declared_sizes

    def symbolic_call(self, *args: Any, **kwargs: Any) -> Any:
        inputs = [x for x in keras.tree.flatten([args, kwargs]) if isinstance(x, keras.KerasTensor)]
        for layer in self._flatten_layers():
            if isinstance(layer, Layer):
                layer._has_declared_sizes = all(None not in x.shape[1:] for x in inputs)
        return super().symbolic_call(*args, **kwargs)
