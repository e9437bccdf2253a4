import asyncio
import base64
import gzip
import json
import math
import shutil
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from recurra.apps.errors import UserError
from recurra.apps.server import offloading
from recurra.apps.server.api import create_app
from recurra.apps.server.catalog import Catalog
from recurra.apps.server.running import serve
from recurra.apps.serving import limits


def predict(server, model, body):
    content = body if isinstance(body, bytes) else json.dumps(body)
    return server.client.post(f"/v1/models/{model}:predict", content=content)


def states(server, model):
    statuses = server.client.get(f"/v1/models/{model}").json().get("model_version_status", [])
    return {status["version"]: status["state"] for status in statuses}


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


ROWS = {"predictions": [{"score": 0, "translation": "A"}, {"score": 0, "translation": "猫"}]}
COLUMNS = {"outputs": {"score": [0, 0], "translation": ["A", "猫"]}}
BINARY = {"b64": base64.b64encode(b"\xff\x00").decode()}
PAIR = {"x": 0.1, "y": [True, False]}


@pytest.mark.parametrize(
    ("model", "body", "reply"),
    [
        ("translate", {"instances": ["a", "猫"]}, ROWS),
        ("translate/versions/1", {"instances": [{"text": "a"}, {"text": "猫"}], "signature_name": ""}, ROWS),
        ("translate", {"instances": [{"b64": "YQ=="}, "猫"]}, ROWS),
        ("translate", {"instances": [{"b64": "YQ"}, "猫"]}, ROWS),
        ("translate", {"inputs": ["a", "猫"]}, COLUMNS),
        ("translate", {"inputs": {"text": ["a", "猫"]}}, COLUMNS),
        ("foreign", {"instances": [1, 2.0]}, {"predictions": [-0.5, 0.5]}),
        ("foreign", {"inputs": [1, 2.0]}, {"outputs": [-0.5, 0.5]}),
        ("foreign", {"signature_name": "pair", "instances": [PAIR]}, {"predictions": [PAIR]}),
        ("foreign", {"signature_name": "echo", "instances": [BINARY]}, {"predictions": [BINARY]}),
        (
            "foreign",
            {"signature_name": "total", "inputs": {"x": [1, 2], "n": 4}},
            {"outputs": {"n": 4, "sum": 3}},
        ),
        (
            "foreign",
            {"signature_name": "total", "inputs": {"x": [math.inf], "n": 4}},
            {"outputs": {"n": 4, "sum": math.inf}},
        ),
    ],
)
def test_replies_have_tensorflow_servings_shapes(server, model, body, reply):
    assert predict(server, model, body).json() == reply


def test_gzip_bodies_are_unpacked_up_to_the_limit(server):
    def send(content):
        return server.client.post(
            "/v1/models/translate:predict", content=content, headers={"Content-Encoding": "gzip"}
        )

    body = json.dumps({"instances": ["a", "猫"]}).encode()
    assert send(gzip.compress(body)).json() == ROWS
    assert send(gzip.compress(body.ljust(limits.BODY_BYTES + 1))).status_code == 413
    for broken in (body, b"", gzip.compress(body)[:-4], gzip.compress(body) + b"more"):
        assert (reply := send(broken)).status_code == 400 and "gzip" in reply.json()["error"]


@pytest.mark.parametrize(
    "request_line",
    [
        "POST /v1/models/tag",
        "POST /v1/models/tag:guess",
        "POST /v1/models/tag/versions/one:predict",
        "GET /v1/models/tag:predict",
        "GET /v1/models/tag/",
        "GET /v1/models",
        "DELETE /v1/models/tag",
    ],
)
def test_a_malformed_route_is_the_callers_fault(server, request_line):
    reply = server.client.request(*request_line.split())
    assert (reply.status_code, reply.json()) == (400, {"error": f"Malformed request: {request_line}"})


def test_status_metadata_and_health(server):
    available = {"version": "7", "state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}
    for path in ("/v1/models/foreign", "/v1/models/foreign/versions/7"):
        assert server.client.get(path).json() == {"model_version_status": [available]}
        reply = server.client.get(f"{path}/metadata").json()
        assert reply["model_spec"] == {"name": "foreign", "signature_name": "", "version": "7"}
        x = reply["metadata"]["signature_def"]["signature_def"]["serving_default"]["inputs"]["x"]
        assert x["dtype"] == "DT_FLOAT"
        assert x["tensor_shape"] == {"dim": [{"size": "-1", "name": ""}], "unknown_rank": False}
    assert server.client.get("/health").json()["models"]["foreign"] == 7
    assert "private.csv" not in server.client.get("/models").text


BAD_REQUESTS = [
    ("missing", {"instances": ["a"]}, 404, "missing is not loaded"),
    ("tag/versions/2", {"instances": ["a"]}, 404, "version 2 of tag"),
    ("tag", b"", 400, "not JSON"),
    ("tag", b'{"instances": ["\xff"]}', 400, "not JSON"),
    ("tag", ["a"], 400, "either"),
    ("tag", {"instances": ["a"], "inputs": ["a"]}, 400, "either"),
    ("tag", {"instances": []}, 400, "at least one"),
    ("tag", {"inputs": []}, 400, "at least one"),
    ("tag", {"instances": ["a"], "signature_name": ["step"]}, 400, "one of: serving_default"),
    ("tag", {"instances": [{"words": "a"}]}, 400, "keys: text"),
    ("tag", {"instances": [{"text": "a", "more": 1}]}, 400, "no keys but"),
    ("tag", {"instances": ["a", {"text": "b"}]}, 400, "not both"),
    ("tag", {"instances": [{"text": "b"}, "a"]}, 400, "not both"),
    ("tag", {"instances": [{"b64": "Y"}]}, 400, "valid Base64"),
    ("tag", {"instances": [{"b64": 1}]}, 400, "valid Base64"),
    ("tag", {"instances": ["a", 1]}, 400, "hold strings"),
    ("tag", {"instances": [["a"]]}, 400, "shape"),
    ("tag", {"instances": ["\ud800"]}, 400, "valid Unicode"),
    ("tag", {"instances": [{"b64": "?"}]}, 400, "valid Base64"),
    ("classify", {"instances": ["poison"]}, 400, "poisoned"),
    ("forecast", {"instances": [[[1, 2], [3, 4], [5]]]}, 400, "equal length"),
    ("foreign", {"instances": ["1"]}, 400, "hold numbers"),
    ("foreign", {"instances": [None]}, 400, "hold numbers"),
    ("foreign", {"instances": [1e300]}, 400, "does not fit"),
    ("foreign", {"signature_name": "total", "inputs": {"x": [1], "n": 1.5}}, 400, "whole numbers"),
    ("foreign", {"signature_name": "total", "inputs": {"x": [1], "n": 2**40}}, 400, "does not fit"),
    ("tag", {"inputs": ["a"] * (limits.ROWS + 1)}, 400, "limit is 4,096"),
    ("tag", {"instances": ["a" * (limits.TEXT_BYTES + 1)]}, 400, "limit is 100,000"),
    ("tag", {"instances": ["a" * limits.TEXT_BYTES] + ["a"] * 40}, 400, "fewer at a time"),
    ("tag", b'{"inputs": ' + b"[" * 100 + b"]" * 100 + b"}", 400, "nested too deeply"),
    ("tag", b"[" * 100_000, 400, "nested too deeply"),
]


@pytest.mark.parametrize(
    ("model", "body", "status", "message"), BAD_REQUESTS, ids=[bad[3] for bad in BAD_REQUESTS]
)
def test_a_bad_request_gets_an_error_that_names_the_cause(server, model, body, status, message):
    response = predict(server, model, body)
    assert response.status_code == status
    assert message in response.json()["error"]


def test_a_large_body_is_refused_whether_or_not_it_declares_its_size(server):
    body = b" " * (limits.BODY_BYTES + 1)
    for content in (body, iter([body])):
        assert server.client.post("/v1/models/tag:predict", content=content).status_code == 413


def test_loopback_answers_to_its_own_names_only(server):
    assert server.client.get("/health", headers={"Host": "localhost:8501"}).status_code == 200
    assert server.client.get("/health", headers={"Host": "other.invalid"}).status_code == 400


def test_a_full_queue_refuses_and_then_recovers(models, monkeypatch):
    monkeypatch.setattr(limits, "QUEUED_REQUESTS", 2)
    catalog = Catalog(models / "tag/1")  # a version folder serves under its parent's name
    catalog.refresh()

    async def ask(count):
        async with httpx.AsyncClient(transport=httpx.ASGITransport(create_app(catalog))) as client:
            url = "http://localhost/v1/models/tag:predict"
            body = {"instances": ["a"]}
            burst = await asyncio.gather(*(client.post(url, json=body) for _ in range(count)))
            return [response.status_code for response in (*burst, await client.post(url, json=body))]

    assert asyncio.run(ask(4)) == [200, 200, 429, 429, 200]


def test_versions_change_without_a_dropped_request(server, models):
    folder = server.root / "changing"
    stop = threading.Event()
    shutil.copytree(models / "translate/1", folder / "1")
    wait_for(lambda: states(server, "changing") == {"1": "AVAILABLE"})

    def keep_asking():
        codes = set()
        while not stop.wait(0.002):
            codes.add(predict(server, "changing", {"instances": ["a"]}).status_code)
        return codes

    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(keep_asking)
        try:
            shutil.copytree(models / "tag/1", folder / "2", ignore=shutil.ignore_patterns("saved_model.pb"))
            wait_for(lambda: states(server, "changing") == {"1": "AVAILABLE", "2": "END"})
            shutil.copy(models / "tag/1/saved_model.pb", folder / "2")  # a slow copy ends
            wait_for(lambda: states(server, "changing") == {"2": "AVAILABLE"})
            assert predict(server, "changing", {"inputs": ["a"]}).json()["outputs"]["tokens"] == [["a"]]
            shutil.rmtree(folder / "2")
            wait_for(lambda: states(server, "changing") == {"1": "AVAILABLE"})
        finally:
            stop.set()
    assert asking.result() == {200}
    shutil.rmtree(folder)
    wait_for(lambda: not states(server, "changing"))


def test_a_version_that_loads_but_fails_its_warmup_is_not_served(models, tmp_path):
    for version in "12":
        shutil.copytree(models / "tag/1", tmp_path / "tag" / version)
    shutil.copytree(models / "forecast/1/assets.extra", tmp_path / "tag/2/assets.extra", dirs_exist_ok=True)
    catalog = Catalog(tmp_path)
    catalog.refresh()
    assert catalog.models["tag"].version == 1


def test_a_request_in_progress_is_answered_before_shutdown(start_server):
    server = start_server()
    body = b'{"instances": ["a"]}'
    head = f"POST /v1/models/translate:predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n"
    with socket.create_connection(("127.0.0.1", server.client.base_url.port), timeout=60) as connection:
        connection.sendall(f"{head}Expect: 100-continue\r\n\r\n".encode())
        assert b"100 Continue" in connection.recv(100)
        server.process.send_signal(signal.SIGINT)
        time.sleep(0.3)
        connection.sendall(body)
        assert b'"translation":"A"' in connection.makefile("rb").read()
    assert server.process.wait(60) == 0
    assert "Traceback" not in server.process.stderr.read()


def test_a_missing_folder_or_taken_port_is_one_message(tmp_path):
    with pytest.raises(UserError, match="no such folder"):
        serve(tmp_path / "missing")
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(UserError, match="Cannot listen"):
        serve(tmp_path, port=taken.getsockname()[1])


@pytest.mark.parametrize("key", ["instances", "inputs"])
def test_large_bodies_and_replies_take_the_slow_roads_to_the_same_answers(server, key):
    texts = [f"{number} " * 100 + "end" for number in range(2000)]
    assert len(json.dumps(texts)) > offloading.THREADED_BODY_BYTES
    reply = server.client.post("/v1/models/tag:predict", json={key: texts}).json()
    tokens = (
        reply["outputs"]["tokens"] if key == "inputs" else [row["tokens"] for row in reply["predictions"]]
    )
    assert tokens == [text.split() for text in texts]
    refused = server.client.post("/v1/models/tag:predict", json={key: [[]] * 300_000})
    assert refused.status_code == 400 and "300,000 rows" in refused.json()["error"]
