"""Times exports through every interface, from start-up to steady state, on one input and on many.

python benchmarks/interfaces.py MODEL ... [--data FOLDER]

Text models read Multi30k's English training sentences. A forecaster reads a generated history.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import httpx
import numpy as np
from harness import DATA, in_own_process, median_seconds, print_table, run_recurra
from serving import running, serve_ours

MANY = 10_000


def write_inputs(model, folder, data):
    """Files of one input and of many, and one instance for a request."""
    metadata = json.loads(max(model.glob("**/assets.extra/recurra.json")).read_text("utf-8"))["metadata"]
    one = folder / "one.txt"
    many = folder / "many.txt"
    if metadata["app"] == "forecast":
        rows = np.random.default_rng(0).normal(
            metadata["mean"], metadata["deviation"], (MANY, len(metadata["mean"]))
        )
        instance = rows[: metadata["lookback"]].tolist()
        for path, part in ((one, instance), (many, rows)):
            np.savetxt(path, part, "%.3f", ",", header=",".join(metadata["columns"]), comments="")
    else:
        lines = (data / "multi30k/train.en").read_text("utf-8").splitlines()[:MANY]
        instance = lines[0]
        one.write_text(instance, "utf-8")
        many.write_text("\n".join(lines), "utf-8")
    return metadata["app"], one, many, instance


def in_python(app_name, model, instance, one, many):
    import importlib

    began = time.perf_counter()
    loaded = importlib.import_module(f"recurra.apps.{app_name}").load(model)
    load = time.perf_counter() - began
    (name,) = loaded.export.signatures["serving_default"].inputs
    loaded.export.run("serving_default", **{name: [instance]})
    first = time.perf_counter() - began - load
    session = median_seconds(lambda: loaded.export.run("serving_default", **{name: [instance]}))
    api = median_seconds(lambda: loaded.predict(one if app_name == "forecast" else instance))
    if app_name == "forecast":
        batch = np.float32([instance] * 256)
        rate = len(batch) / median_seconds(lambda: loaded.export.run("serving_default", history=batch))
    else:
        texts = Path(many).read_text("utf-8").splitlines()[: MANY // 4]
        rate = len(texts) / median_seconds(lambda: loaded.predict(texts), least=1)
    return load, first, session, api, rate


def over_http(model, instance):
    began = time.perf_counter()
    with running(serve_ours, model) as (port, _), httpx.Client(trust_env=False, timeout=60) as client:
        body = json.dumps({"instances": [instance]})

        def ask():
            client.post(f"http://127.0.0.1:{port}/v1/models/model:predict", content=body).raise_for_status()

        ask()
        return time.perf_counter() - began, median_seconds(ask)


def measure(model, data):
    with tempfile.TemporaryDirectory() as folder:
        app, one, many, instance = write_inputs(model, Path(folder), data)
        load, first, session, api, rate = in_own_process(
            in_python, app, str(model), instance, str(one), str(many)
        )
        (_, small, small_gib), (_, large, large_gib) = (
            run_recurra(app, "predict", model, f) for f in (one, many)
        )
    ready, request = over_http(model, instance)
    return {
        "": app,
        "Python: import and load, s": f"{load:.1f}",
        "first answer, s": f"{first:.2f}",
        "SavedModel: one input, ms": f"{1000 * session:.2f}",
        "Python: one input, ms": f"{1000 * api:.2f}",
        "Python: inputs a second": f"{rate:,.0f}",
        "command: one input, s and GiB": f"{small:.1f}, {small_gib:.2f}",
        f"command: {MANY:,} rows, s and GiB": f"{large:.1f}, {large_gib:.2f}",
        "HTTP: start to first answer, s": f"{ready:.1f}",
        "HTTP: one input, ms": f"{1000 * request:.2f}",
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--data", type=Path, default=DATA)
    arguments = parser.parse_args()
    columns = [measure(model, arguments.data) for model in arguments.models]
    header, *rows = ([name, *(column[name] for column in columns)] for name in columns[0])
    print_table(header, rows)
    print(f"recurra --help: {run_recurra('--help')[1]:.2f} s")


if __name__ == "__main__":
    main()
