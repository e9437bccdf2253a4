"""Times a `classify` export against a stock Keras model of the same sizes, in a session and over HTTP.

python benchmarks/serving.py DIR [--every-cell]        (the `--out` folder of a run)

The texts are banking77's test set. `--every-cell` times the session alone, with each cell in the model's place.
"""

import argparse
import contextlib
import csv
import dataclasses
import multiprocessing
import random
import socket
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from harness import DATA, in_own_process, median_seconds, print_table
from serving_clients import CLIENTS, send_requests

SIGNATURE = "serving_default"
ROUNDS = 3
REQUESTS = {"one sentence": (1, 200), "64 sentences": (64, 20)}  # texts in each, and how many


def read_texts(data, split):
    with Path(data, "banking77", f"{split}.csv").open(newline="", encoding="utf-8") as file:
        texts = [row["text"] for row in csv.DictReader(file)]
    random.Random(0).shuffle(texts)
    return texts


def stock_layer(cell, units):
    """Keras's own layer where it has one, or else its generic loop over the cell."""
    import keras

    from recurra.apps.modelling.sequences import layer_class

    if cell in ("lstm", "gru"):
        cell = f"keras-{cell}"
    layer = layer_class(cell)(units, return_sequences=True)
    return layer if cell.startswith("keras-") else keras.layers.RNN(layer.cell, return_sequences=True)


def export_stock(model, folder, data):
    """Exports an untrained stock model with the sizes of `model`, and describes the two."""
    import keras
    import tensorflow as tf

    from recurra.apps.serving.load import Export

    export = Export(model, app="classify")
    metadata = export.metadata
    settings = export.metadata["settings"]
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


def export_with_cell(model, folder, cell):
    """Publishes `model` with another cell, untrained: the time does not depend on the weights."""
    from recurra.apps.classify.network import SequenceNetwork
    from recurra.apps.classify.signatures import SequenceSignatures
    from recurra.apps.serving.endpoints import text_endpoint
    from recurra.apps.serving.export import publish
    from recurra.apps.serving.load import Export
    from recurra.apps.versions.earlier import load_earlier

    trained = load_earlier(model, SequenceNetwork).model
    metadata = Export(model).metadata
    other = SequenceNetwork(dataclasses.replace(trained.config, cell=cell))
    other.ngrams.set_weights(trained.ngrams.get_weights())
    metadata["settings"]["cell"] = cell
    endpoint = text_endpoint(SequenceSignatures(other.for_export()).classify)
    return publish(Path(folder), {SIGNATURE: endpoint}, metadata, lambda export: None)


def export_pairs(model, scratch, data, every_cell):
    """Names, each with a stock export and ours."""
    from recurra.apps.modelling.cells import STOCK_CELLS, cell_names

    cells = [cell for cell in cell_names() if cell not in STOCK_CELLS]
    ours = [export_with_cell(model, f"{scratch}/{cell}", cell) for cell in cells] if every_cell else [model]
    stocks = [f"{scratch}/stock-{i}" for i in range(len(ours))]
    return [(export_stock(a, b, data), b, str(a)) for a, b in zip(ours, stocks, strict=True)]


def time_session(model, data):
    """Seconds a request, for each of `REQUESTS`, with sentences as they come."""
    from recurra.apps.console.process import set_up_tensorflow

    set_up_tensorflow()
    from recurra.apps.serving.load import Export

    export = Export(model)
    texts = read_texts(data, "test")

    def seconds(size, count):
        requests = [texts[i * size : (i + 1) * size] for i in range(count)]
        return median_seconds(lambda: [export.run(SIGNATURE, text=request) for request in requests]) / count

    return [seconds(*sizes) for sizes in REQUESTS.values()]


def serve_ours(model, port):
    from recurra.apps.console.process import set_up_tensorflow

    set_up_tensorflow()
    from recurra.apps.server.running import serve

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

    app = FastAPI()
    export = Export(model)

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


def session_row(name, stock, ours, data, rounds):
    times = [[in_own_process(time_session, model, data) for model in (stock, ours)] for _ in range(rounds)]
    pairs = 1000 * np.min(times, axis=0).T
    return name, *(f"{theirs:.2f} / {mine:.2f} ms, {theirs / mine:.2f}x" for theirs, mine in pairs)


def print_http(ours, stock, texts):
    count = 10_000
    results = {}
    memory = []
    with running(serve_stock, stock) as (port, _):
        for name, path in (("stock, FastAPI `def`", "/def"), ("stock, FastAPI `async def`", "/async")):
            send_requests(port, path, texts, count // 10)
            results[name] = max(send_requests(port, path, texts, count // 2) for _ in range(ROUNDS))
    best_stock = max(results.values())[0]
    with running(serve_ours, ours) as (port, server):
        path = "/v1/models/model:predict"
        rounds = []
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
    parser.add_argument("model")
    parser.add_argument("--data", default=str(DATA))
    parser.add_argument("--every-cell", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        pairs = in_own_process(export_pairs, arguments.model, scratch, arguments.data, arguments.every_cell)
        rounds = 1 if arguments.every_cell else ROUNDS
        print_table(
            ["stock / ours", *REQUESTS], [session_row(*pair, arguments.data, rounds) for pair in pairs]
        )
        if not arguments.every_cell:
            print_http(arguments.model, pairs[0][1], read_texts(arguments.data, "test"))


if __name__ == "__main__":
    main()
