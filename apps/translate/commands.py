"""`recurra translate`."""

import functools
from collections.abc import Iterable
from typing import Any

import click

from recurra.apps import translate as app
from recurra.apps.console import options as shared
from recurra.apps.console.compare import compare as compare_cells
from recurra.apps.console.pipes import answer_as_they_come
from recurra.apps.console.printing import print_figures, print_json
from recurra.apps.translate.options import ATTENTIONS

pair_options = shared.together(
    click.argument("data", metavar="PAIRS | SOURCE"),
    click.argument("target", required=False),
    shared.once("--source-column", metavar="COL"),
    shared.once("--target-column", metavar="COL"),
)
task_options = shared.together(
    pair_options,
    click.option(
        "--dev", metavar="DATA", multiple=True, help="Pairs; or give it twice, source and then target."
    ),
    click.option(
        "--attention",
        type=click.Choice(ATTENTIONS, case_sensitive=False),
        help="[default: multiplicative]",
    ),
    shared.pretrained_option,
    shared.budget_options,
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
@shared.cell_option()
@shared.output_options
def train(dev: tuple[str, ...], **options: Any) -> None:
    """Train on sentence pairs, and export a SavedModel."""
    print(app.train(**_dev_files(dev), **options).path)


@translate.command()
@shared.model_argument
@pair_options
@greedy_option
@shared.encoding_option
@shared.json_option
def evaluate(model: str, as_json: bool, **options: Any) -> None:
    """Score an export with sacreBLEU."""
    print_figures(app.load(model).evaluate(**options), as_json)


@translate.command()
@shared.model_argument
@shared.file_argument
@greedy_option
@shared.text_option
@shared.encoding_option
@shared.json_option
def predict(model: str, file: str, greedy: bool, as_json: bool, **options: Any) -> None:
    """Translate each line of FILE, or of standard input."""
    translator = app.load(model)

    def print_answers(texts: Iterable[str]) -> None:
        for answer in translator.stream(texts, greedy):
            if as_json:
                print_json(answer)
            else:
                print(answer["translation"])

    answer_as_they_come(file, translator.texts_in(file, **options), print_answers)


@translate.command()
@task_options
@shared.cell_option(multiple=True)
@shared.json_option
def compare(cells: list[str], as_json: bool, dev: tuple[str, ...], **options: Any) -> None:
    """Train several cells under one budget, and print quality, time, latency and size."""
    compare_cells(functools.partial(app.train, **_dev_files(dev), **options), cells, as_json)
