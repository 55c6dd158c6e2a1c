"""The server's routes."""

import time
from typing import Any

from fastapi import FastAPI, Request, Response, WebSocket
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException

from whisper_spec.server.admission import Limits, check_key
from whisper_spec.server.errors import ApiError
from whisper_spec.server.handler import RequestHandler
from whisper_spec.server.metrics import Metrics
from whisper_spec.server.realtime.connection import serve_realtime
from whisper_spec.server.request import check_model
from whisper_spec.server.service import Service
from whisper_spec.server.sessions import Sessions


def build_app(service: Service, sessions: Sessions, limits: Limits, metrics: Metrics) -> FastAPI:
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
        await serve_realtime(websocket, sessions, limits)

    @app.get("/v1/models")
    async def models(request: Request) -> dict[str, Any]:
        check_key(request, limits)
        return {"object": "list", "data": [model_object(name) for name in service.model_names]}

    @app.get("/v1/models/{name}")
    async def model(request: Request, name: str) -> dict[str, Any]:
        check_key(request, limits)
        check_model(name, service.model_names)
        return model_object(name)

    @app.get("/health")
    async def health() -> Response:
        if service.is_alive:
            return JSONResponse({"status": "ok"})
        return JSONResponse({"status": "failed"}, 503)

    @app.get("/metrics")
    async def prometheus() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return app
