"""A server process over the small exports."""

import re
import shutil
import subprocess
import sys
from types import SimpleNamespace

import httpx
import pytest

SERVE = """
import logging, pathlib, sys
from recurra.apps.server import running as server
logging.basicConfig(level=logging.INFO, format="%(message)s", force=True)
server.POLL_SECONDS = 0.05
server.serve(pathlib.Path(sys.argv[1]), port=0)
"""


@pytest.fixture(scope="session")
def start_server(models, tmp_path_factory):
    """Starts a server process on its own copy of the models."""
    processes = []

    def start():
        root = shutil.copytree(models, tmp_path_factory.mktemp("served"), dirs_exist_ok=True)
        process = subprocess.Popen([sys.executable, "-c", SERVE, root], stderr=subprocess.PIPE, text=True)
        processes.append(process)
        url = next(found[0] for line in process.stderr if (found := re.search(r"http://127\S+", line)))
        client = httpx.Client(base_url=url, trust_env=False, timeout=60)
        return SimpleNamespace(root=root, process=process, url=url, client=client)

    yield start
    for process in processes:
        process.kill()
        process.communicate()


@pytest.fixture(scope="session")
def server(start_server):
    return start_server()
