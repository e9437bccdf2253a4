"""Forecasts each row of a stream as it arrives, and learns from the rows that follow, in constant memory."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from recurra.apps.errors import UserError
from recurra.apps.forecast.layout import choose_columns
from recurra.apps.formats import SeriesStream
from recurra.apps.modelling.cells import STOCK_CELLS, find_cell
from recurra.apps.modelling.sequences import layer_class
from recurra.apps.training.settings import Settings
from recurra.layers import RTRL, TruncatedBPTT

# The learner, and its default units and learning rate.
RULES = {"tbptt": (TruncatedBPTT, 32, 5e-3), "rtrl": (RTRL, 12, 2e-3)}
TRUNCATION = 8
MOST_RTRL_VALUES = 2**26
MEMORY_ROWS = 2000  # of the running scales
LONGEST_BRIDGED_GAP = 64
LARGEST_INPUT = 6.0


class _Waiting(NamedTuple):
    """A row whose horizon has not all arrived. Its forecast is `anchor + scale * output`."""

    inputs: np.ndarray
    anchor: np.ndarray
    scale: np.ndarray


class _Average:
    """Of each column, over about the last `MEMORY_ROWS` values that it had."""

    def __init__(self, columns: int) -> None:
        self.value = np.zeros(columns)
        self.count = np.zeros(columns)

    def add(self, row: np.ndarray) -> None:
        self.count += ~np.isnan(row)
        self.value = self.value + np.nan_to_num(row - self.value) / np.clip(self.count, 1, MEMORY_ROWS)


class OnlineForecaster:
    """A row's target is known only `horizon` rows later, so the learner runs that far behind the stream.

    Args:
        columns: How many values a row has.
        targets: The places of those to forecast.
        rule: "tbptt" or "rtrl".
        **options: `cell`, `units`, `learning_rate` and `seed`.
    """

    def __init__(
        self, columns: int, targets: Sequence[int], horizon: int, rule: str = "tbptt", **options: Any
    ) -> None:
        learner, units, rate = RULES[rule]
        settings = Settings(**options).with_defaults(cell="gru", units=units, learning_rate=rate)
        name = find_cell(settings.cell or "")
        if name in STOCK_CELLS:
            raise UserError(f"Online learning needs one of Recurra's own cells. Got {name}.")
        self.targets = list(targets)
        self.horizon = horizon
        self.steps = max(horizon, 1)
        self.visible = np.array([horizon > 0 or place not in targets for place in range(columns)])
        keras.utils.set_random_seed(settings.seed)  # only the command line runs this
        cell = layer_class(name)(settings.units, dtype="float32").cell
        cell.build((1, 3 * int(self.visible.sum())))
        state = sum(int(np.prod(shape)) for shape in cell.state_shapes(1))
        if rule == "rtrl" and state * cell.count_params() > MOST_RTRL_VALUES:
            raise UserError(f"--units {settings.units} is too many for RTRL. Use fewer, or --rule tbptt.")
        readout = keras.layers.Dense(self.steps * len(targets), kernel_initializer="zeros", dtype="float32")
        optimizer = keras.optimizers.Adam(settings.learning_rate, global_clipnorm=1.0)
        self.learner = learner(
            cell, readout, optimizer, _loss, **{"steps": TRUNCATION} if rule == "tbptt" else {}
        )

        self.mean, self.spread, self.change = (_Average(columns) for _ in range(3))
        self.last = np.full(columns, np.nan)
        self.waiting: deque[_Waiting] = deque()
        self.recent: deque[np.ndarray] = deque(maxlen=self.steps)

    def forecast(self, row: Sequence[float], missed: int = 0) -> np.ndarray:
        """[steps, targets], from a row that follows `missed` empty steps. NaN until a target has a value."""
        for _ in range(min(missed, self.horizon + LONGEST_BRIDGED_GAP)):
            self._take(np.full_like(self.last, np.nan))
            self._learn()
        self._take(np.asarray(row, float))
        inputs = np.stack([waiting.inputs for waiting in self.waiting])[None]
        output = self.learner.predict(inputs)[0, -1]
        newest = self.waiting[-1]
        if not np.isfinite(output).all():
            raise UserError("The forecast became NaN or infinite. Try a lower --learning-rate.")
        self._learn()
        return newest.anchor + newest.scale * output.reshape(self.steps, -1)

    def _take(self, row: np.ndarray) -> None:
        # At horizon 0, a row's own target must not reach its estimate, even through the scales.
        anchor = np.where(self.mean.count > 0, self.mean.value, np.nan)[self.targets]
        scale = self.spread.value[self.targets]
        change = row - self.last
        self.last = np.where(np.isnan(row), self.last, row)
        self.mean.add(row)
        self.spread.add(np.abs(row - self.mean.value))
        self.change.add(np.abs(change))
        if self.horizon:
            anchor = self.last[self.targets]
            scale = self.change.value[self.targets] * np.sqrt(1 + np.arange(self.steps))[:, None]
        level = _ratio(self.last - self.mean.value, self.spread.value)
        inputs = np.stack([level, _ratio(change, self.change.value), np.isnan(row)])[:, self.visible]
        self.waiting.append(_Waiting(np.nan_to_num(inputs).ravel(), anchor, scale))
        self.recent.append(row[self.targets])

    def _learn(self) -> None:
        if len(self.waiting) > self.horizon:
            inputs, anchor, scale = self.waiting.popleft()
            wanted = _ratio(np.array(self.recent) - anchor, scale).ravel()
            self.learner.learn(
                inputs[None, None], np.append(np.nan_to_num(wanted), ~np.isnan(wanted))[None, None]
            )


def forecast_stream(
    stream: SeriesStream, targets: Sequence[str], inputs: Sequence[str], horizon: int, **options: Any
) -> Iterator[list[Any]]:
    """A header, and then each row's time and forecasts. `options` are `OnlineForecaster`'s."""
    columns, targets = choose_columns(stream.names, targets, inputs, horizon)
    places = [stream.names.index(name) for name in columns]
    forecaster = OnlineForecaster(len(columns), [columns.index(name) for name in targets], horizon, **options)
    ahead = [f"+{step + 1}" for step in range(horizon)] or [""]
    yield [stream.time_name or "row", *(name + step for name in targets for step in ahead)]
    for number, row in enumerate(stream, 1):
        values = forecaster.forecast([row.values[place] for place in places], row.missed)
        yield [row.time or str(number), *values.T.astype("float32").ravel()]


def _ratio(values: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """NaN where there is no scale yet."""
    return np.clip(values / np.where(scale > 0, scale, np.nan), -LARGEST_INPUT, LARGEST_INPUT)


def _loss(wanted_and_known: Any, outputs: Any) -> Any:
    wanted, known = ops.split(wanted_and_known, 2, axis=-1)
    return ops.mean(known * ops.square(outputs - wanted), axis=-1)
