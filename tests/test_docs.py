"""Runs each page's examples in order, as a reader would."""

import io
import re
import shlex
import shutil
import sys
from pathlib import Path

import click
import pytest

from recurra.apps import cli, samples

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SLOW = {"train", "compare", "serve", "demo"}  # their arguments are checked here, and other tests run them


def examples(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


def commands(page):
    """Each `recurra` command's arguments, and whatever is piped into it."""
    for line in "".join(examples(page, "sh")).splitlines():
        if found := re.match(r"(?:(.*) \| |uv run )?recurra ([^#]*)", line):
            yield shlex.split(found[2]), shlex.split(found[1] or "")


def check_arguments(arguments):
    command = cli.recurra
    while isinstance(command, click.Group):
        command = command.commands[arguments[0]]
        arguments = arguments[1:]
    command.make_context(command.name, list(arguments))


def write_example_files():
    shutil.copy(samples.path("classify.tsv"), "test.csv")
    shutil.copy(samples.path("forecast.csv"), "turbine.csv")
    Path("sensor.csv").write_text("\n".join(Path("turbine.csv").read_text().splitlines()[:20]))
    Path("test.conllu").write_text("1\tHello\t_\tINTJ\t_\t_\t_\t_\t_\t_\n\n")
    Path("test.en").write_text("Good morning.\n")
    Path("test.de").write_text("Guten Morgen.\n")


def test_examples_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)  # one folder for all, as later pages use what earlier ones trained
    for page in PAGES:
        names = {}
        for example in examples(page, "python"):
            exec(compile(example, page.name, "exec"), names)

    write_example_files()
    for arguments, piped in (command for page in PAGES for command in commands(page)):
        check_arguments(arguments)
        if SLOW.isdisjoint(arguments[:2]):
            given = (
                b""
                if not piped
                else piped[1].encode()
                if piped[0] == "echo"
                else Path(piped[-1]).read_bytes()
            )
            monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(given)))
            capsys.readouterr()
            with pytest.raises(SystemExit, match="^0$"):
                cli.main(arguments)
            assert capsys.readouterr().out, arguments


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), (page.name, target)
