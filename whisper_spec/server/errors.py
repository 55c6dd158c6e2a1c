"""Errors in the form that OpenAI's clients read."""

from typing import Any

from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from whisper_spec.errors import AudioError, OptionError

_TYPES = {429: "rate_limit_error", 500: "server_error"}


class ApiError(Exception):
    def __init__(self, status: int, message: str, param: str | None = None, code: str | None = None) -> None:
        super().__init__(message)
        self.status, self._param, self._code = status, param, code

    @classmethod
    def of(cls, error: Exception) -> "ApiError":
        match error:
            case ApiError():
                return error
            case HTTPException():
                return cls(error.status_code, error.detail)
            case AudioError():
                return cls(400, f"Cannot read the file: {str(error).partition(': ')[2]}", "file", "invalid_audio")
            case OptionError():
                return cls(400, str(error))
        return cls(500, "The server failed on this request. Its log has the cause.")

    def body(self) -> dict[str, Any]:
        kind = _TYPES.get(self.status, "invalid_request_error")
        return {"error": {"message": str(self), "type": kind, "param": self._param, "code": self._code}}

    def response(self) -> JSONResponse:
        headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "5"}}.get(self.status)
        return JSONResponse(self.body(), self.status, headers)
