"""Kills `classify train` at random moments, resumes it, and compares the result with an unbroken run.

Each run trains into a folder that already has a published version. Exits with 1 if any check fails.
"""

import argparse
import io
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import h5py
import numpy as np
from harness import print_table
from scaling import write_examples, write_texts

CLASSIFY = [sys.executable, "-m", "recurra.apps", "classify"]


def run(*arguments):
    done = subprocess.run([*CLASSIFY, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done


def kill_after(seconds, *arguments):
    """Says whether the command was still running, and so got SIGKILL."""
    try:
        subprocess.run([*CLASSIFY, *map(str, arguments)], capture_output=True, timeout=seconds, check=True)
    except subprocess.TimeoutExpired:
        return True
    return False


def weights(out):
    """The bytes of each weight in a run's Keras model."""
    found = {}

    def note(name, item):
        if isinstance(item, h5py.Dataset):
            found[name] = item[()].tobytes()

    with zipfile.ZipFile(out / "run/model.keras") as archive:
        h5py.File(io.BytesIO(archive.read("model.weights.h5"))).visititems(note)
    return found


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--rows", type=int, default=8000)
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--seed", type=int, default=0, help="picks the moments")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        data, texts, unbroken, out = (Path(folder, name) for name in ("a.csv", "b.txt", "unbroken", "out"))
        write_examples(data, options.rows)
        write_texts(texts, 50)
        train = ["train", data, "--epochs", options.epochs, "--out"]
        start = time.perf_counter()
        run(*train, unbroken)
        seconds = time.perf_counter() - start
        answers = run("predict", unbroken, texts, "--json").stdout

        # One moment in each equal slice of the run, so that start-up and export get their share.
        slices = np.arange(options.kills) + np.random.default_rng(options.seed).random(options.kills)
        results = []
        for moment in slices * seconds / options.kills:
            killed = False
            while not killed:
                shutil.rmtree(out, ignore_errors=True)
                shutil.copytree(unbroken / "1", out / "1")
                killed = kill_after(moment, *train, out)
                moment *= 1 if killed else 0.9  # this run was quicker than the first
            from_checkpoint = "Resuming at" in run(*train, out, "--resume").stderr
            new_versions = [path for path in out.glob("[0-9]*") if path.name != "1"]
            new_answers = {run("predict", version, texts, "--json").stdout for version in new_versions}
            checks = [
                contents(out / "1") == contents(unbroken / "1"),
                weights(out) == weights(unbroken),
                new_answers == {answers},
            ]
            results.append([killed, from_checkpoint, *checks])
            print(f"{moment:.1f} s of {seconds:.1f}: {results[-1]}", file=sys.stderr)

    header = ["runs", "killed", "resumed from a checkpoint", "earlier version intact", "same weights"]
    print_table([*header, "new versions answer alike"], [[options.kills, *np.sum(results, axis=0)]])
    sys.exit(0 if np.all(np.array(results)[:, 2:]) else 1)


if __name__ == "__main__":
    main()
