"""Users' files, Python data and TensorFlow Datasets, read as streams of examples."""

from .conllu import format_conllu, is_conllu, retag_conllu
from .labelled import LabelledText, read_labelled
from .pairs import Pair, read_pairs
from .skipped import Skipped
from .sources import Source
from .spacing import TaggedSentence
from .tagged import read_tagged
from .texts import read_texts
from .tfds import dev_source, evaluation_source

__all__ = [
    "LabelledText",
    "Pair",
    "Skipped",
    "Source",
    "TaggedSentence",
    "dev_source",
    "evaluation_source",
    "format_conllu",
    "is_conllu",
    "read_labelled",
    "read_pairs",
    "read_tagged",
    "read_texts",
    "retag_conllu",
]
