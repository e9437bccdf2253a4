"""Training a forecaster: batches, loss, calibration, the export and the report."""

from typing import Any

import numpy as np
import tensorflow as tf

from recurra.apps.errors import UserError
from recurra.apps.forecast import calibration, signatures
from recurra.apps.forecast.backtest import MODEL, Backtest
from recurra.apps.forecast.baselines import LAST_VALUE
from recurra.apps.forecast.layout import Layout
from recurra.apps.forecast.model import ForecastModel
from recurra.apps.forecast.network import Estimates
from recurra.apps.forecast.report import report_sections
from recurra.apps.forecast.reservoir import fit_readout
from recurra.apps.forecast.rows import DEV, TEST, Rows
from recurra.apps.forecast.windows import Windows, filled
from recurra.apps.serving.export import Endpoint
from recurra.apps.serving.load import Export
from recurra.apps.training.exports import CHECKED_EXAMPLES, expect_same
from recurra.apps.training.pipeline import Review
from recurra.apps.training.standing import Standing
from recurra.apps.training.task import Recipe
from recurra.layers.typing import Tensor

MOST_SCORED_SEQUENCES = 6000
TAIL = (1 - calibration.COVERAGE) / 2
SQUARED_WEIGHT = 0.25
MEAN = "training mean"
LEAST_GAIN = 0.01  # of the squared error, over a trivial forecast


class ForecastTask:
    """`train` and `dev` are standardised, and `rows` in the user's units, at `times`."""

    higher_is_better = False

    def __init__(self, model: ForecastModel, train: Windows, dev: Windows, rows: Rows, times: Any) -> None:
        self.model, self.train, self.dev = model, train, dev
        self.rows, self.times, self.keep = rows, times, rows.keep
        self.left_out = rows.left_out
        layout, groups = model.layout, model.network.groups
        self.batch_signature = (
            tf.TensorSpec([None, layout.lookback, len(layout.columns)]),
            tf.TensorSpec([None, layout.steps, len(layout.targets)]),
        )
        self.scored = dev.sample(max(MOST_SCORED_SEQUENCES // groups, 200))
        self._members = tf.function(
            lambda history: [model.linear(history), *model.network(history)],
            input_signature=self.batch_signature[:1],
            autograph=False,
        )
        root = (len(train) * groups) ** 0.5
        self.recipe: Recipe | None = Recipe(
            epochs=int(np.clip(round(700 / root), 1, 20)),
            learning_rate=3e-3,
            batch_size=max(int(np.clip(root, 16, 256)) // groups, 2),
            weight_decay=1.0,  # windows overlap, so a network soon learns them by heart
            averaging=0.2,
            export_seconds=8,
        )
        if model.config["cell"] == "esn":
            self.recipe = None

    def collate(self, examples: list[int], rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        origins = np.array(examples)
        return filled(self.train.history(origins)), self.train.future(origins)

    def loss(self, history: Tensor, future: Tensor) -> tuple[Tensor, Tensor]:
        median, mean, low, high = self.model.network(history, training=True)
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
            fit_readout(model.network, self.train, self.dev)
        linear, estimates, truth = self._on(self.dev, self.scored)
        trials = len(self.dev) * len(model.layout.targets) / model.layout.steps
        members = np.stack([linear, estimates.median, estimates.mean])
        model.blend.assign(calibration.best_blend(members, truth, trials))
        on_train = self._stretch(*self._on(self.train, self.train.sample(len(self.scored) + 200)))
        model.stretch.assign(calibration.settled_stretch(self._stretch(linear, estimates, truth), on_train))

    def _stretch(self, linear: np.ndarray, estimates: Estimates, truth: np.ndarray) -> np.ndarray:
        forecast, below, above = map(np.asarray, self.model.blended(linear, estimates))
        return calibration.best_stretch(forecast, below, above, truth)

    def endpoints(self) -> dict[str, Endpoint]:
        return signatures.endpoints(self.model)

    def metadata(self) -> dict[str, Any]:
        blend = dict(zip(("linear", "median", "mean"), self.model.blend.numpy().tolist(), strict=True))
        kept = {name: self.model.config[name] for name in ("seen", "reading", "together")}
        return vars(self.model.layout) | kept | {"blend": blend}

    def measure(self, export: Export) -> dict[str, float]:
        export.require_app("forecast")
        theirs, ours = Layout.of(export.metadata), self.model.layout
        if (theirs.columns, theirs.targets, theirs.horizon) != (ours.columns, ours.targets, ours.horizon):
            raise UserError(f"{export.path} forecasts something else.")
        dev = self.rows.windows(theirs, DEV)
        origins = np.intersect1d(dev.origins, self.scored)
        return Backtest(export, dev, origins).summary() if len(origins) else {}

    def review(self, export: Export) -> Review:
        layout = self.model.layout
        dev = self.rows.windows(layout, DEV)
        origins = dev.sample(CHECKED_EXAMPLES)
        linear, *estimates = self._members(filled(self.dev.history(origins)))
        trained = self.model.in_units(self.model.blended(linear, Estimates(*estimates))[0])
        trained = np.maximum(trained, self.model.floor.numpy())
        exported = export.run("serving_default", history=dev.history(origins))["forecast"]
        # Rounding to float32 goes by a value's size, which may be far above its deviation.
        unit = np.take(layout.deviation, layout.target_places) + 1e-2 * np.abs(trained).max(axis=(0, 1))
        expect_same("forecasts", exported / unit, trained / unit, tolerance=1e-2)

        means = np.take(layout.mean, layout.target_places)
        on_dev = Backtest(export, dev, self.scored, {MEAN: lambda _: means})
        test = self.rows.windows(layout, TEST, whole=True)
        shown = ("Test", Backtest(export, test, test.origins)) if len(test) else ("Dev", on_dev)
        return Review(on_dev.summary(), report_sections(*shown, self.times), _standing(on_dev))


def _standing(backtest: Backtest) -> Standing:
    errors = {name: figures["mse"] for name, figures in backtest.by_method().items()}
    trivial = min(errors.keys() & {LAST_VALUE, MEAN}, key=errors.__getitem__)
    is_better = errors[MODEL] < (1 - LEAST_GAIN) * errors[trivial]
    return Standing("standardised MSE", errors[MODEL], trivial, errors[trivial], is_better)


def _pinball(margin: Tensor, tail: float) -> Tensor:
    """Least when `margin` is negative for a share `tail` of the values."""
    return tail * margin + tf.nn.relu(-margin)
