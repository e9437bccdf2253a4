"""The contract between a cell and whatever runs it."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import keras
from keras import ops
from keras.src.layers.rnn.dropout_rnn_cell import DropoutRNNCell

from recurra.layers.arguments import FullSignature, argument_names, by_name
from recurra.layers.engine.primitives import as_tensor
from recurra.layers.typing import Shape, State, Tensor, Weights

RECURRENT_MASK = "recurrent_dropout_mask"
# For `Cell.lacks`.
GATE_OPTIONS = ("recurrent_activation",)
RECURRENT_KERNEL_OPTIONS = ("recurrent_initializer", "recurrent_regularizer", "recurrent_constraint")


class Cell(keras.layers.Layer, DropoutRNNCell):
    """Base class of every cell: an input projection plus a pure `step`.

    Set `gates`, write `step`, and the cell runs in `Recurrent` (fast) and in `keras.layers.RNN`. The base
    class makes `kernel` [inputs, gates * units], `recurrent_kernel` [units, gates * units] and `bias`. For
    other weights, extend `build`; for other state, override `state_size`.

    >>> class Elman(Cell):
    ...     def step(self, weights, projected, state):
    ...         h = ops.tanh(projected + self.recur(weights, state[0]))
    ...         return h, [h]
    >>> tuple(keras.layers.RNN(Elman(4))(np.ones((2, 5, 3))).shape)
    (2, 4)

    Args:
        units: Width of the output.
        *args, **kwargs: The arguments of `keras.layers.LSTMCell` that are named in `options`, and those of
            any Keras layer.
    """

    __signature__ = FullSignature()
    gates = 1
    # Keyword arguments and their defaults. A subclass lists only those that it adds or changes.
    # Each becomes an attribute, and is saved with the model.
    options: Mapping[str, Any] = {
        "activation": "tanh",
        "recurrent_activation": "sigmoid",
        "use_bias": True,
        "kernel_initializer": "glorot_uniform",
        "recurrent_initializer": "orthogonal",
        "bias_initializer": "zeros",
        "kernel_regularizer": None,
        "recurrent_regularizer": None,
        "bias_regularizer": None,
        "kernel_constraint": None,
        "recurrent_constraint": None,
        "bias_constraint": None,
        "dropout": 0.0,
        "recurrent_dropout": 0.0,
        "seed": None,
    }
    # The options that this very class has no use for. It is not inherited, as a subclass may use them.
    lacks: ClassVar[tuple[str, ...]] = ()
    # The Keras layer and cell whose order of arguments it follows.
    keras_layer: ClassVar[type] = keras.layers.LSTM
    keras_cell: ClassVar[type] = keras.layers.LSTMCell

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls.lacks = vars(cls).get("lacks", ())

    def __init__(self, units: int, *args: Any, **kwargs: Any) -> None:
        kwargs = by_name(self.keras_cell, args, kwargs)
        kwargs.pop("implementation", None)  # Keras's two ways of arranging the same sums
        defaults = self.all_options()
        chosen = {name: kwargs.pop(name, default) for name, default in defaults.items()}
        for name in self.lacks:
            if chosen[name] != defaults[name]:
                raise ValueError(
                    f"`{type(self).__name__}` has no use for `{name}`. Received: {chosen[name]!r}"
                )
        super().__init__(**kwargs)
        if units <= 0:
            raise ValueError(f"Expected `units` to be a positive integer. Received: units={units}")
        self.units = units
        for name, value in chosen.items():
            family = _keras_family(name)
            setattr(self, name, family.get(value) if family else value)
        for name in ("dropout", "recurrent_dropout"):
            if not 0 <= chosen[name] < 1:
                raise ValueError(f"Expected `{name}` in [0, 1). Received: {name}={chosen[name]}")
        has_dropout = self.dropout or self.recurrent_dropout
        self.seed_generator = keras.random.SeedGenerator(self.seed) if has_dropout else None

    @classmethod
    def all_options(cls) -> dict[str, Any]:
        """The `options` of this class and its parents."""
        return {k: v for parent in reversed(cls.__mro__) for k, v in vars(parent).get("options", {}).items()}

    @classmethod
    def passed_options(cls) -> dict[str, Any]:
        """Those that have an effect."""
        return cls.without_lacking(cls.all_options())

    @classmethod
    def positional_order(cls) -> list[str]:
        return argument_names(cls.keras_cell)

    @property
    def state_size(self) -> Any:
        """For each state tensor, its width, or its shape without the batch axis. One width needs no list."""
        return [self.units]

    @property
    def output_size(self) -> int:
        return self.units

    @property
    def cudnn_kernel(self) -> str | None:
        """The name of cuDNN's kernel, "lstm" or "gru", if this cell does just what that does."""
        return None

    @property
    def has_cudnn_options(self) -> bool:
        activations = (self.activation, self.recurrent_activation)
        is_standard = activations == (keras.activations.tanh, keras.activations.sigmoid)
        return is_standard and self.use_bias and not self.recurrent_dropout

    def build(self, input_shape: Shape) -> None:
        width = self.gates * self.units
        self.kernel = self.add_role_weight("kernel", "kernel", (input_shape[-1], width))
        self.build_recurrent()
        if self.use_bias:
            self.bias = self.add_role_weight("bias", "bias", self.bias_shape(), initializer=self.initial_bias)

    def build_recurrent(self) -> None:
        shape = (self.units, self.gates * self.units)
        self.recurrent_kernel = self.add_role_weight("recurrent_kernel", "recurrent", shape)

    def bias_shape(self) -> Shape:
        return (self.gates * self.units,)

    def initial_bias(self, shape: Shape, dtype: str | None = None) -> Tensor:
        return self.bias_initializer(shape, dtype=dtype)

    def add_role_weight(self, name: str, role: str, shape: Shape, **overrides: Any) -> keras.Variable:
        """Adds a weight with the initializer, regularizer and constraint of a role.

        The roles are "kernel", "recurrent" and "bias".
        """
        rules = {
            kind: getattr(self, f"{role}_{kind}") for kind in ("initializer", "regularizer", "constraint")
        }
        return self.add_weight(name=name, shape=shape, **(rules | overrides))

    def expect_steps(self, steps: int) -> None:
        """Told before `build`, where the sequences' length is known."""
        if "max_steps" in self.all_options():
            self.max_steps: int | None = self.max_steps or steps

    def step_weights(self) -> dict[str, Tensor]:
        """What `project` and `step` receive. Extend it to slice or transform weights once, outside the loop."""
        return {w.name: as_tensor(w, self.compute_dtype) for w in self.weights}

    def project(self, weights: Weights, inputs: Tensor) -> Tensor:
        """The part of a step that needs no state: [rows, inputs] -> [rows, gates * units].

        It runs on many steps at once, in any order.
        """
        projected = ops.matmul(inputs, weights["kernel"])
        return projected + weights["bias"] if self.use_bias else projected

    def step(self, weights: Weights, projected: Tensor, state: State) -> tuple[Tensor, State]:
        """One step for a batch: returns the output and the next state.

        Use `keras.ops` on the arguments alone: no variables, no randomness, and no mixing of rows.
        """
        raise NotImplementedError(f"{type(self).__name__} must define `step`.")

    def drop(self, weights: Weights, h: Tensor) -> Tensor:
        """`h` [batch, units] under recurrent dropout."""
        return h * weights[RECURRENT_MASK] if RECURRENT_MASK in weights else h

    def recur(self, weights: Weights, h: Tensor, matrix: str = "recurrent_kernel") -> Tensor:
        """`h` [batch, units], under recurrent dropout, times one of the matrices."""
        return ops.matmul(self.drop(weights, h), weights[matrix])

    def get_recurrent_dropout_mask(self, step_input: Tensor) -> Tensor:
        # Stock Keras shapes the mask like the first state, which need not be [batch, units].
        like = ops.zeros((ops.shape(step_input)[0], self.units), self.compute_dtype)
        return super().get_recurrent_dropout_mask(like)

    def state_shapes(self, batch_size: Any) -> list[Shape]:
        sizes = self.state_size
        sizes = sizes if isinstance(sizes, Sequence) else [sizes]
        return [(batch_size, *keras.tree.flatten(size)) for size in sizes]

    def get_initial_state(self, batch_size: Any = None) -> list[Tensor]:
        return [ops.zeros(shape, self.compute_dtype) for shape in self.state_shapes(batch_size)]

    def call(self, inputs: Tensor, states: State, training: bool = False) -> tuple[Tensor, Any]:
        weights = self.step_weights()
        if training and self.dropout:
            inputs = inputs * self.get_dropout_mask(inputs)
        if training and self.recurrent_dropout:
            weights[RECURRENT_MASK] = self.get_recurrent_dropout_mask(inputs)
        output, next_states = self.step(weights, self.project(weights, inputs), keras.tree.flatten(states))
        return output, list(next_states) if keras.tree.is_nested(states) else next_states[0]

    def compute_output_shape(
        self, inputs_shape: Shape, states_shape: Any = None
    ) -> tuple[Shape, list[Shape]]:
        return (inputs_shape[0], self.output_size), self.state_shapes(inputs_shape[0])

    def option_config(self) -> dict[str, Any]:
        config: dict[str, Any] = {"units": self.units}
        # A cell that Keras has too leaves out its own options at their defaults, so that Keras can read the rest.
        is_in_keras = "keras_cell" in vars(type(self))
        for name, default in self.all_options().items():
            family = _keras_family(name)
            value = getattr(self, name)
            is_own = is_in_keras and name not in argument_names(self.keras_cell)
            if name in self.lacks or (is_own and value == default):
                continue
            config[name] = family.serialize(value) if family and value is not None else value
        return config

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | self.option_config()

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return super().from_config(cls.without_lacking(config))

    @classmethod
    def without_lacking(cls, config: dict[str, Any]) -> dict[str, Any]:
        """Stored configs may hold the options that the cell lacks, which never had an effect."""
        return {name: value for name, value in config.items() if name not in cls.lacks}


def _keras_family(option: str) -> Any:
    """The Keras module that reads and writes an option, going by the last word of its name."""
    kind = option.rpartition("_")[2]
    return (
        getattr(keras, kind + "s")
        if kind in ("activation", "initializer", "regularizer", "constraint")
        else None
    )
