"""Runs a recurrent layer in both directions."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import keras
from keras import ops

from recurra.layers.base import Layer
from recurra.layers.engine.primitives import as_tensor
from recurra.layers.masks import passed_on
from recurra.layers.recurrent import Recurrent
from recurra.layers.typing import Shape, State, Tensor

MERGES: dict[str | None, Callable[[Tensor, Tensor], Any]] = {
    "concat": lambda a, b: ops.concatenate([a, b], axis=-1),
    "sum": operator.add,
    "mul": operator.mul,
    "ave": lambda a, b: (a + b) / 2,
    None: lambda a, b: (a, b),
}


@keras.saving.register_keras_serializable("recurra")
class Bidirectional(Layer):
    """`keras.layers.Bidirectional` for this package's layers. The two directions run at the same time.

    Outputs are zero at masked steps, and the mask is passed on. States come forward first.

    >>> tuple(Bidirectional(JANET(4, return_sequences=True))(np.ones((2, 5, 3))).shape)
    (2, 5, 8)

    Args:
        layer: The layer to copy for each direction.
        merge_mode: "concat", "sum", "mul", "ave", or None for both outputs.
        weights: What to start from, as `get_weights` gives them.
        backward_layer: Another layer for the second direction.
    """

    def __init__(
        self,
        layer: Recurrent,
        merge_mode: str | None = "concat",
        weights: Sequence[Any] | None = None,
        backward_layer: Recurrent | None = None,
        **kwargs: Any,
    ) -> None:
        for given in (layer, backward_layer or layer):
            if not isinstance(given, Recurrent):
                raise ValueError(
                    f"Expected a `recurra.layers` recurrent layer. Received: {given}. "
                    "Wrap Keras's own layers in `keras.layers.Bidirectional`."
                )
        if merge_mode not in MERGES:
            raise ValueError(f"Expected `merge_mode` to be one of {list(MERGES)}. Received: {merge_mode!r}")
        if weights is not None and not isinstance(weights, Sequence):
            raise ValueError(f"Expected `weights`, the third argument, to be a list. Received: {weights}")
        kwargs.setdefault("dtype", layer.dtype_policy)
        super().__init__(**kwargs)
        self.merge_mode = merge_mode
        self._first_weights = list(weights or ())
        name = layer.name.removeprefix("forward_")
        self.forward_layer = layer.copy(name=f"forward_{name}")
        self.backward_layer = backward_layer or layer.copy(
            name=f"backward_{name}", go_backwards=not layer.go_backwards
        )
        if self.backward_layer.go_backwards == layer.go_backwards:
            raise ValueError("Expected `layer` and `backward_layer` to differ in `go_backwards`.")
        for flag in ("stateful", "return_sequences", "return_state"):
            if getattr(layer, flag) != getattr(self.backward_layer, flag):
                raise ValueError(f"Expected `layer` and `backward_layer` to agree on `{flag}`.")
            setattr(self, flag, getattr(layer, flag))
        widths = (layer.cell.output_size, self.backward_layer.cell.output_size)
        if merge_mode not in ("concat", None) and widths[0] != widths[1]:
            raise ValueError(
                f"Expected layers of one width for `merge_mode={merge_mode!r}`. Received: {widths}"
            )
        self.forward_layer.zero_output_for_mask = self.backward_layer.zero_output_for_mask = True
        self.supports_masking = True

    def build(self, sequences_shape: Shape, initial_state_shape: Any = None) -> None:
        for layer in (self.forward_layer, self.backward_layer):
            if not layer.built:
                layer.build(sequences_shape)
        if self._first_weights:
            self.set_weights(self._first_weights)
            self._first_weights.clear()

    @property
    def states(self) -> tuple[keras.Variable, ...] | None:
        """Those that a stateful layer carries, forward first."""
        return (*(self.forward_layer.states or ()), *(self.backward_layer.states or ())) or None

    def reset_state(self) -> None:
        self.forward_layer.reset_state()
        self.backward_layer.reset_state()

    reset_states = reset_state

    def call(
        self,
        sequences: Tensor,
        initial_state: State | None = None,
        mask: Tensor | None = None,
        training: bool = False,
        sequences_mask: Tensor | None = None,
    ) -> Any:
        mask = sequences_mask if mask is None else mask
        return self._both_ways(
            lambda layer, state: layer(
                sequences, initial_state=state, mask=mask, training=training, paired=True
            ),
            initial_state,
        )

    def call_flat(
        self, steps: Tensor, lengths: Tensor, initial_state: State | None = None, training: bool = False
    ) -> Any:
        """As `Recurrent.call_flat`."""
        if not self.built:
            self.build((len(lengths) if self.stateful else None, None, steps.shape[-1]))
        return self._both_ways(
            lambda layer, state: layer.call_flat(steps, lengths, state, training, paired=True), initial_state
        )

    def _both_ways(self, run: Callable[[Recurrent, State | None], Any], initial_state: State | None) -> Any:
        count = len(self.forward_layer.state_size)
        forward = run(self.forward_layer, None if initial_state is None else initial_state[:count])
        backward = run(self.backward_layer, None if initial_state is None else initial_state[count:])
        forward, backward = keras.tree.map_structure(
            lambda x: as_tensor(x, self.compute_dtype), (forward, backward)
        )
        return self._join(forward, backward, MERGES[self.merge_mode])

    def compute_output_shape(self, sequences_shape: Shape, initial_state_shape: Any = None) -> Any:
        def merge(a: Any, b: Any) -> Any:
            if self.merge_mode == "concat":
                return (*a[:-1], a[-1] + b[-1])
            return a if self.merge_mode else (a, b)

        shapes = (
            layer.compute_output_shape(sequences_shape) for layer in (self.forward_layer, self.backward_layer)
        )
        return self._join(next(shapes), next(shapes), merge)

    def _join(self, forward: Any, backward: Any, merge: Callable[[Any, Any], Any]) -> Any:
        if not self.return_state:
            return merge(forward, backward)
        merged = merge(forward[0], backward[0])
        return (*([merged] if self.merge_mode else merged), *forward[1:], *backward[1:])

    def compute_mask(self, sequences: Tensor, mask: Any) -> Any:
        mask = passed_on(mask) if self.return_sequences else None
        masks = [mask] * (1 if self.merge_mode else 2)
        if self.return_state:
            masks += [None] * len(self.forward_layer.state_size + self.backward_layer.state_size)
        return masks if len(masks) > 1 else mask

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "layer": keras.saving.serialize_keras_object(self.forward_layer),
            "backward_layer": keras.saving.serialize_keras_object(self.backward_layer),
            "merge_mode": self.merge_mode,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Bidirectional:
        layers = {
            name: keras.saving.deserialize_keras_object(config[name]) for name in ("layer", "backward_layer")
        }
        return cls(**(config | layers))
