"""`recurra classify`."""

import functools
from collections.abc import Iterable
from typing import Any

import click

from recurra.apps import classify as app
from recurra.apps import console
from recurra.apps.compare import compare as compare_cells
from recurra.apps.pipes import answer_as_they_come

label_option = console.once("--label", metavar="COL", help="The column of labels, if it is not obvious.")
task_options = console.together(
    click.argument("data"),
    console.dev_option,
    console.text_option,
    label_option,
    click.option("--pooling", type=click.Choice(app.POOLINGS, case_sensitive=False), help="[default: max]"),
    click.option("--multi-label", is_flag=True, help="A text may have any number of labels."),
    console.pretrained_option,
    console.budget_options,
)


@click.group()
def classify() -> None:
    """Give each text a label."""


@classify.command()
@task_options
@console.cell_option()
@console.output_options
def train(**options: Any) -> None:
    """Train on labelled texts or trees, and export a SavedModel."""
    print(app.train(started=console.STARTED, **options).path)


@classify.command()
@console.model_argument
@click.argument("data")
@console.text_option
@label_option
@console.encoding_option
@console.json_option
def evaluate(model: str, as_json: bool, **options: Any) -> None:
    """Score an export on labelled texts."""
    console.print_figures(app.load(model).evaluate(**options), as_json)


@classify.command()
@console.model_argument
@console.file_argument
@console.text_option
@console.encoding_option
@console.json_option
def predict(model: str, file: str, as_json: bool, **options: Any) -> None:
    """Print the label and score of each line or row of FILE, or of standard input."""
    classifier = app.load(model)

    def print_answers(texts: Iterable[str]) -> None:
        for answer in classifier.stream(texts):
            if as_json:
                console.print_json(answer)
            else:
                labels = ",".join(answer.get("labels", [answer["label"]]))
                print(f"{console.one_line(labels)}\t{answer['score']:.4f}")

    answer_as_they_come(file, classifier.texts_in(file, **options), print_answers)


@classify.command()
@task_options
@console.cell_option(multiple=True)
@console.json_option
def compare(cells: list[str], as_json: bool, **options: Any) -> None:
    """Train several cells under one budget, and print quality, time, latency and size."""
    compare_cells(functools.partial(app.train, **options), cells, as_json)
