"""Forecasts with an exported model."""

import logging
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from recurra.apps.errors import UserError
from recurra.apps.forecast.backtest import Backtest
from recurra.apps.forecast.baselines import fitted_methods
from recurra.apps.forecast.config import Metadata
from recurra.apps.forecast.layout import Layout, read
from recurra.apps.forecast.split import Split, split_ends
from recurra.apps.forecast.windows import Windows
from recurra.apps.formats import Source
from recurra.apps.predictor import Predictor

if TYPE_CHECKING:
    import pandas as pd

SUFFIXES = {"forecast": "", "lower": "_lower", "upper": "_upper"}


class Forecaster(Predictor):
    """`reading` is `time`, `day_first`, `decimal`, `missing` and `encoding`, as `read_series` takes them."""

    app = "forecast"

    @cached_property
    def metadata(self) -> Metadata:
        return Metadata.from_dict(self.export.metadata)

    @cached_property
    def layout(self) -> Layout:
        return Layout.from_dict(self.export.metadata)

    def predict(self, data: Source, **reading: Any) -> pd.DataFrame:
        """The rows that follow `data`: their times, and each target with `_lower` and `_upper`.

        At horizon 0, an estimate for each row of `data` that has an input.
        """
        import pandas as pd

        layout = self.layout
        series = read(data, **self._reading(reading))
        values = layout.values_of(series, need_targets=False)
        windows = Windows(values, layout, 0, len(values))
        if layout.horizon:
            self._check_history(values)
            origins = np.array([len(values)])
            times = series.next_times(layout.horizon)
        else:
            origins = np.flatnonzero(~np.isnan(values).all(axis=1))
            times = series.times_at(origins)
        answers = [
            self.export.run("serving_default", history=windows.history(c)) for c in windows.chunks(origins)
        ]
        numbers = np.stack(
            [np.concatenate([answer[name] for answer in answers]) for name in SUFFIXES], axis=-1
        )
        names = [target + suffix for target in layout.targets for suffix in SUFFIXES.values()]
        table = pd.DataFrame(numbers.reshape(len(times), -1), columns=names)
        table.insert(0, series.time_name or "row", times, allow_duplicates=True)
        return table

    def evaluate(self, data: Source, split: Split | None = None, **reading: Any) -> dict[str, Any]:
        """A rolling backtest on the rows that training did not see, or on the TEST part of `split`."""
        layout = self.layout
        series = read(data, **self._reading(reading))
        values = layout.values_of(series)
        if split is None:
            first, stop = self.metadata.seen.unseen_rows(series, values)
            if first >= stop:
                raise UserError(
                    "No row is later than those that the model was trained on. Give newer rows, "
                    "or choose the rows to score with --split: 0,0,1 scores them all."
                )
        else:
            _, first, stop = split_ends(split, len(values))
        windows = Windows(values, layout, first, stop, whole=True)
        if not len(windows):
            raise UserError(
                f"Nothing can be scored in rows {first + 1:,} to {stop:,}: a forecast needs "
                f"{layout.lookback} rows of history, and {layout.steps} to compare with."
            )
        return Backtest(self.export, windows, windows.origins, fitted_methods(windows, first)).figures()

    def _reading(self, given: dict[str, Any]) -> dict[str, Any]:
        return self.layout.series_options(self.metadata.reading) | given

    def _check_history(self, values: np.ndarray) -> None:
        layout = self.layout
        if len(values) < layout.lookback:
            raise UserError(
                f"The model reads the last {layout.lookback} rows, and the data has {len(values)}."
            )
        for name, column in zip(layout.targets, values[:, layout.target_places].T, strict=True):
            if stale := int(np.isnan(column[::-1]).argmin()):
                if stale >= layout.lookback:
                    raise UserError(f"{name!r} has no value in the last {layout.lookback} rows.")
                logging.getLogger("recurra").warning(
                    f"{name!r} has no value in the last {stale} of the rows. The forecast starts after them."
                )
