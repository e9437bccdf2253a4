"""What the benchmarks share: a process for each contender, timing, and Markdown tables."""

import itertools
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
# By default glibc hands large tensors back to the system, and PyTorch then spends up to half its time on page faults.
TORCH_SETTINGS = {"MALLOC_MMAP_THRESHOLD_": str(2**30), "MALLOC_TRIM_THRESHOLD_": str(2**32)}


def in_own_process(function, *arguments, environment=None):
    """Calls a top-level function of a benchmark script in a new process. Arguments and result are JSON."""
    script = Path(function.__code__.co_filename).resolve()
    call = f"import json, {script.stem} as m; print(json.dumps(m.{function.__name__}(*json.loads(input()))))"
    environment = os.environ | (environment or {})
    paths = [str(script.parent), *filter(None, [environment.get("PYTHONPATH")])]
    done = subprocess.run(
        [sys.executable, "-c", call],
        input=json.dumps(arguments),
        env=environment | {"PYTHONPATH": os.pathsep.join(paths)},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])


def run_recurra(*arguments):
    """Runs the command line. Returns what it printed, its seconds, and its peak memory in GiB."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "recurra.apps", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Failed: {' '.join(command)}")
    return output, time.perf_counter() - start, usage.ru_maxrss / 2**20


def median_seconds(run, seconds=0.5, least=3):
    """The median time of `run`, after one call to warm up."""
    run()
    times = []
    while len(times) < least or sum(times) < seconds:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def print_table(header, rows):
    for row in itertools.chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
