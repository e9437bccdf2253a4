"""The layer that runs a cell over sequences."""

import operator
from typing import Any, ClassVar

import keras
from keras import ops
from keras.src.utils.tracking import no_automatic_dependency_tracking

from recurra.layers import engine
from recurra.layers.arguments import argument_names, by_name, defaults_of
from recurra.layers.base import Layer
from recurra.layers.cells.base import RECURRENT_MASK, Cell
from recurra.layers.engine.job import Job
from recurra.layers.engine.primitives import as_tensor
from recurra.layers.masks import fitted_mask, passed_on, require_size, shapes_agree
from recurra.layers.typing import Shape, State, Tensor, Weights

FLAGS = ("return_sequences", "return_state", "go_backwards", "stateful", "unroll", "zero_output_for_mask")


@keras.saving.register_keras_serializable("recurra")
class Recurrent(Layer):
    """Runs any `Cell` on the engine, as `keras.layers.RNN` would run it.

    At a masked step the state is carried and the output repeats. The mask is passed on to the next layer.

    >>> layer = Recurrent(JANETCell(4), return_sequences=True)
    >>> tuple(layer(np.ones((2, 5, 3))).shape)
    (2, 5, 4)

    Args:
        cell: The cell to run.
        return_sequences: Return every step's output, not only the last.
        return_state: Return the last state after the output.
        go_backwards: Read each sequence from its end. The outputs, and their mask, come in reading order.
        stateful: Start each batch from the last state of the batch before, until `reset_state`.
        unroll: Write out every step in the graph, with no loop. The length must be fixed.
        zero_output_for_mask: Give zeros at a masked step.
        use_cudnn: "auto" runs a standard LSTM or GRU on cuDNN where there is a GPU. False never does, and True
            raises an error where it cannot.
    """

    def __init__(
        self,
        cell: Cell,
        return_sequences: bool = False,
        return_state: bool = False,
        go_backwards: bool = False,
        stateful: bool = False,
        unroll: bool = False,
        zero_output_for_mask: bool = False,
        use_cudnn: bool | str = "auto",
        **kwargs: Any,
    ) -> None:
        if not isinstance(cell, Cell):
            raise ValueError(f"Expected `cell` to be a `recurra.layers.Cell`. Received: cell={cell}")
        if use_cudnn not in ("auto", True, False):
            raise ValueError(f"Expected `use_cudnn` to be 'auto', True or False. Received: {use_cudnn!r}")
        kwargs.setdefault("dtype", cell.dtype_policy)
        super().__init__(**kwargs)
        self.cell = cell
        self.return_sequences = return_sequences
        self.return_state = return_state
        self.go_backwards = go_backwards
        self.stateful = stateful
        self.unroll = unroll
        self.zero_output_for_mask = zero_output_for_mask
        self.use_cudnn = use_cudnn
        self.supports_masking = True
        self.states: list[keras.Variable] | None = None

    @property
    def state_size(self) -> list[Any]:
        """For each state tensor, its width, or its shape without the batch axis."""
        return [shape[1] if len(shape) == 2 else shape[1:] for shape in self.cell.state_shapes(None)]

    def get_initial_state(self, batch_size: Any) -> list[Tensor]:
        return list(self.cell.get_initial_state(batch_size))

    def _gains_from_xla(self) -> bool:
        return super()._gains_from_xla() and not engine.may_use_cudnn(self.cell, self.use_cudnn, self.unroll)

    def build(self, sequences_shape: Shape, initial_state_shape: Any = None) -> None:
        _check_rank(sequences_shape)
        batch, steps, features = sequences_shape
        if self.unroll and steps is None:
            raise ValueError(f"`unroll=True` needs a fixed number of steps. Received: {sequences_shape}")
        if not self.cell.built:
            if steps:
                self.cell.expect_steps(steps)
            self.cell.build((batch, features))
        if self.stateful:
            if batch is None:
                raise ValueError(f"`stateful=True` needs a fixed batch size. Received: {sequences_shape}")
            self._add_states(batch)

    @no_automatic_dependency_tracking
    def _add_states(self, batch: int) -> None:
        # Untracked, as in Keras's own layers, so that the two have the same weights.
        self.states = [
            keras.Variable(state, trainable=False, dtype=self.variable_dtype, name="rnn_state")
            for state in self.cell.get_initial_state(batch)
        ]

    def reset_state(self) -> None:
        """Makes a stateful layer start afresh."""
        if self.states:
            self._keep_states(self.cell.get_initial_state(self.states[0].shape[0]))

    reset_states = reset_state  # Keras's layers answer to both names

    def _keep_states(self, state: State) -> None:
        for variable, value in zip(self.states or [], state, strict=True):
            variable.assign(ops.cast(ops.stop_gradient(value), variable.dtype))

    def call(
        self,
        sequences: Tensor,
        initial_state: State | None = None,
        mask: Tensor | None = None,
        training: bool = False,
        paired: bool = False,
        sequences_mask: Tensor | None = None,  # how Keras passes the mask beside an `initial_state`
    ) -> Any:
        """`paired` is for `Bidirectional`: outputs stay in the inputs' order, and the cores are shared."""
        _check_rank(sequences.shape)
        inputs = as_tensor(sequences, self.cell.compute_dtype)
        if training and self.cell.dropout:
            shape = (ops.shape(inputs)[0], 1, inputs.shape[-1])
            inputs = inputs * self._dropout_mask(shape, self.cell.dropout)
        mask = fitted_mask(sequences_mask if mask is None else mask, inputs)
        outputs, *state = self._scan(inputs, initial_state, mask, training, paired)
        if self.go_backwards and self.return_sequences and not paired:
            outputs = ops.flip(outputs, axis=1)
        return (outputs, *state) if self.return_state else outputs

    def call_flat(
        self,
        steps: Tensor,
        lengths: Tensor,
        initial_state: State | None = None,
        training: bool = False,
        paired: bool = False,
    ) -> Any:
        """Runs the layer on a batch with no padding, in TensorFlow.

        Args:
            steps: [tokens, features]: the first row's steps, then the second's, and so on.
            lengths: [batch]: how many steps each row has.

        Returns:
            What a call does, but that sequences are flat too, and in the order of `steps` in either direction.
        """
        from recurra.layers import flat

        inputs = as_tensor(steps, self.cell.compute_dtype)
        if len(inputs.shape) != 2:
            raise ValueError(f"Expected steps of shape (tokens, features). Received: {inputs.shape}")
        require_size(inputs, 0, ops.sum(lengths), "Expected `lengths` to add up to the number of steps.")
        if not self.built:
            self.build((len(lengths) if self.stateful else None, None, inputs.shape[-1]))
        if training and self.cell.dropout:
            kept = self._dropout_mask((ops.shape(lengths)[0], inputs.shape[-1]), self.cell.dropout)
            inputs = inputs * ops.take(kept, flat.rows_of(lengths), axis=0)
        outputs, *state = self._scan(inputs, initial_state, flat.mask_of(lengths), training, paired)
        return (outputs, *state) if self.return_state else outputs

    def _scan(
        self, inputs: Tensor, initial_state: State | None, mask: Tensor | None, training: bool, paired: bool
    ) -> list[Tensor]:
        """The outputs in the inputs' order, and then any state that is needed."""
        job = self.job(inputs, initial_state, mask, training)
        siblings = 2 if paired else 1
        outputs, state = engine.scan(job, training=bool(training), unroll=self.unroll, siblings=siblings)
        state = state[: len(self.state_size)] if job.return_state else []
        if self.stateful:
            self._keep_states(state)
        if self.compute_dtype == self.cell.compute_dtype:
            return [outputs, *state]
        return [ops.cast(x, self.compute_dtype) for x in (outputs, *state)]

    def job(self, inputs: Tensor, initial_state: State | None, mask: Tensor | None, training: bool) -> Job:
        """This layer's work, for the engine. With a mask, `inputs` may be flat."""
        cell = self.cell
        step = self.cell.step
        rows: Tensor = mask if len(inputs.shape) == 2 else inputs
        given = self.states if initial_state is None else keras.tree.flatten(initial_state)
        state = None if given is None else self._checked(given, rows)
        has_dropout = training and cell.recurrent_dropout
        if state is None and (has_dropout or type(cell).get_initial_state is not Cell.get_initial_state):
            state = list(cell.get_initial_state(ops.shape(rows)[0]))
        if state is not None and has_dropout:
            state.append(self._dropout_mask((ops.shape(rows)[0], cell.units), cell.recurrent_dropout))
            step = self._step_with_dropout
        return Job(
            cell,
            step,
            cell.step_weights(),
            inputs,
            mask,
            state,
            reverse=self.go_backwards,
            all_outputs=self.return_sequences,
            zero_masked=self.zero_output_for_mask,
            return_state=self.return_state or self.stateful,
            use_cudnn=self.use_cudnn,
        )

    def _checked(self, state: State, rows: Tensor) -> list[Tensor]:
        expected = self.cell.state_shapes(rows.shape[0])
        received = [tuple(s.shape) for s in state]
        if len(expected) != len(received) or not all(map(shapes_agree, expected, received, strict=False)):
            raise ValueError(f"Expected a state of shapes {expected}. Received: {received}")
        for part in state:
            require_size(part, 0, ops.shape(rows)[0], "Expected a state with the inputs' batch.")
        # A copy, because PyTorch's gradient reads the state after a stateful layer has overwritten it.
        copy = ops.copy if self.stateful else ops.convert_to_tensor
        return [ops.cast(copy(ops.convert_to_tensor(s)), self.cell.compute_dtype) for s in state]

    def _dropout_mask(self, shape: Shape, rate: float) -> Tensor:
        return keras.random.dropout(
            ops.ones(shape, self.cell.compute_dtype), rate, seed=self.cell.seed_generator
        )

    def _step_with_dropout(self, weights: Weights, projected: Tensor, state: State) -> tuple[Tensor, State]:
        """Each sequence's dropout mask rides along as its last state."""
        *own, mask = state
        output, next_state = self.cell.step({**weights, RECURRENT_MASK: mask}, projected, own)
        return output, [*next_state, mask]

    def compute_output_shape(self, sequences_shape: Shape, initial_state_shape: Any = None) -> Any:
        outputs = (*sequences_shape[: 2 if self.return_sequences else 1], self.cell.output_size)
        return (outputs, *self.cell.state_shapes(sequences_shape[0])) if self.return_state else outputs

    def compute_mask(self, sequences: Tensor, mask: Any) -> Any:
        mask = passed_on(mask) if self.return_sequences else None
        if mask is not None and self.go_backwards:
            mask = ops.flip(mask, axis=1)
        return [mask] + [None] * len(self.state_size) if self.return_state else mask

    def copy(self, **changes: Any) -> Recurrent:
        """An unbuilt layer like this one, with changes to its config."""
        # A cell of the user's own need not be registered to be copied.
        with keras.saving.custom_object_scope({type(self.cell).__name__: type(self.cell)}):
            return self.from_config(self.get_config() | changes)

    def cell_config(self) -> dict[str, Any]:
        return {"cell": keras.saving.serialize_keras_object(self.cell)}

    def get_config(self) -> dict[str, Any]:
        return (
            keras.layers.Layer.get_config(self)
            | {flag: getattr(self, flag) for flag in FLAGS}
            | ({} if self.use_cudnn == "auto" else {"use_cudnn": self.use_cudnn})
            | self.cell_config()
        )

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Recurrent:
        return cls(
            **{k: keras.saving.deserialize_keras_object(v) if k == "cell" else v for k, v in config.items()}
        )


class CellLayer(Recurrent):
    """A `Recurrent` that makes its own `cell_class`, and takes that cell's options beside its own.

    Each of those options can be read as an attribute.
    """

    cell_class: ClassVar[type[Cell]]

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        for name in cls.cell_class.all_options() if "cell_class" in vars(cls) else ():
            if not hasattr(cls, name):
                setattr(cls, name, property(operator.attrgetter(f"cell.{name}")))

    def __init__(self, units: int, *args: Any, **kwargs: Any) -> None:
        kwargs = by_name(self.cell_class.keras_layer, args, kwargs)
        names = [*self.cell_class.all_options(), "implementation"]
        options = {name: kwargs.pop(name) for name in names if name in kwargs}
        shared = {name: kwargs[name] for name in ("dtype", "trainable") if name in kwargs}
        super().__init__(self.cell_class(units, **options, **shared), **kwargs)

    @classmethod
    def passed_options(cls) -> dict[str, Any]:
        of_cell = cls.cell_class.passed_options() if hasattr(cls, "cell_class") else {}
        return of_cell | defaults_of(Recurrent) | {"activity_regularizer": None}

    @classmethod
    def positional_order(cls) -> list[str]:
        return argument_names(cls.cell_class.keras_layer) if hasattr(cls, "cell_class") else []

    @property
    def units(self) -> int:
        return self.cell.units

    def cell_config(self) -> dict[str, Any]:
        return self.cell.option_config()

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Recurrent:
        return cls(**cls.cell_class.without_lacking(config))


def _check_rank(shape: Shape) -> None:
    if len(shape) != 3:
        raise ValueError(f"Expected sequences of shape (batch, steps, features). Received: {shape}")
