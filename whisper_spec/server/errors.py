"""Errors in the form that OpenAI's clients read."""

from typing import Any

from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from whisper_spec.audio.source import TooLongError
from whisper_spec.errors import AudioError, OptionError

_TYPES = {429: "rate_limit_error", 500: "server_error"}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "5"}}


class ApiError(Exception):
    def __init__(self, status: int, message: str, param: str | None = None, code: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self._param = param
        self.code = code

    @classmethod
    def of(cls, error: Exception) -> "ApiError":
        match error:
            case ApiError():
                return error
            case HTTPException():
                return cls(error.status_code, error.detail)
            case TooLongError():
                return cls(413, str(error), "file", "audio_too_long")
            case AudioError():
                _, _, cause = str(error).partition(": ")  # the name before it is the temporary file's
                return cls(400, f"Cannot read the file: {cause}", "file", "invalid_audio")
            case OptionError():
                return cls(400, str(error))
        return cls(500, "The server failed on this request. Its log has the cause.")

    def body(self) -> dict[str, Any]:
        kind = _TYPES.get(self.status, "invalid_request_error")
        return {"error": {"message": str(self), "type": kind, "param": self._param, "code": self.code}}

    def response(self) -> JSONResponse:
        return JSONResponse(self.body(), self.status, _HEADERS.get(self.status))
