"""Kills, several devices and several workers, which each need processes of their own."""

import json
import os
import signal
import socket
import subprocess
import sys

import numpy as np
import pytest
import toy_task
from toy_task import pad, toy_data, train

from recurra.apps.serving.load import Export
from recurra.apps.versions.earlier import load_earlier

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")


@pytest.fixture
def start():
    """Starts a training process on the CPU, and makes sure that it does not outlive the test."""
    processes = []

    def start(out, cluster=None, **options):
        command = [sys.executable, toy_task.__file__, json.dumps({"out": str(out), **options})]
        environment = os.environ | ({"TF_CONFIG": json.dumps(cluster)} if cluster else {})
        pipe = subprocess.PIPE
        processes.append(subprocess.Popen(command, env=environment, stdout=pipe, stderr=pipe, text=True))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()


def finish(process, code=0):
    printed, errors = process.communicate(timeout=300)
    assert process.returncode == code, errors
    return json.loads(printed) if code == 0 else errors


def start_workers(start, *options):
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in (one, other)]}
    return [
        start(cluster={"cluster": cluster, "task": {"type": "worker", "index": index}}, **own)
        for index, own in enumerate(options)
    ]


def assert_same_model(one, other, atol=0.0):
    for a, b in zip(
        load_earlier(one / "run").model.get_weights(),
        load_earlier(other / "run").model.get_weights(),
        strict=True,
    ):
        np.testing.assert_allclose(a, b, rtol=0, atol=atol)


def test_resumes_exactly_after_kill_9(start, tmp_path):
    killed = start(tmp_path / "killed", signal=[signal.SIGKILL, 30])
    train(tmp_path / "unbroken")
    finish(killed, -signal.SIGKILL)
    train(tmp_path / "killed", resume=True)
    assert "Resuming at" in (tmp_path / "killed/run/train.log").read_text()
    assert_same_model(tmp_path / "killed", tmp_path / "unbroken")


def test_two_devices_train_the_model_that_one_does(start, tmp_path):
    options = {"dropout": 0.0, "batch_size": 269, "epochs": 12}  # one batch in two leaves a device idle
    two = start(tmp_path / "two", devices=2, **options)
    task, history = train(tmp_path / "one", **options)
    assert finish(two)["losses"] == pytest.approx(history.losses, abs=1e-3)
    assert_same_model(tmp_path / "two", tmp_path / "one", atol=1e-3)
    ids, _ = pad(list(toy_data()[1]))
    exported = Export(tmp_path / "two").run("serving_default", ids=ids)
    np.testing.assert_allclose(exported["logits"], task.model(ids), atol=1e-2)


def test_two_workers_survive_a_kill_and_a_sigterm(start, tmp_path):
    shared = {"out": tmp_path / "two", "dropout": 0.0, "resume": True}
    chief, other = start_workers(start, shared, shared | {"signal": [signal.SIGKILL, 25]})
    _, alone = train(tmp_path / "one", dropout=0.0)
    finish(other, -signal.SIGKILL)
    assert "Lost contact with another worker" in finish(chief, 1)

    for worker in start_workers(start, shared, shared | {"signal": [signal.SIGTERM, 10]}):
        assert "Add --resume" in finish(worker, 128 + signal.SIGTERM)

    for worker in start_workers(start, shared, shared):
        assert finish(worker)["losses"] == pytest.approx(alone.losses, abs=1e-3)
    assert_same_model(tmp_path / "two", tmp_path / "one", atol=1e-3)
    log = (tmp_path / "two/run/train.log").read_text()
    assert log.count("Resuming at") == 2 and log.count("100%") == 1  # only the chief writes
    assert sorted(path.name for path in tmp_path.glob("two/[!.]*")) == ["1", "run"]
