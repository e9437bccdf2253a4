"""Training a forecaster: batches, loss, calibration, the export and the report."""

from typing import Any

import numpy as np
import tensorflow as tf

from recurra.apps.errors import UserError
from recurra.apps.forecast import calibration
from recurra.apps.forecast.backtest import MODEL, Backtest
from recurra.apps.forecast.baselines import LAST_VALUE
from recurra.apps.forecast.config import Metadata
from recurra.apps.forecast.decoder import in_units
from recurra.apps.forecast.layout import Layout
from recurra.apps.forecast.network import MEMBERS, ForecastNetwork
from recurra.apps.forecast.recurrent import Estimates
from recurra.apps.forecast.report import report_sections
from recurra.apps.forecast.reservoir import fit_readout
from recurra.apps.forecast.rows import DEV, TEST, Rows
from recurra.apps.forecast.signatures import Signatures
from recurra.apps.forecast.windows import Windows, filled
from recurra.apps.pipeline import Review
from recurra.apps.serving.endpoints import CHECKED_EXAMPLES, expect_same
from recurra.apps.serving.export import Endpoint
from recurra.apps.serving.load import Export
from recurra.apps.training.task import EpochRule, Recipe
from recurra.apps.versions.standing import Standing
from recurra.layers.typing import Tensor

MOST_SCORED_SEQUENCES = 6000
LEAST_SCORED_WINDOWS = 200
EPOCHS = EpochRule(effort=700, least=1, most=20)
BATCH_SEQUENCE_BOUNDS = (16, 256)  # within these, a batch has the square root of their number
LEAST_BATCH_WINDOWS = 2
TOLERANCE = 1e-2  # between the export and the network
TAIL = (1 - calibration.COVERAGE) / 2
SQUARED_WEIGHT = 0.25
MEAN = "training mean"
LEAST_GAIN = 0.01  # of the squared error, over a trivial forecast


class ForecastTask:
    """`train` and `dev` are standardised, and `rows` in the user's units, at `times`."""

    higher_is_better = False
    rehearsals = ()

    def __init__(
        self, network: ForecastNetwork, train: Windows, dev: Windows, rows: Rows, times: Any
    ) -> None:
        self.model = network
        self.config = config = network.config
        self.train = train
        self.dev = dev
        self.rows = rows
        self.times = times
        self.keep = rows.keep
        self.left_out = rows.left_out
        self.batch_signature = (
            tf.TensorSpec([None, config.lookback, len(config.columns)]),
            tf.TensorSpec([None, config.steps, len(config.targets)]),
        )
        groups = network.recurrent.groups
        self.scored = dev.sample(max(MOST_SCORED_SEQUENCES // groups, LEAST_SCORED_WINDOWS))
        self._members = tf.function(
            lambda history: [network.linear(history), *network.recurrent(history)],
            input_signature=self.batch_signature[:1],
            autograph=False,
        )
        self.recipe = None if config.cell == "esn" else _recipe(len(train) * groups, groups)

    def collate(self, examples: list[int], rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        origins = np.array(examples)
        return filled(self.train.history(origins)), self.train.future(origins)

    def loss(self, history: Tensor, future: Tensor) -> tuple[Tensor, Tensor]:
        median, mean, low, high = self.model.recurrent(history, training=True)
        known = tf.cast(tf.math.is_finite(future), tf.float32)
        future = tf.math.multiply_no_nan(future, known)
        losses = (
            tf.abs(future - median)
            + SQUARED_WEIGHT * tf.square(future - mean)
            + _pinball(future - low, TAIL)
            + _pinball(high - future, TAIL)
        )
        return tf.reduce_sum(known * losses), tf.reduce_sum(known)

    def _on(self, windows: Windows, origins: np.ndarray) -> tuple[np.ndarray, Estimates, np.ndarray]:
        """The linear forecast, the network's estimates and the truth."""
        parts = (self._members(filled(windows.history(chunk))) for chunk in windows.chunks(origins))
        linear, *estimates = map(np.concatenate, zip(*parts, strict=True))
        return linear, Estimates(*estimates), windows.future(origins)

    def score(self) -> dict[str, float]:
        _, estimates, truth = self._on(self.dev, self.scored)
        errors = ((estimates.median + estimates.mean) / 2 - truth)[~np.isnan(truth)]
        return {"network_mse": float(np.mean(np.square(errors, dtype=float)))}

    def finish(self) -> None:
        model = self.model
        if self.recipe is None:
            fit_readout(model.recurrent, self.train, self.dev)
        linear, estimates, truth = self._on(self.dev, self.scored)
        trials = len(self.dev) * len(self.config.targets) / self.config.steps
        members = np.stack([linear, estimates.median, estimates.mean])
        model.blend.assign(calibration.best_blend(members, truth, trials))
        on_train = self._stretch(
            *self._on(self.train, self.train.sample(len(self.scored) + LEAST_SCORED_WINDOWS))
        )
        model.stretch.assign(calibration.settled_stretch(self._stretch(linear, estimates, truth), on_train))

    def _stretch(self, linear: np.ndarray, estimates: Estimates, truth: np.ndarray) -> np.ndarray:
        forecast, below, above = map(np.asarray, self.model.blended(linear, estimates))
        return calibration.best_stretch(forecast, below, above, truth)

    def endpoints(self) -> dict[str, Endpoint]:
        return Signatures(self.model.for_export()).endpoints()

    def metadata(self) -> dict[str, Any]:
        blend = dict(zip(MEMBERS, self.model.blend.numpy().tolist(), strict=True))
        return Metadata.from_dict(self.config.to_dict() | {"blend": blend}).to_dict()

    def measure(self, export: Export) -> dict[str, float]:
        export.require_app("forecast")
        theirs = Layout.from_dict(export.metadata)
        ours = self.config
        if (theirs.columns, theirs.targets, theirs.horizon) != (ours.columns, ours.targets, ours.horizon):
            raise UserError(f"{export.path} forecasts something else.")
        dev = self.rows.windows(theirs, DEV)
        origins = np.intersect1d(dev.origins, self.scored)
        return Backtest(export, dev, origins).summary() if len(origins) else {}

    def review(self, export: Export) -> Review:
        layout = self.config
        dev = self.rows.windows(layout, DEV)
        origins = dev.sample(CHECKED_EXAMPLES)
        linear, *estimates = self._members(filled(self.dev.history(origins)))
        trained = in_units(layout, self.model.blended(linear, Estimates(*estimates))[0])
        trained = np.maximum(trained, self.model.floor.numpy())
        exported = export.run("serving_default", history=dev.history(origins))["forecast"]
        # Rounding to float32 goes by a value's size, which may be far above its deviation.
        unit = np.take(layout.deviation, layout.target_places) + TOLERANCE * np.abs(trained).max(axis=(0, 1))
        expect_same("forecasts", exported / unit, trained / unit, TOLERANCE)

        means = np.take(layout.mean, layout.target_places)
        on_dev = Backtest(export, dev, self.scored, {MEAN: lambda _: means})
        test = self.rows.windows(layout, TEST, whole=True)
        shown = ("Test", Backtest(export, test, test.origins)) if len(test) else ("Dev", on_dev)
        return Review(on_dev.summary(), report_sections(*shown, self.times), _standing(on_dev))


def _recipe(sequences: int, sequences_in_window: int) -> Recipe:
    batch_sequences = int(np.clip(sequences**0.5, *BATCH_SEQUENCE_BOUNDS))
    return Recipe(
        epochs=EPOCHS.for_size(sequences),
        learning_rate=3e-3,
        batch_size=max(batch_sequences // sequences_in_window, LEAST_BATCH_WINDOWS),
        weight_decay=1.0,  # windows overlap, so a network soon learns them by heart
        averaging=0.2,
        export_seconds=8,
    )


def _standing(backtest: Backtest) -> Standing:
    errors = {name: figures["mse"] for name, figures in backtest.by_method().items()}
    trivial = min(errors.keys() & {LAST_VALUE, MEAN}, key=errors.__getitem__)
    is_better = errors[MODEL] < (1 - LEAST_GAIN) * errors[trivial]
    return Standing("standardised MSE", errors[MODEL], trivial, errors[trivial], is_better)


def _pinball(margin: Tensor, tail: float) -> Tensor:
    """Least when `margin` is negative for a share `tail` of the values."""
    return tail * margin + tf.nn.relu(-margin)
