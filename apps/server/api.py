"""The HTTP routes: TensorFlow Serving's REST API, a health check, and the page."""

import contextlib
from collections.abc import Callable, Iterator
from importlib.resources import files
from typing import Any

import tensorflow as tf
from google.protobuf.json_format import MessageToDict
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from recurra.apps.errors import UserError
from recurra.apps.server.catalog import Catalog, Model
from recurra.apps.server.offloading import decoded, encoded, gunzipped
from recurra.apps.serving import limits
from recurra.apps.serving.load import describe

PAGE_FILES = {
    "/": ("page.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
    "/forecast.js": ("forecast.js", "text/javascript"),
}
PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}
PAGE_METADATA = ("app", "columns", "targets", "lookback", "horizon")  # the rest may name private files
TOO_LARGE = f"The body is over the limit of {limits.BODY_BYTES:,} bytes."
METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE"]
CALLERS_FAULT = (tf.errors.InvalidArgumentError, tf.errors.OutOfRangeError)


class Api:
    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self.queued_requests = self.queued_bytes = 0

    async def predict(self, request: Request) -> Response:
        model = self._model(request)
        body = await _read_body(request)
        try:
            if request.headers.get("content-encoding", "").lower() == "gzip":
                with self._queued(body):
                    body = await gunzipped(body, limits.BODY_BYTES + 1)
                if len(body) > limits.BODY_BYTES:
                    raise HTTPException(413, TOO_LARGE)
            with self._queued(body):
                asked = await decoded(body, model.inputs)
                outputs = await model.batchers[asked.signature].predict(asked.inputs)
                return Response(await encoded(outputs, asked.by_row), media_type="application/json")
        except (UserError, tf.errors.OpError) as error:
            status = 400 if isinstance(error, (UserError, *CALLERS_FAULT)) else 500
            return JSONResponse({"error": describe(error)}, status)

    @contextlib.contextmanager
    def _queued(self, body: bytes) -> Iterator[None]:
        if (
            self.queued_requests >= limits.QUEUED_REQUESTS
            or self.queued_bytes + len(body) > limits.QUEUED_BYTES
        ):
            raise HTTPException(
                429, "Too many requests are waiting. Try again shortly.", {"Retry-After": "1"}
            )
        self.queued_requests += 1
        self.queued_bytes += len(body)
        try:
            yield
        finally:
            self.queued_requests -= 1
            self.queued_bytes -= len(body)

    async def status(self, request: Request) -> Response:
        name = request.path_params["name"]
        wanted = request.path_params.get("version")
        # A failure's own message has this machine's paths in it, so that goes to the log alone.
        failed = ("END", "UNKNOWN", "This version could not be loaded. The server's log says why.")
        states = dict.fromkeys(self.catalog.failures.get(name, {}), failed)
        if model := self.catalog.models.get(name):
            states[model.version] = ("AVAILABLE", "OK", "")
        statuses = [
            {
                "version": str(version),
                "state": state,
                "status": {"error_code": code, "error_message": message},
            }
            for version, (state, code, message) in states.items()
            if wanted in (None, version)
        ]
        if not statuses:
            raise _not_found(request)
        return JSONResponse({"model_version_status": statuses})

    async def metadata(self, request: Request) -> Response:
        model = self._model(request)
        signatures = {
            name: MessageToDict(
                definition, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
            )
            for name, definition in model.export.signature_defs.items()
        }
        spec = {"name": request.path_params["name"], "signature_name": "", "version": str(model.version)}
        return JSONResponse(
            {"model_spec": spec, "metadata": {"signature_def": {"signature_def": signatures}}}
        )

    async def health(self, request: Request) -> Response:
        """Healthy once there is a model to answer with."""
        versions = {name: model.version for name, model in self.catalog.models.items()}
        if not versions:
            raise HTTPException(503, "No model is loaded.")
        return JSONResponse({"models": versions})

    async def listing(self, request: Request) -> Response:
        """What the page needs to know of each model."""
        listed = [
            {"name": name, "version": model.version}
            | {key: value for key, value in model.export.metadata.items() if key in PAGE_METADATA}
            for name, model in sorted(self.catalog.models.items())
        ]
        return JSONResponse(listed)

    def _model(self, request: Request) -> Model:
        name = request.path_params["name"]
        wanted = request.path_params.get("version")
        model = self.catalog.models.get(name)
        if model is None or wanted not in (None, model.version):
            raise _not_found(request)
        return model


def create_app(catalog: Catalog) -> Starlette:
    api = Api(catalog)
    models = ("/v1/models/{name}", "/v1/models/{name}/versions/{version:int}")
    routes = [
        *(Route(f"{model}:predict", api.predict, methods=["POST"]) for model in models),
        *(Route(f"{model}/metadata", api.metadata) for model in models),
        *(Route(model, api.status) for model in models),
        Route("/v1/{rest:path}", _refuse_route, methods=METHODS),
        Route("/health", api.health),
        Route("/models", api.listing),
        *(Route(path, _page_file(*file)) for path, file in PAGE_FILES.items()),
    ]
    return Starlette(routes=routes, exception_handlers={HTTPException: _error_reply, Exception: _error_reply})


async def _error_reply(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)
    return JSONResponse({"error": "The server failed. Its log says why."}, 500)


async def _refuse_route(request: Request) -> Response:
    raise _malformed(request)


def _malformed(request: Request) -> HTTPException:
    return HTTPException(400, f"Malformed request: {request.method} {request.scope['path']}")


def _not_found(request: Request) -> HTTPException:
    name = request.path_params["name"]
    version = request.path_params.get("version")
    if ":" in name:  # a verb, where none belongs
        return _malformed(request)
    which = name if version is None else f"version {version} of {name}"
    return HTTPException(404, f"Servable not found: {which} is not loaded.")


async def _read_body(request: Request) -> bytes:
    size = 0
    chunks = []
    if int(request.headers.get("content-length", 0)) <= limits.BODY_BYTES:
        try:
            async for chunk in request.stream():
                chunks.append(chunk)
                size += len(chunk)
                if size > limits.BODY_BYTES:
                    break
            else:
                return b"".join(chunks)
        except ClientDisconnect:
            raise HTTPException(400, "The body was cut short.") from None
    raise HTTPException(413, TOO_LARGE)


def _page_file(name: str, media_type: str) -> Callable[[Request], Any]:
    content = files(__package__).joinpath("page", name).read_bytes()

    async def send(request: Request) -> Response:
        return Response(content, headers=PAGE_HEADERS, media_type=media_type)

    return send
