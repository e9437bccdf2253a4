"""Users' files, Python data and TensorFlow Datasets, read as streams of examples."""

from .conllu import conllu_words, format_conllu, is_conllu, retag_conllu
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
    "LabelledText",
    "Pair",
    "Series",
    "SeriesRow",
    "SeriesStream",
    "Skipped",
    "Source",
    "TaggedSentence",
    "conllu_words",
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
    "retag_conllu",
    "stream_series_rows",
]
