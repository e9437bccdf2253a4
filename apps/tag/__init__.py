"""Tagging: one tag for each word. See docs/tag.md."""

from recurra.apps.tag.options import Options
from recurra.apps.tag.predictor import Tagger
from recurra.apps.training.settings import taking

load = Tagger.load


@taking(Options)
def train(options: Options) -> Tagger:
    """Trains on a path, a list of (tokens, tags) or a DataFrame, and exports."""
    from recurra.apps.pipeline import train_and_publish
    from recurra.apps.tag.preparation import prepare

    return Tagger(*train_and_publish("tag", options, prepare))
