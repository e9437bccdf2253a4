"""Times `classify` exports against stock Keras models of the same sizes, in a session and over HTTP.

Give one model for each cell to compare; the first is also served. The texts are banking77's test set.
"""

import argparse
import contextlib
import csv
import multiprocessing
import random
import socket
import tempfile
import time
from pathlib import Path

import psutil
from harness import DATA, in_own_process, median_seconds, print_table
from serving_clients import CLIENTS, send_requests

SIGNATURE = "serving_default"
ROUNDS = 3


def read_texts(data, split):
    with Path(data, "banking77", f"{split}.csv").open(newline="", encoding="utf-8") as file:
        texts = [row["text"] for row in csv.DictReader(file)]
    random.Random(0).shuffle(texts)
    return texts


def stock_layer(cell, units):
    """Keras's own layer where it has one, or else its generic loop over the cell."""
    import keras

    import recurra.layers

    name = cell.removeprefix("keras-").replace("-", "").replace("_", "")
    if name in ("lstm", "gru"):
        return getattr(keras.layers, name.upper())(units, return_sequences=True)
    names = {key.lower(): value for key, value in vars(recurra.layers).items()}
    cell_class = names.get(f"{name}cell") or names[f"{name}lstmcell"]
    return keras.layers.RNN(cell_class(units), return_sequences=True)


def export_stock(model, folder, data):
    """Exports an untrained stock model with the sizes of `model`, and describes the two."""
    import keras
    import tensorflow as tf

    from recurra.apps.serving.load import Export

    export = Export(model, app="classify")
    metadata, settings = export.metadata, export.metadata["settings"]
    vectorizer = keras.layers.TextVectorization(metadata["vocabulary_size"])
    vectorizer.adapt(read_texts(data, "train"))
    text = keras.Input((), dtype="string", name="text")
    ids = vectorizer(text)
    mask = keras.ops.not_equal(ids, 0)
    x = keras.layers.Embedding(metadata["vocabulary_size"], metadata["embedding_width"])(ids)
    for _ in range(settings["layers"]):
        x = keras.layers.Bidirectional(stock_layer(settings["cell"], settings["units"]))(x, mask=mask)
    classes = export.run(SIGNATURE, text=["a"])["probabilities"].shape[1]
    pooled = keras.layers.GlobalAveragePooling1D()(x, mask=mask)
    stock = keras.Model(text, keras.layers.Dense(classes, "softmax")(pooled))
    stock.export(folder, input_signature=[tf.TensorSpec([None], tf.string, "text")], verbose=False)
    return f"{settings['cell']}, {settings['layers']} x {settings['units']}"


def time_session(model, data, batch_size, batches):
    """Seconds a batch, over that many batches of sentences as they come."""
    from recurra.apps.serving.load import Export

    export, texts = Export(model), read_texts(data, "test")
    requests = [texts[i * batch_size : (i + 1) * batch_size] for i in range(batches)]
    return median_seconds(lambda: [export.run(SIGNATURE, text=request) for request in requests]) / batches


def serve_ours(model, port):
    from recurra.apps.startup import import_tensorflow

    import_tensorflow()
    from recurra.apps.serving.server import serve

    with tempfile.TemporaryDirectory() as root:
        Path(root, "model").symlink_to(Path(model).resolve())
        serve(Path(root), port=port)


def serve_stock(model, port):
    """Both kinds of plain handler: FastAPI runs one in its thread pool and the other on the event loop."""
    import uvicorn
    from fastapi import FastAPI
    from pydantic import BaseModel

    from recurra.apps.serving.load import Export

    class Body(BaseModel):
        instances: list[str]

    app, export = FastAPI(), Export(model)

    @app.post("/def")
    def predict(body: Body) -> dict[str, list[list[float]]]:
        (probabilities,) = export.run(SIGNATURE, text=body.instances).values()
        return {"predictions": probabilities.tolist()}

    @app.post("/async")
    async def predict_on_the_loop(body: Body) -> dict[str, list[list[float]]]:
        return predict(body)

    uvicorn.run(app, port=port, log_level="warning", access_log=False)


@contextlib.contextmanager
def running(serve, model):
    """Yields the port and process of a server on loopback."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    process = multiprocessing.get_context("spawn").Process(target=serve, args=(model, port))
    process.start()
    try:
        server = psutil.Process(process.pid)
        while not any(connection.status == psutil.CONN_LISTEN for connection in server.net_connections()):
            assert process.is_alive(), "The server did not start."
            time.sleep(0.2)
        yield port, server
    finally:
        process.terminate()
        process.join()


def session_rows(name, ours, stock, data, quick):
    for label, sizes in (
        ("one sentence", (1, 20 if quick else 200)),
        ("ragged 64", (64, 2 if quick else 20)),
    ):
        rounds = [
            [in_own_process(time_session, model, data, *sizes) for model in (stock, ours)]
            for _ in range(1 if quick else ROUNDS)
        ]
        theirs, mine = map(min, zip(*rounds, strict=True))
        yield name, label, f"{1000 * theirs:.2f}", f"{1000 * mine:.2f}", f"{theirs / mine:.2f}x"


def print_http(ours, stock, texts, quick):
    count, results, memory = 200 if quick else 10_000, {}, []
    with running(serve_stock, stock) as (port, _):
        for name, path in (("stock, FastAPI `def`", "/def"), ("stock, FastAPI `async def`", "/async")):
            send_requests(port, path, texts, count // 10)
            results[name] = max(send_requests(port, path, texts, count // 2) for _ in range(ROUNDS))
    best_stock = max(results.values())[0]
    with running(serve_ours, ours) as (port, server):
        path, rounds = "/v1/models/model:predict", []
        send_requests(port, path, texts, count // 10)
        for _ in range(10):
            rounds.append(send_requests(port, path, texts, count))
            memory.append(f"{server.memory_info().rss / 2**20:.0f}")
        results["`recurra serve`"] = max(rounds[:ROUNDS])
    print_table(
        [f"{CLIENTS} clients", "requests/s", "p50 ms", "p99 ms", "against the best stock"],
        [
            (name, f"{rate:,.0f}", f"{1000 * p50:.1f}", f"{1000 * p99:.1f}", f"{rate / best_stock:.2f}x")
            for name, (rate, p50, p99) in results.items()
        ],
    )
    print_table(["requests", *(f"{count * (i + 1):,}" for i in range(10))], [("resident MiB", *memory)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", metavar="CLASSIFY_MODEL")
    parser.add_argument("--data", default=str(DATA))
    parser.add_argument("--quick", action="store_true", help="only show that the script works")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        stocks, rows = [f"{scratch}/{i}" for i in range(len(arguments.models))], []
        for ours, stock in zip(arguments.models, stocks, strict=True):
            name = in_own_process(export_stock, ours, stock, arguments.data)
            rows += session_rows(name, ours, stock, arguments.data, arguments.quick)
        print_table(["model", "request", "stock ms", "ours ms", "speed-up"], rows)
        print_http(arguments.models[0], stocks[0], read_texts(arguments.data, "test"), arguments.quick)


if __name__ == "__main__":
    main()
