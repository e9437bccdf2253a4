"""`recurra tag`."""

import codecs
import functools
import itertools
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import click

from recurra.apps import tag as app
from recurra.apps.console import options as shared
from recurra.apps.console.compare import compare as compare_cells
from recurra.apps.console.pipes import answer_as_they_come
from recurra.apps.console.printing import print_figures, print_json
from recurra.apps.errors import UserError
from recurra.apps.formats import conllu_blocks, format_conllu, is_conllu
from recurra.apps.formats.text.conllu import Block
from recurra.apps.predictor import alongside
from recurra.apps.tag.predictor import Tagger

column_option = shared.together(
    shared.once("--column", metavar="NAME", help="Where the tags are: upos, xpos, feats or a column."),
    shared.once("--tag-names", metavar="O,B-PER,...", help="The names of the tags 0, 1 and so on."),
)
task_options = shared.together(
    click.argument("data"),
    shared.dev_option,
    column_option,
    click.option("--one-way", is_flag=True, help="Read left to right only, so that the export can stream."),
    shared.pretrained_option,
    shared.encoder_options,
    shared.budget_options,
)


@click.group()
def tag() -> None:
    """Split text into words, and tag each."""


@tag.command()
@task_options
@shared.cell_option()
@shared.output_options
def train(**options: Any) -> None:
    """Train on tagged sentences, and export a SavedModel."""
    print(app.train(**options).path)


@tag.command()
@shared.model_argument
@click.argument("data")
@column_option
@shared.encoding_option
@shared.json_option
def evaluate(model: str, as_json: bool, **options: Any) -> None:
    """Score an export on tagged sentences: on their own tokens, and from raw text."""
    print_figures(app.load(model).evaluate(**options), as_json)


@tag.command()
@shared.model_argument
@shared.file_argument
@shared.text_option
@shared.encoding_option
@shared.json_option
def predict(model: str, file: str, text: str | None, encoding: str, as_json: bool) -> None:
    """Tag each line of FILE, or of standard input, as CoNLL-U. CoNLL-U input keeps all but its tags."""
    tagger = app.load(model)
    if is_conllu(file, encoding):
        encoder = codecs.getincrementalencoder(encoding)()
        printer = functools.partial(_print_retagged, tagger, encoder, as_json)
        answer_as_they_come(file, conllu_blocks(file, encoding), printer)
    else:
        texts = tagger.texts_in(file, text=text, encoding=encoding)
        answer_as_they_come(
            file, texts, functools.partial(_print_tagged, tagger, itertools.count(1), as_json)
        )


def _print_tagged(tagger: Tagger, numbers: Iterator[int], as_json: bool, texts: Iterable[str]) -> None:
    for answer in tagger.stream(texts):
        if as_json:
            print_json(answer)
        else:
            spans = list(zip(answer["start"], answer["end"], strict=True))
            sys.stdout.write(
                format_conllu(answer["text"], spans, answer["tags"], tagger.column, next(numbers))
            )


def _print_retagged(
    tagger: Tagger, encoder: codecs.IncrementalEncoder, as_json: bool, blocks: Iterable[Block]
) -> None:
    place = tagger.conllu_place
    for block, tags in alongside(blocks, lambda ahead: tagger.stream_tags(block.forms for block in ahead)):
        if not as_json:
            try:
                sys.stdout.buffer.write(encoder.encode(block.retagged(tags, place)))
            except UnicodeEncodeError as error:
                raise UserError(f"The model's tags cannot be written in {error.encoding}.") from None
        elif tags:
            print_json({"tokens": block.forms, "tags": tags})


@tag.command()
@task_options
@shared.cell_option(multiple=True)
@shared.json_option
def compare(cells: list[str], as_json: bool, **options: Any) -> None:
    """Train several cells under one budget, and print quality, time, latency and size."""
    compare_cells(functools.partial(app.train, **options), cells, as_json)
