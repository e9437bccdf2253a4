"""Text classification. See docs/classify.md."""

from recurra.apps.classify.options import Options
from recurra.apps.classify.predictor import Classifier
from recurra.apps.training.settings import taking

load = Classifier.load


@taking(Options)
def train(options: Options) -> Classifier:
    """Trains on a path, a list of (text, label) or a DataFrame, and exports."""
    from recurra.apps.classify.preparation import prepare
    from recurra.apps.pipeline import train_and_publish

    return Classifier(*train_and_publish("classify", options, prepare))
