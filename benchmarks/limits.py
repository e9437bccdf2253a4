"""The worst inputs that the limits allow: their time and memory, and what they do to the server's other requests.

python benchmarks/limits.py FOLDER     # with the models of `recurra demo --out FOLDER`
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import psutil
from harness import print_table, run_recurra

SENTENCE = "We are going to the library tomorrow. "
# For each app, a text of a given size with as many tokens or sentences as can be, and the size to try.
WORST = {
    "classify": (lambda size: "!" * size, 2_000_000),
    "tag": (lambda size: "!" * size, 1_000_000),
    "translate": (lambda size: "No ! " * (size // 5 - 200) + "word " * 200, 2_000_000),
}
LOADS = {  # the model, and the instances of each request
    "a body of 16 MB": ("classify", [[[]] * 5_000_000]),
    "two translations of 95 KB": ("translate", [["No ! " * 19_000 + "word " * 200]] * 2),
    "six translations of 15 KB": ("translate", [[SENTENCE * 400]] * 6),
    "4,000 texts to tag": ("tag", [[SENTENCE * 25] * 4000]),
}


def print_growth(folder, scratch):
    rows = []
    for app, (text_of, most) in WORST.items():
        for size in (most // 10, most):
            (scratch / "text.txt").write_text(text_of(size), "utf-8")
            _, seconds, memory = run_recurra(app, "predict", folder / app, scratch / "text.txt")
            rows.append([app, f"{size:,}", f"{seconds:.0f}", f"{memory:.2f}"])
    print_table(["predict", "bytes", "seconds", "GiB"], rows)


def seconds_for(request, *arguments, **options):
    start = time.perf_counter()
    request(*arguments, **options)
    return time.perf_counter() - start


def waits_under(client, server, model, requests):
    """The longest that `/health` and a short translation take, and the most memory, while `requests` run."""
    bodies = [json.dumps({"instances": each}, separators=(",", ":")).encode() for each in requests]
    health = []
    short = []
    memory = []
    with ThreadPoolExecutor(len(bodies)) as pool:
        running = [pool.submit(client.post, f"/v1/models/{model}:predict", content=body) for body in bodies]
        while not all(request.done() for request in running):
            health.append(seconds_for(client.get, "/health"))
            short.append(
                seconds_for(client.post, "/v1/models/translate:predict", json={"instances": [SENTENCE]})
            )
            memory.append(server.memory_info().rss / 2**30)
    return [f"{1000 * max(health):.0f}", f"{1000 * max(short):.0f}", f"{max(memory):.2f}"]


def print_waits(folder):
    command = [sys.executable, "-m", "recurra.apps", "serve", folder, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = next(found[0] for line in process.stderr if (found := re.search(r"http://127\S+", line)))
            client = httpx.Client(base_url=url, timeout=600, trust_env=False)
            server = psutil.Process(process.pid)
            rows = [[name, *waits_under(client, server, *load)] for name, load in LOADS.items()]
        finally:
            process.kill()
    print_table(["beside", "slowest /health, ms", "slowest short translation, ms", "server's GiB"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    print_waits(folder)
    with tempfile.TemporaryDirectory() as scratch:
        print_growth(folder, Path(scratch))


if __name__ == "__main__":
    main()
