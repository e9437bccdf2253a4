import os
import subprocess
import sys
from pathlib import Path

import pytest

from recurra import layers
from recurra.apps.modelling.cells import cell_names
from recurra.apps.modelling.sequences import layer_class

ROOT = Path(__file__).parents[3]


def run(*arguments, **options):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("TF_")} | {
        "LC_ALL": "C",
        "PYTHONUTF8": "0",
    }
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        capture_output=True,
        encoding="utf-8",
        env=environment,
        **options,
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--help", "translate"),
        ("classify train x --cell lsmt", "--cell must be one of"),
        ("tag train x --epochs 0", "--epochs must be"),
        ("translate train x --attention sideways", "multiplicative"),
        ("classify predict nowhere", "does not exist"),
    ],
)
def test_help_and_mistakes_need_no_tensorflow(arguments, message):
    done = run("-X", "importtime", "-m", "recurra.apps", *arguments.split())
    assert message in done.stdout + done.stderr
    assert " tensorflow" not in done.stderr and "Traceback" not in done.stderr


def test_an_app_folder_is_a_command_and_bad_input_gets_one_line(tmp_path):
    (tmp_path / "a.csv").write_bytes(b"text,label\ngood,1\ncaf\xe9,2\n")
    done = run(ROOT / "apps/classify", "train", "a.csv", cwd=tmp_path)
    assert done.returncode == 1 and len(done.stderr.splitlines()) == 1
    assert "a.csv" in done.stderr and "3" in done.stderr and "--encoding" in done.stderr


def test_every_layer_is_a_cell_option():
    exported = {c for c in vars(layers).values() if isinstance(c, type) and hasattr(c, "cell_class")}
    assert exported <= set(map(layer_class, cell_names()))
