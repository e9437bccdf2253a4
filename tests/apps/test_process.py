"""From Python, Recurra leaves its caller's process as it was."""

import inspect
import json
import os
import subprocess
import sys

import pytest

from recurra.apps import classify, cli, forecast, tag, translate

USE_AN_APP = """
import contextlib, csv, gc, json, logging, os, random, signal, sys
import numpy as np

def state():
    return [
        os.environ.get("KERAS_BACKEND"), os.environ.get("TF_FORCE_GPU_ALLOW_GROWTH"),
        gc.isenabled(), gc.get_freeze_count(), os.fstat(2).st_ino, csv.field_size_limit(),
        hash(random.getstate()), np.random.get_state()[1].tolist(),
        str(signal.getsignal(signal.SIGINT)), logging.getLogger("recurra").level,
    ]

gc.disable()
random.seed(5)
states = [state()]
from recurra.apps import classify
with contextlib.suppress(ValueError):
    classify.load("nowhere")
assert 'keras' not in sys.modules and 'keras.src.optimizers' not in sys.modules
states.append(state())
gc.enable()
import keras  # which itself draws from Python's generator
states.append(state())
with contextlib.suppress(ValueError):
    classify.train([], start_from="nowhere")
states.append(state())
print(json.dumps([*states, logging.getLogger("tensorflow").level]))
"""
IMPORT_LAYERS = """
import json, sys
import keras
before = set(sys.modules)
import recurra.layers
print(json.dumps(sorted(set(sys.modules) - before)))
"""


def run(script, folder, **environment):
    clean = {name: value for name, value in os.environ.items() if not name.startswith(("TF_", "KERAS_"))}
    command = [sys.executable, "-c", script]
    return json.loads(subprocess.check_output(command, cwd=folder, env=clean | environment))


def test_loading_and_training_change_no_setting(tmp_path):
    at_first, after_loading, before_training, after_training, log_level = run(USE_AN_APP, tmp_path)
    assert after_loading == at_first and after_training == before_training
    assert log_level < 40


def test_the_layers_load_nothing_but_keras_and_themselves(tmp_path):
    added = run(IMPORT_LAYERS, tmp_path)
    packages = {name.partition(".")[0] for name in added} - sys.stdlib_module_names
    assert packages <= {"recurra", "keras"} and not [name for name in added if "recurra.apps" in name]


@pytest.mark.parametrize("app", [classify, tag, translate, forecast])
def test_train_shows_the_options_of_its_command(app):
    shown = inspect.signature(app.train).parameters
    command = cli.recurra.commands[app.__name__.rpartition(".")[2]].commands["train"]
    assert shown.keys() - {"dev_target"} == {option.name for option in command.params}
    assert shown["seed"].default == 0 and shown["units"].default is None
