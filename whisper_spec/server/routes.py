"""The server's routes."""

import time
from typing import Any

from fastapi import FastAPI, Request, Response, WebSocket
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from whisper_spec.server.access_log import REQUEST_ID_HEADER, AccessLog
from whisper_spec.server.admission import Limits, check_key
from whisper_spec.server.errors import ApiError
from whisper_spec.server.handler import RequestHandler
from whisper_spec.server.metrics import Metrics
from whisper_spec.server.realtime.conversation import serve_realtime
from whisper_spec.server.responses import WARNING_HEADER
from whisper_spec.server.service import Service
from whisper_spec.server.sessions import Sessions


def build_app(service: Service, sessions: Sessions, limits: Limits, metrics: Metrics) -> ASGIApp:
    """The middleware goes around FastAPI's own, so that it sees a 500 too."""
    app: ASGIApp = _routes(service, sessions, limits, metrics)
    if limits.origins:
        app = CORSMiddleware(
            app,
            allow_origins=limits.origins,
            allow_methods=("GET", "HEAD", "POST"),
            allow_headers=("*",),  # OpenAI's clients send many of their own
            allow_private_network=True,
            expose_headers=(REQUEST_ID_HEADER, WARNING_HEADER, "retry-after"),
        )
    return AccessLog(app)


def _routes(service: Service, sessions: Sessions, limits: Limits, metrics: Metrics) -> FastAPI:
    app = FastAPI(openapi_url=None)
    handler = RequestHandler(service, limits, metrics)
    started = int(time.time())

    def model_object(name: str) -> dict[str, Any]:
        return {"id": name, "object": "model", "created": started, "owned_by": "whisper-spec"}

    @app.exception_handler(ApiError)
    @app.exception_handler(HTTPException)
    async def refuse(_: Request, error: Exception) -> Response:
        return ApiError.of(error).response()

    @app.post("/v1/audio/transcriptions")
    async def transcribe(request: Request) -> Response:
        return await handler.handle(request, "transcribe")

    @app.post("/v1/audio/translations")
    async def translate(request: Request) -> Response:
        return await handler.handle(request, "translate")

    @app.websocket("/v1/realtime")
    async def realtime(websocket: WebSocket) -> None:
        await serve_realtime(websocket, sessions)

    @app.get("/v1/models")
    async def models(request: Request) -> dict[str, Any]:
        check_key(request, limits)
        return {"object": "list", "data": [model_object(name) for name in service.model_names.listed]}

    @app.get("/v1/models/{name:path}")  # a hub id has a slash
    async def model(request: Request, name: str) -> dict[str, Any]:
        check_key(request, limits)
        if not name:
            return await models(request)
        service.model_names.check(name)
        return model_object(name)

    @app.api_route("/health", methods=["GET", "HEAD"])
    async def health() -> Response:
        if service.is_alive:
            return JSONResponse({"status": "ok"})
        return JSONResponse({"status": "failed"}, 503)

    @app.get("/metrics")
    async def prometheus() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return app
