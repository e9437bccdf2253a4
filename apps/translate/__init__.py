"""Translation. See docs/translate.md."""

from recurra.apps.training.settings import taking
from recurra.apps.translate.options import Options
from recurra.apps.translate.predictor import Translator

load = Translator.load


@taking(Options)
def train(options: Options) -> Translator:
    """Trains on pairs (a path, a list or a DataFrame) or on two aligned files, and exports."""
    from recurra.apps.pipeline import train_and_publish
    from recurra.apps.translate.preparation import prepare

    return Translator(*train_and_publish("translate", options, prepare))
