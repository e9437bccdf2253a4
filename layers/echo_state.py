"""The echo state network: a fixed reservoir, and a readout fitted in closed form."""

from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
from keras import ops
from numpy.typing import ArrayLike

from recurra.layers.base import Layer
from recurra.layers.cells.esn import ESN
from recurra.layers.masks import fitted_mask
from recurra.layers.reservoir import Reservoir
from recurra.layers.ridge import Moments
from recurra.layers.typing import Shape, Tensor

RESERVOIR_OPTIONS = ("spectral_radius", "leak", "sparsity", "input_scaling", "bias_scaling", "seed")
BLOCK_VALUES = 2**23  # how many of the states' numbers are held at once
BLOCK_ROWS = 256
MOST_WASHOUT = 100
PENALTIES = np.logspace(-14, 2, 17)[::-1]  # the largest first, so that it wins a tie
FITTED_SHARE = 0.8  # of the targets, while the penalty is chosen on the rest
Block = tuple[slice, slice, np.ndarray, np.ndarray]  # steps, rows, and their states and inputs


@keras.saving.register_keras_serializable("recurra")
class EchoState(Layer):
    """Jaeger 2001, "The 'echo state' approach to analysing and training recurrent neural networks".

        x = (input - mean) / deviation
        y = [ESN(x), x] V + c

    `fit` sets the mean, the deviation, V and c, with no gradient. `fit` and `predict` take arrays, and run in
    NumPy. Called as a layer, it gives the same outputs inside a model, with masks, and can be exported.

    >>> wave = np.sin(np.arange(500) / 5)[:, None]
    >>> network = EchoState(50).fit(wave[:400], wave[1:401])
    >>> bool(abs(network.predict(wave[:-1]) - wave[1:])[400:].max() < 0.001)
    True

    Args:
        units: The size of the reservoir.
        outputs: The width of y.
        ridge: The weight of |V|^2 beside the mean squared error. By default, `fit` chooses it on the last
            fifth of its data.
        return_sequences: If False, there is one y for each sequence, from its last step.
        **kwargs: `ESN`'s `spectral_radius`, `leak`, `sparsity`, `input_scaling`, `bias_scaling` and `seed`.
    """

    def __init__(
        self,
        units: int,
        outputs: int = 1,
        ridge: float | None = None,
        return_sequences: bool = True,
        **kwargs: Any,
    ) -> None:
        options = {name: kwargs.pop(name) for name in RESERVOIR_OPTIONS if name in kwargs}
        super().__init__(**kwargs)
        if ridge is not None and ridge <= 0:
            raise ValueError(f"Expected `ridge` to be positive, or None. Received: ridge={ridge}")
        self.units = units
        self.outputs = outputs
        self.ridge = ridge
        self.return_sequences = return_sequences
        self.reservoir = ESN(units, return_sequences=return_sequences, dtype=self.dtype_policy, **options)
        self.supports_masking = True

    @classmethod
    def passed_options(cls) -> dict[str, Any]:
        return {name: ESN.passed_options()[name] for name in RESERVOIR_OPTIONS}

    def build(self, sequences_shape: Shape) -> None:
        def add(name: str, shape: Shape, fill: Any = np.zeros) -> keras.Variable:
            return self.add_weight(name=name, shape=shape, initializer=fill, trainable=False)

        features: Any = sequences_shape[-1]
        self.reservoir.build(sequences_shape)
        self.mean = add("mean", (features,))
        self.deviation = add("deviation", (features,), np.ones)
        self.kernel = add("kernel", (self.units + features, self.outputs))
        self.bias = add("bias", (self.outputs,))

    def call(self, sequences: Tensor, mask: Tensor | None = None) -> Tensor:
        mask = fitted_mask(mask, sequences)
        x = (sequences - self.mean) / self.deviation
        states = self.reservoir(x, mask=mask)
        if not self.return_sequences:
            x = x[:, -1] if mask is None else _last_unmasked(x, mask)
        return ops.matmul(ops.concatenate([states, x], axis=-1), self.kernel) + self.bias

    def fit(self, inputs: ArrayLike, targets: ArrayLike, washout: int | None = None) -> EchoState:
        """Fits the readout. A target with a NaN in it is left out.

        Args:
            inputs: [steps, features], or [batch, steps, features].
            targets: The same with `outputs` for features, or with no steps if not `return_sequences`.
            washout: How many steps of each sequence only warm the reservoir up. By default a tenth, but at
                most 100.
        """
        x = self._as_steps(inputs)
        y = np.array(targets, float)
        expected = self.compute_output_shape(x.swapaxes(0, 1).shape)[3 - np.ndim(inputs) :]
        if y.shape != expected:
            raise ValueError(f"Expected targets of shape {expected}. Received: {y.shape}")
        y = y.reshape(x.shape[1], -1, self.outputs).swapaxes(0, 1)
        if self.return_sequences:
            y[: min(len(x) // 10, MOST_WASHOUT) if washout is None else washout] = np.nan
        known = np.isfinite(y).all(axis=-1)
        if not known.any():
            raise ValueError("Expected a target that is not NaN, after the washout. Received none.")
        deviation = x.std(axis=(0, 1))
        self.mean.assign(x.mean(axis=(0, 1)))
        self.deviation.assign(np.where(np.ptp(x, axis=(0, 1)) > 0, deviation, 1))

        order = np.cumsum(known.T).reshape(known.T.shape).T  # sequence after sequence
        late = known & (order > np.ceil(FITTED_SHARE * known.sum())) & (self.ridge is None)
        train, held_out = (Moments(self.kernel.shape[0], self.outputs) for _ in range(2))
        for steps, rows, *parts in self._blocks(x):
            for moments, chosen in ((train, known & ~late), (held_out, late)):
                chosen = chosen[steps, rows]
                moments.add([part[chosen] for part in parts], y[steps, rows][chosen])
        ridge = self.ridge or train.search(PENALTIES, held_out.excess_error).penalty
        train += held_out
        weights = train.solve(ridge)
        self.kernel.assign(weights[:-1])
        self.bias.assign(weights[-1])
        return self

    def predict(self, inputs: ArrayLike) -> np.ndarray:
        """Outputs shaped like `fit`'s targets. Each sequence starts from a zero state."""
        if not self.built:
            raise ValueError("Expected a call to `fit` before `predict`.")
        x = self._as_steps(inputs)
        kernel = self.kernel.numpy()
        y = np.empty((len(x) if self.return_sequences else 1, x.shape[1], self.outputs), kernel.dtype)
        for steps, rows, *parts in self._blocks(x):
            products = (
                np.tensordot(a, b, 1) for a, b in zip(parts, np.split(kernel, [self.units]), strict=True)
            )
            y[steps, rows] = sum(products) + self.bias.numpy()
        y = y.swapaxes(0, 1) if self.return_sequences else y[0]
        return y if np.ndim(inputs) == 3 else y[0]

    def _as_steps(self, inputs: ArrayLike) -> np.ndarray:
        """[steps, batch, features]"""
        x = np.asarray(inputs, float)
        if x.ndim not in (2, 3) or not x.size:
            raise ValueError(f"Expected inputs of shape ([batch,] steps, features). Received: {x.shape}")
        if not np.isfinite(x).all():
            raise ValueError("Expected finite inputs. Received a NaN or an infinity.")
        if not self.built:
            self.build((None, None, x.shape[-1]))
        if x.shape[-1] != self.mean.shape[0]:
            raise ValueError(f"Expected inputs with {self.mean.shape[0]} features. Received: {x.shape}")
        return x[:, None] if x.ndim == 2 else x.swapaxes(0, 1)

    def _blocks(self, x: np.ndarray) -> Iterator[Block]:
        """What the readout sees, a piece at a time."""
        kernel, recurrent_kernel, bias = self.reservoir.get_weights()
        reservoir = Reservoir(kernel, recurrent_kernel, bias, self.reservoir.cell.leak)
        mean = self.mean.numpy()
        deviation = self.deviation.numpy()
        length = max(BLOCK_VALUES // (self.units * min(x.shape[1], BLOCK_ROWS)), 1)
        for first_row in range(0, x.shape[1], BLOCK_ROWS):
            rows = slice(first_row, first_row + BLOCK_ROWS)
            state = np.zeros((len(x[0, rows]), self.units), bias.dtype)
            for first_step in range(0, len(x), length):
                steps = slice(first_step, first_step + length)
                scaled = ((x[steps, rows] - mean) / deviation).astype(bias.dtype, order="C")
                states = reservoir.run(scaled, state)
                state = states[-1]
                if self.return_sequences:
                    yield steps, rows, states, scaled
            if not self.return_sequences:
                yield slice(None), rows, states[-1:], scaled[-1:]

    def compute_output_shape(self, sequences_shape: Shape) -> Shape:
        return (*sequences_shape[: 2 if self.return_sequences else 1], self.outputs)

    def compute_mask(self, sequences: Tensor, mask: Any) -> Any:
        return mask if self.return_sequences else None

    def get_config(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in ("units", "outputs", "ridge", "return_sequences")}
        return super().get_config() | own | {n: getattr(self.reservoir.cell, n) for n in RESERVOIR_OPTIONS}


def _last_unmasked(x: Tensor, mask: Tensor) -> Tensor:
    seen = ops.cumsum(ops.cast(mask, "int32"), axis=1)
    is_last = ops.logical_and(mask, ops.equal(seen, seen[:, -1:]))
    return ops.sum(ops.where(is_last[..., None], x, 0), axis=1)
