import io
import logging
import sys

import pytest
import toy_exports

from recurra.apps.cli import main


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """A folder of small exports. Tests leave it as it is."""
    return toy_exports.publish_all(tmp_path_factory.mktemp("models"))


@pytest.fixture
def recurra(capsys, monkeypatch):
    """Runs the command line in this process, and returns what it printed. A failure raises `SystemExit`."""
    log = logging.getLogger("recurra")
    # The command line sets these, and later tests must not inherit them.
    for name in ("handlers", "propagate"):
        monkeypatch.setattr(log, name, getattr(log, name))

    def run(*arguments, stdin=""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        capsys.readouterr()
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as stop:
            if stop.code:
                raise
        return capsys.readouterr().out

    return run
