"""Learning rules for a stream that never ends. They need the TensorFlow backend."""

from typing import Any

import keras
import numpy as np
from keras import ops
from numpy.typing import ArrayLike

from recurra.layers.cells.base import Cell
from recurra.layers.recurrent import Recurrent
from recurra.layers.typing import State, Tensor


class OnlineLearner:
    """Trains `readout(cell(x))` on a stream, in constant memory. It may be cut into calls anywhere.

    Args:
        cell: Any cell, such as a layer's `cell`. It is trained in place, with no dropout.
        readout: A layer that maps one step's output to its prediction.
        optimizer: A Keras optimizer, or its name.
        loss: A Keras loss, its name, or a function of (targets, predictions) with one value for each row.
    """

    def __init__(self, cell: Cell, readout: keras.Layer, optimizer: Any = "adam", loss: Any = "mse") -> None:
        if keras.backend.backend() != "tensorflow":
            raise ValueError(f"Expected the TensorFlow backend. Received: {keras.backend.backend()}")
        self._layer = Recurrent(cell, return_sequences=True, return_state=True)
        self.cell = cell
        self.readout = readout
        self.optimizer = keras.optimizers.get(optimizer)
        loss = keras.losses.get(loss)
        self._row_losses = loss.call if isinstance(loss, keras.Loss) else loss
        self._shape: tuple[int, int] | None = None  # streams, features

    def learn(self, inputs: ArrayLike, targets: ArrayLike) -> np.ndarray:
        """Takes the next steps, [streams, steps, width]. A step whose target holds a NaN adds no error.

        Returns each step's prediction, as made before its target was seen.
        """
        x = self._checked(inputs)
        y = np.asarray(targets, "float32")
        if y.ndim != 3 or y.shape[:2] != x.shape[:2]:
            raise ValueError(f"Expected targets of shape {(*x.shape[:2], 'width')}. Received: {y.shape}")
        return self._learn(x, y)

    def predict(self, inputs: ArrayLike) -> np.ndarray:
        """The predictions if these steps came next. The stream does not move, and nothing is learned."""
        return self._look_ahead(self._checked(inputs))

    def reset_state(self) -> None:
        """Starts the streams afresh, as after a gap. The weights stay."""
        if self._shape:
            self._state = self.cell.get_initial_state(self._shape[0])

    def _learn(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _look_ahead(self, x: np.ndarray) -> np.ndarray:
        return self._forward(x, self._state).numpy()

    def _checked(self, inputs: ArrayLike) -> np.ndarray:
        x = np.asarray(inputs, "float32")
        if x.ndim != 3 or not x.size or self._shape not in (None, (x.shape[0], x.shape[2])):
            streams, features = self._shape or ("streams", "features")
            raise ValueError(f"Expected inputs of shape ({streams}, steps, {features}). Received: {x.shape}")
        if not np.isfinite(x).all():
            raise ValueError("Expected finite inputs. Received a NaN or an infinity.")
        if self._shape is None:
            self._shape = (x.shape[0], x.shape[2])
            self._build(x.shape[0], x.shape[2])
            self.reset_state()
        return x

    def _build(self, streams: int, features: int) -> None:
        import tensorflow as tf

        self._layer.build((streams, None, features))
        self.readout(ops.zeros((streams, self.cell.output_size)))
        self._weights = [*self.cell.trainable_weights, *self.readout.trainable_weights]
        if not self.optimizer.built:
            self.optimizer.build(self._weights)
        state = [tf.TensorSpec(shape, self.cell.compute_dtype) for shape in self.cell.state_shapes(streams)]
        self._forward = tf.function(
            lambda x, state: self._run(x, state)[0],
            input_signature=[tf.TensorSpec((streams, None, features)), state],
            autograph=False,
        )

    def _run(self, x: Tensor, state: State) -> tuple[Tensor, State]:
        outputs, *state = self._layer(x, initial_state=state)
        rows = self.readout(ops.reshape(outputs, (-1, self.cell.output_size)))
        return ops.reshape(rows, (x.shape[0], -1, rows.shape[-1])), state

    def _loss(self, y: Tensor, predictions: Tensor) -> Tensor:
        y, predictions = (ops.reshape(ops.cast(a, "float32"), (-1, a.shape[-1])) for a in (y, predictions))
        known = ops.all(ops.isfinite(y), axis=-1)
        losses = self._row_losses(ops.where(known[:, None], y, 0), predictions)
        return ops.mean(ops.where(known, losses, 0)) + sum([*self.cell.losses, *self.readout.losses])


class TruncatedBPTT(OnlineLearner):
    """Williams and Peng 1990, "An efficient gradient-based algorithm for on-line training of recurrent
    network trajectories".

    The weights change after every `steps` steps, by the gradient of those steps' mean loss. The state carries
    on from one window to the next, and the gradient does not.

    >>> learner = TruncatedBPTT(GRUCell(4), keras.layers.Dense(1), steps=4)
    >>> learner.learn(np.ones((1, 6, 3)), np.ones((1, 6, 1))).shape
    (1, 6, 1)
    """

    def __init__(
        self, cell: Cell, readout: keras.Layer, optimizer: Any = "adam", loss: Any = "mse", steps: int = 16
    ) -> None:
        super().__init__(cell, readout, optimizer, loss)
        if steps < 1:
            raise ValueError(f"Expected `steps` to be positive. Received: steps={steps}")
        self.steps = steps
        self._waiting: list[tuple[np.ndarray, np.ndarray]] = []  # the window so far; `_state` is its start

    def reset_state(self) -> None:
        super().reset_state()
        self._waiting = []

    def _build(self, streams: int, features: int) -> None:
        import tensorflow as tf

        def update(x: Tensor, y: Tensor, state: State) -> tuple[Tensor, State]:
            with tf.GradientTape() as tape:
                predictions, state = self._run(x, state)
                loss = self._loss(y, predictions)
            self.optimizer.apply(tape.gradient(loss, self._weights), self._weights)
            return predictions, state

        super()._build(streams, features)
        self._update = tf.function(update, jit_compile=True, autograph=False)

    def _learn(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        count = x.shape[1]
        x, y = (np.concatenate(parts, axis=1) for parts in zip(*self._waiting, (x, y), strict=True))
        done = x.shape[1] - x.shape[1] % self.steps
        predictions = []
        for start in range(0, done, self.steps):
            window = slice(start, start + self.steps)
            made, self._state = self._update(x[:, window], y[:, window], self._state)
            predictions.append(made.numpy())
        self._waiting = [(x[:, done:].copy(), y[:, done:].copy())]
        if done < x.shape[1]:
            predictions.append(super()._look_ahead(x[:, done:]))
        return np.concatenate(predictions, axis=1)[:, -count:]

    def _look_ahead(self, x: np.ndarray) -> np.ndarray:
        whole = np.concatenate([*(inputs for inputs, _ in self._waiting), x], axis=1)
        return super()._look_ahead(whole)[:, -x.shape[1] :]


class RTRL(OnlineLearner):
    """Williams and Zipser 1989, "A learning algorithm for continually running fully recurrent neural
    networks".

        P' = (ds'/ds) P + ds'/dw        the state's derivative by the weights, carried forwards
        gradient = (dL/ds) P + dL/dw

    The weights change after every step, and the gradient reaches back to the start of the stream. A step
    costs (state size)^2 * (weights) products, so this suits small cells.

    >>> learner = RTRL(GRUCell(4), keras.layers.Dense(1))
    >>> learner.learn(np.ones((1, 6, 3)), np.ones((1, 6, 1))).shape
    (1, 6, 1)
    """

    def reset_state(self) -> None:
        super().reset_state()
        if self._shape:
            shape = _flat(self._state).shape
            self._influence = [ops.zeros((*shape, np.prod(w.shape))) for w in self.cell.trainable_weights]

    def _build(self, streams: int, features: int) -> None:
        import tensorflow as tf

        super()._build(streams, features)
        self._update = tf.function(self._step, jit_compile=True, autograph=False)

    def _learn(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        predictions = []
        for t in range(x.shape[1]):
            made, self._state, self._influence = self._update(x[:, t], y[:, t], self._state, self._influence)
            predictions.append(made.numpy())
        return np.stack(predictions, axis=1)

    def _step(self, x: Tensor, y: Tensor, state: State, influence: list[Tensor]) -> Any:
        """`influence` is P for each of the cell's weights: [streams, state size, weight size]."""
        import tensorflow as tf

        before = _flat(state)
        shapes = [s.shape for s in state]
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(before)
            parts = tf.split(before, [shape[1:].num_elements() for shape in shapes], axis=1)
            output, state = self.cell(x, list(map(tf.reshape, parts, shapes, strict=False)))
            after = _flat(state)
            prediction = self.readout(output)
            loss = self._loss(y, prediction)
        variables = [w.value for w in self._weights]
        d_state, *gradients = tape.gradient(loss, [before, *variables], unconnected_gradients="zero")
        by_state, *by_weights = tape.jacobian(after, [before, *variables[: len(influence)]], "zero")
        by_state = tf.reduce_sum(by_state, axis=2)  # streams do not mix, so one term is not zero
        carried = []
        for k, (p, by_weight) in enumerate(zip(influence, by_weights, strict=True)):
            gradients[k] += tf.reshape(tf.tensordot(d_state, p, 2), variables[k].shape)
            carried.append(by_state @ p + tf.reshape(by_weight, p.shape))
        self.optimizer.apply(gradients, self._weights)
        return prediction, state, carried


def _flat(state: State) -> Tensor:
    return ops.concatenate([ops.reshape(s, (s.shape[0], -1)) for s in state], axis=1)
