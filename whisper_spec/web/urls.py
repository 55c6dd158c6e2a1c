"""Gradio fetches any public URL that a caller names in place of a file, and has no setting for it.

It does so through two functions, which are replaced here for the whole process.
"""

from collections.abc import AsyncIterator
from typing import Any, NoReturn

import gradio as gr
from fastapi import HTTPException
from gradio import processing_utils, route_utils, routes

_REFUSAL = "This demo fetches no URLs. Upload the file."
_fetch = processing_utils.async_ssrf_protected_get


def refuse_urls() -> None:
    async def fetch(*_: Any, **__: Any) -> NoReturn:
        raise gr.Error(_REFUSAL, print_exception=False)

    async def relay(*_: Any) -> NoReturn:
        raise HTTPException(403, _REFUSAL)

    _install(fetch, relay)


def limit_urls(max_mb: int) -> None:
    limit = max_mb * 2**20
    too_large = f"That URL's file is over the demo's limit of {max_mb} MB."

    async def fetch(url: str, max_bytes: int | None = None) -> Any:
        try:
            return await _fetch(url, min(max_bytes or limit, limit))
        except ValueError as error:
            raise gr.Error(f"Cannot fetch that URL within the limit of {max_mb} MB.", print_exception=False) from error

    async def relay(url: str, request: Any) -> Any:
        response = await route_utils.secure_url_stream_response(url, request)
        if int(response.headers.get("content-length", 0)) > limit:
            await response.background()
            raise HTTPException(413, too_large)
        response.body_iterator = _at_most(response.body_iterator, limit, response.background, too_large)
        return response

    _install(fetch, relay)


async def _at_most(chunks: AsyncIterator[bytes], limit: int, close: Any, too_large: str) -> AsyncIterator[bytes]:
    """For a body that does not state its length. Breaking the connection tells the caller that it is not whole."""
    async for chunk in chunks:
        limit -= len(chunk)
        if limit < 0:
            await close()
            raise ConnectionAbortedError(too_large)
        yield chunk


def _install(fetch: Any, relay: Any) -> None:
    processing_utils.async_ssrf_protected_get = fetch  # an input that is a URL
    routes.secure_url_stream_response = relay  # /gradio_api/file=URL
