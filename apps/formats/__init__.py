"""Users' files, Python data and TensorFlow Datasets, read as streams of examples."""

from recurra.apps.formats.series.stream import SeriesRow, SeriesStream, stream_series_rows
from recurra.apps.formats.series.whole import Series, read_series
from recurra.apps.formats.skipped import Skipped, reported, reporting_skipped
from recurra.apps.formats.sources import Source
from recurra.apps.formats.tables.choices import Choices
from recurra.apps.formats.tables.tfds import dev_source, evaluation_source
from recurra.apps.formats.tables.writing import csv_line
from recurra.apps.formats.text.conllu import conllu_blocks, format_conllu, is_conllu
from recurra.apps.formats.text.labelled import LabelledText, read_labelled
from recurra.apps.formats.text.pairs import Pair, read_pairs
from recurra.apps.formats.text.spacing import TaggedSentence
from recurra.apps.formats.text.tagged import read_tagged
from recurra.apps.formats.text.texts import read_texts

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
