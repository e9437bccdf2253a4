"""Clients for `serving.py`. They share the machine with the server, so they do as little as they can."""

import asyncio
import itertools
import json
import re
import time

import numpy as np
import uvloop

CLIENTS = 32
CONTENT_LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)


def http_request(path, text):
    body = json.dumps({"instances": [text]})
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    return f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode()


class Client(asyncio.Protocol):
    """Sends its next request as soon as it has the answer to the last."""

    def __init__(self, requests, seconds):
        self.requests = requests
        self.seconds = seconds
        self.received = b""
        self.finished = asyncio.get_running_loop().create_future()

    def connection_made(self, transport):
        self.transport = transport
        self.send()

    def send(self):
        if request := next(self.requests, None):
            self.sent = time.perf_counter()
            self.transport.write(request)
        else:
            self.finished.set_result(None)
            self.transport.close()

    def data_received(self, data):
        self.received += data
        head, blank, body = self.received.partition(b"\r\n\r\n")
        if not blank or len(body) < int(CONTENT_LENGTH.search(head)[1]):
            return
        if not head.startswith(b"HTTP/1.1 200"):
            self.transport.close()
            return
        self.seconds.append(time.perf_counter() - self.sent)
        self.received = b""
        self.send()

    def connection_lost(self, error):
        if not self.finished.done():
            self.finished.set_exception(RuntimeError(f"A request failed: {error or self.received}"))


def send_requests(port, path, texts, count):
    """Sends `count` one-text requests to loopback. Returns requests a second, and p50 and p99 in seconds."""
    requests = itertools.islice(itertools.cycle([http_request(path, text) for text in texts]), count)
    seconds = []

    async def run_client():
        loop = asyncio.get_running_loop()
        _, client = await loop.create_connection(lambda: Client(requests, seconds), "127.0.0.1", port)
        await client.finished

    async def run_all():
        await asyncio.gather(*(run_client() for _ in range(CLIENTS)))

    start = time.perf_counter()
    uvloop.run(run_all())
    return count / (time.perf_counter() - start), *np.percentile(seconds, [50, 99])
