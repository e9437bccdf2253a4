"""`recurra classify`."""

import functools
from collections.abc import Iterable
from typing import Any

import click

from recurra.apps import classify as app
from recurra.apps.classify.options import POOLINGS
from recurra.apps.console import options as shared
from recurra.apps.console.compare import compare as compare_cells
from recurra.apps.console.pipes import answer_as_they_come
from recurra.apps.console.printing import one_line, print_figures, print_json

label_option = shared.once("--label", metavar="COL", help="The column of labels, if it is not obvious.")
task_options = shared.together(
    click.argument("data"),
    shared.dev_option,
    shared.text_option,
    label_option,
    click.option("--pooling", type=click.Choice(POOLINGS, case_sensitive=False), help="[default: max]"),
    click.option("--multi-label", is_flag=True, help="A text may have any number of labels."),
    shared.pretrained_option,
    shared.encoder_options,
    shared.budget_options,
)


@click.group()
def classify() -> None:
    """Give each text a label."""


@classify.command()
@task_options
@shared.cell_option()
@shared.output_options
def train(**options: Any) -> None:
    """Train on labelled texts or trees, and export a SavedModel."""
    print(app.train(**options).path)


@classify.command()
@shared.model_argument
@click.argument("data")
@shared.text_option
@label_option
@shared.encoding_option
@shared.json_option
def evaluate(model: str, as_json: bool, **options: Any) -> None:
    """Score an export on labelled texts."""
    print_figures(app.load(model).evaluate(**options), as_json)


@classify.command()
@shared.model_argument
@shared.file_argument
@shared.text_option
@shared.encoding_option
@shared.json_option
def predict(model: str, file: str, as_json: bool, **options: Any) -> None:
    """Print the label and score of each line or row of FILE, or of standard input."""
    classifier = app.load(model)

    def print_answers(texts: Iterable[str]) -> None:
        for answer in classifier.stream(texts):
            if as_json:
                print_json(answer)
            else:
                labels = ",".join(answer.get("labels", [answer["label"]]))
                print(f"{one_line(labels)}\t{answer['score']:.4f}")

    answer_as_they_come(file, classifier.texts_in(file, **options), print_answers)


@classify.command()
@task_options
@shared.cell_option(multiple=True)
@shared.json_option
def compare(cells: list[str], as_json: bool, **options: Any) -> None:
    """Train several cells under one budget, and print quality, time, latency and size."""
    compare_cells(functools.partial(app.train, **options), cells, as_json)
