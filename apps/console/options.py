"""The options and arguments that the apps' commands share."""

from collections.abc import Callable, Sequence
from typing import Any

import click

from recurra.apps.modelling.cells import cell_names, find_cell

Command = Callable[..., Any]


def together(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def once(*names: str, **attributes: Any) -> Callable[[Command], Command]:
    """An option that picks data. Given twice, it is refused, where click would keep the last in silence."""

    def single(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> str | None:
        if len(values) > 1:
            raise click.UsageError(f"Give {names[0]} only once. Received: {', '.join(map(repr, values))}.")
        return values[0] if values else None

    return click.option(*names, multiple=True, callback=single, **attributes)


def cell_option(multiple: bool = False, others: Sequence[str] = ()) -> Callable[[Command], Command]:
    def check(_: click.Context, __: click.Parameter, typed: Any) -> Any:
        return [find_cell(name, others) for name in typed] if multiple else typed and find_cell(typed, others)

    text = f"One of {', '.join([*cell_names(), *others])}."
    name = "cells" if multiple else "cell"
    return click.option(
        "--cell", name, metavar="NAME", multiple=multiple, required=multiple, callback=check, help=text
    )


encoding_option = click.option(
    "--encoding", metavar="NAME", default="utf-8", help="Of the files. [default: utf-8]"
)
text_option = once("--text", metavar="COL", help="The column of texts, if it is not obvious.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
pretrained_option = click.option(
    "--pretrained",
    metavar="HUB_NAME|FOLDER|FILE",
    help="Start from a Hugging Face model's or a file's embeddings.",
)
encoder_options = together(
    once(
        "--encoder",
        metavar="HUB_NAME|FOLDER",
        help="Read text through a frozen Transformer, which is exported too.",
    ),
    once(
        "--teacher",
        metavar="ENCODER|MODEL",
        help="Learn from a larger model's answers, and export only the small one.",
    ),
    once(
        "--unlabelled",
        metavar="FILE",
        help="Text for the teacher to label. [default: changed copies of DATA]",
    ),
)
# Left out, these are worked out from the data.
budget_options = together(
    encoding_option,
    click.option("--seed", type=int, default=0, help="[default: 0]"),
    click.option("--units", type=int, help="Width of each recurrent layer."),
    click.option("--layers", type=int, help="Number of recurrent layers."),
    click.option("--dropout", type=float),
    click.option("--batch-size", type=int, help="Examples in a batch."),
    click.option("--learning-rate", type=float, help="The peak of the schedule."),
    click.option("--epochs", type=int),
    click.option("--minutes", type=float, help="A time budget, which the schedule fits itself to."),
)
output_options = together(
    click.option("--out", metavar="DIR", help="Gets DIR/1, DIR/2, ... [default: saved_models/APP]"),
    click.option("--resume", is_flag=True, help="Go on from the checkpoint in --out, or say why not."),
    once("--from", "start_from", metavar="MODEL", help="Continue training an earlier model."),
)
dev_option = once("--dev", metavar="DATA", help="Data to choose the best model on. [default: a part of DATA]")
model_argument = click.argument("model", type=click.Path(exists=True, file_okay=False))
file_argument = click.argument("file", default="-")
