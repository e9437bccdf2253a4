"""`recurra tag`."""

import functools
import sys
from typing import Any

import click

from recurra.apps import console
from recurra.apps import tag as app
from recurra.apps.compare import compare as compare_cells
from recurra.apps.formats import (
    conllu_words,
    format_conllu,
    is_conllu,
    read_texts,
    reporting_skipped,
    retag_conllu,
)
from recurra.apps.predictor import alongside

column_option = click.option(
    "--column", metavar="NAME", help="Where the tags are: upos, xpos, feats or a column."
)
task_options = console.together(
    click.argument("data"),
    console.dev_option,
    column_option,
    click.option("--one-way", is_flag=True, help="Read left to right only, so that the export can stream."),
    console.pretrained_option,
    console.budget_options,
)


@click.group()
def tag() -> None:
    """Split text into words, and tag each."""


@tag.command()
@task_options
@console.cell_option()
@console.output_options
def train(**options: Any) -> None:
    """Train on tagged sentences, and export a SavedModel."""
    print(app.train(started=console.STARTED, **options).path)


@tag.command()
@console.model_argument
@click.argument("data")
@column_option
@console.encoding_option
@console.json_option
def evaluate(model: str, as_json: bool, **options: Any) -> None:
    """Score an export on tagged sentences: on their own tokens, and from raw text."""
    console.print_figures(app.load(model).evaluate(**options), as_json)


@tag.command()
@console.model_argument
@console.file_argument
@console.text_option
@console.encoding_option
@console.json_option
def predict(model: str, file: str, text: str | None, encoding: str, as_json: bool) -> None:
    """Tag each line of FILE, or of standard input, as CoNLL-U. CoNLL-U input keeps all but its tags."""
    tagger = app.load(model)
    if is_conllu(file, encoding):
        if as_json:
            for tokens, tags in alongside(conllu_words(file, encoding), tagger.stream_tags):
                console.print_json({"tokens": tokens, "tags": tags})
        else:
            sys.stdout.buffer.writelines(retag_conllu(file, tagger.tag_tokens, tagger.column, encoding))
        return
    texts = reporting_skipped(lambda skipped: read_texts(file, text=text, encoding=encoding, skipped=skipped))
    for number, answer in enumerate(tagger.stream(texts), 1):
        if as_json:
            console.print_json(answer)
        else:
            spans = list(zip(answer["start"], answer["end"], strict=True))
            sys.stdout.write(format_conllu(answer["text"], spans, answer["tags"], tagger.column, number))


@tag.command()
@task_options
@console.cell_option(multiple=True)
@console.json_option
def compare(cells: list[str], as_json: bool, **options: Any) -> None:
    """Train several cells under one budget, and print quality, time, latency and size."""
    compare_cells(functools.partial(app.train, **options), cells, as_json)
