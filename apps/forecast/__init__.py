"""Forecasting: the next rows of a table of measurements, with intervals. See docs/forecast.md."""

from functools import partial

from recurra.apps.forecast.options import Options
from recurra.apps.forecast.predictor import Forecaster
from recurra.apps.forecast.request import read_request
from recurra.apps.training.settings import taking

load = Forecaster.load


@taking(Options)
def train(options: Options) -> Forecaster:
    """Trains on a path, a list of rows or a DataFrame, and exports."""
    # Mistakes show before TensorFlow is imported, unless the --from model has a say in how to read.
    request = None if options.start_from else read_request(options)
    from recurra.apps.forecast.preparation import prepare
    from recurra.apps.pipeline import train_and_publish

    return Forecaster(*train_and_publish("forecast", options, partial(prepare, request=request)))
