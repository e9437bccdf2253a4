"""`recurra serve`: every model under a folder, over TensorFlow Serving's REST API."""

import contextlib
import gc
import ipaddress
import logging
import socket
import threading
from collections.abc import Iterator
from pathlib import Path

import uvicorn
from starlette.middleware.trustedhost import TrustedHostMiddleware

from recurra.apps.errors import UserError
from recurra.apps.server.api import create_app
from recurra.apps.server.catalog import Catalog

logger = logging.getLogger("recurra")

POLL_SECONDS = 1.0
SHUTDOWN_SECONDS = 30


def serve(root: Path, host: str = "127.0.0.1", port: int = 8501) -> None:
    """Serves until SIGINT or SIGTERM, then finishes the requests in progress. Port 0 picks a free one."""
    if not root.is_dir():
        raise UserError(f"{root}: no such folder. Train a model first, or run `recurra demo`.")
    with _listen(host, port) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
        gc.freeze()  # a full collection would otherwise stall requests to walk all of TensorFlow's objects
        catalog = Catalog(root)
        catalog.refresh()
        if not catalog.models:
            logger.warning("%s has no working model yet. Any that appears there will be served.", root)

        app = create_app(catalog)
        address, port = listener.getsockname()[:2]
        in_url = f"[{address}]" if ":" in address else address
        if ipaddress.ip_address(address).is_loopback:
            # Any web page could otherwise read from this server, by pointing its own name at loopback.
            app.add_middleware(TrustedHostMiddleware, allowed_hosts=["localhost", host, in_url])
        config = uvicorn.Config(
            app,
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=SHUTDOWN_SECONDS,
        )
        logger.info("Listening on http://%s:%d", in_url, port)
        with _refreshing(catalog), contextlib.suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise UserError(f"Cannot listen on {host}, port {port}: {error}") from error


@contextlib.contextmanager
def _refreshing(catalog: Catalog) -> Iterator[None]:
    stopped = threading.Event()

    def poll() -> None:
        while not stopped.wait(POLL_SECONDS):
            catalog.refresh()

    thread = threading.Thread(target=poll, name="catalog")
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()
