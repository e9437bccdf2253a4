"""The `recurra` command. TensorFlow is imported only once a command needs it."""

import importlib
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from recurra.apps.console import process
from recurra.apps.console.options import model_argument
from recurra.apps.errors import UserError

APPS = ["classify", "tag", "translate", "forecast"]


def _commands_of(app: str) -> click.Group:
    return getattr(importlib.import_module(f"recurra.apps.{app}.commands"), app)


@click.group(commands=list(map(_commands_of, APPS)), context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="recurra")
def recurra() -> None:
    """Train, try and serve recurrent models."""


@recurra.command()
@click.option("--out", type=click.Path(path_type=Path), default="saved_models", show_default=True)
def demo(out: Path) -> None:
    """Train, export and try every app on the bundled samples."""
    from recurra.apps.demo import run_demo

    run_demo(out)


@recurra.command()
@click.argument("root", type=click.Path(exists=True, file_okay=False, path_type=Path), default="saved_models")
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", type=click.IntRange(0, 65535), default=8501, show_default=True)
def serve(root: Path, host: str, port: int) -> None:
    """Serve every model under ROOT, with TensorFlow Serving's REST API."""
    from recurra.apps.server import running

    running.serve(root, host, port)


@recurra.command()
@model_argument
@click.argument("out", metavar="OUT.tflite", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--int8", is_flag=True, help="Store the weights in 8 bits.")
def convert(model: str, out: Path, int8: bool) -> None:
    """Turn a one-way model's step into a LiteRT file."""
    from recurra.apps.serving.convert import convert as to_litert

    to_litert(Path(model), out, int8)
    print(out)


def main(arguments: Sequence[str] | None = None) -> None:
    process.set_up_output()
    process.set_up_tensorflow()
    arguments = sys.argv[1:] if arguments is None else arguments
    if {"train", "compare"}.intersection(arguments[1:2]):
        process.keep_freed_memory()
    try:
        recurra(arguments, prog_name="recurra")
    except UserError as error:
        sys.stdout.flush()
        sys.exit(f"Error: {error}")
