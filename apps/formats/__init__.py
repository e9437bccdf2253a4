"""Users' files, Python data and TensorFlow Datasets, read as streams of examples."""

from .choices import Choices
from .conllu import conllu_blocks, format_conllu, is_conllu
from .labelled import LabelledText, read_labelled
from .pairs import Pair, read_pairs
from .series import Series, read_series
from .series_stream import SeriesRow, SeriesStream, stream_series_rows
from .skipped import Skipped, reported, reporting_skipped
from .sources import Source
from .spacing import TaggedSentence
from .tagged import read_tagged
from .texts import read_texts
from .tfds import dev_source, evaluation_source
from .writing import csv_line

__all__ = [
    "Choices",
    "LabelledText",
    "Pair",
    "Series",
    "SeriesRow",
    "SeriesStream",
    "Skipped",
    "Source",
    "TaggedSentence",
    "conllu_blocks",
    "csv_line",
    "dev_source",
    "evaluation_source",
    "format_conllu",
    "is_conllu",
    "read_labelled",
    "read_pairs",
    "read_series",
    "read_tagged",
    "read_texts",
    "reported",
    "reporting_skipped",
    "stream_series_rows",
]
