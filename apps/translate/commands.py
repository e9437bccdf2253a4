"""`recurra translate`."""

import functools
from collections.abc import Iterable
from typing import Any

import click

from recurra.apps import console
from recurra.apps import translate as app
from recurra.apps.compare import compare as compare_cells
from recurra.apps.pipes import answer_as_they_come

pair_options = console.together(
    click.argument("data", metavar="PAIRS | SOURCE"),
    click.argument("target", required=False),
    console.once("--source-column", metavar="COL"),
    console.once("--target-column", metavar="COL"),
)
task_options = console.together(
    pair_options,
    click.option(
        "--dev", metavar="DATA", multiple=True, help="Pairs; or give it twice, source and then target."
    ),
    click.option(
        "--attention",
        type=click.Choice(app.ATTENTIONS, case_sensitive=False),
        help="[default: multiplicative]",
    ),
    console.pretrained_option,
    console.budget_options,
)
greedy_option = click.option(
    "--greedy", is_flag=True, help="Take the likeliest piece at each step, with no beam."
)


def _dev_files(dev: tuple[str, ...]) -> dict[str, Any]:
    if len(dev) > 2:
        raise click.UsageError("Give --dev once for pairs, or twice for source and target.")
    return dict(zip(("dev", "dev_target"), dev, strict=False))


@click.group()
def translate() -> None:
    """Translate text."""


@translate.command()
@task_options
@console.cell_option()
@console.output_options
def train(dev: tuple[str, ...], **options: Any) -> None:
    """Train on sentence pairs, and export a SavedModel."""
    print(app.train(started=console.STARTED, **_dev_files(dev), **options).path)


@translate.command()
@console.model_argument
@pair_options
@greedy_option
@console.encoding_option
@console.json_option
def evaluate(model: str, as_json: bool, **options: Any) -> None:
    """Score an export with sacreBLEU."""
    console.print_figures(app.load(model).evaluate(**options), as_json)


@translate.command()
@console.model_argument
@console.file_argument
@greedy_option
@console.text_option
@console.encoding_option
@console.json_option
def predict(model: str, file: str, greedy: bool, as_json: bool, **options: Any) -> None:
    """Translate each line of FILE, or of standard input."""
    translator = app.load(model)

    def print_answers(texts: Iterable[str]) -> None:
        for answer in translator.stream(texts, greedy):
            if as_json:
                console.print_json(answer)
            else:
                print(answer["translation"])

    answer_as_they_come(file, translator.texts_in(file, **options), print_answers)


@translate.command()
@task_options
@console.cell_option(multiple=True)
@console.json_option
def compare(cells: list[str], as_json: bool, dev: tuple[str, ...], **options: Any) -> None:
    """Train several cells under one budget, and print quality, time, latency and size."""
    compare_cells(functools.partial(app.train, **_dev_files(dev), **options), cells, as_json)
