"""URLs in place of files. Nothing is fetched from another host: the transport is a mock."""

import asyncio

import httpx
import pytest

gr = pytest.importorskip("gradio", reason="needs the demo extra")

URL = "http://files.test/talk.wav"


@pytest.fixture
def serve(monkeypatch):
    """Limits URLs to 1 MB, and returns a function that sets how large the file at `URL` is."""
    import safehttpx
    from gradio import processing_utils, routes

    from whisper_spec.web.urls import limit_urls

    async def public_address(_):
        return "192.0.2.1"

    def serve(n_bytes, states_length):
        async def body():
            yield bytes(n_bytes)

        headers = {"content-length": str(n_bytes)} if states_length else {}
        transport = httpx.MockTransport(lambda _: httpx.Response(200, headers=headers, content=body()))
        monkeypatch.setattr(processing_utils, "async_transport", transport)
        monkeypatch.setattr(safehttpx, "AsyncSecureTransport", lambda _: transport)

    monkeypatch.setattr(processing_utils, "PUBLIC_HOSTNAME_WHITELIST", ["files.test"])
    monkeypatch.setattr(safehttpx, "async_validate_url", public_address)
    for module, name in ((processing_utils, "async_ssrf_protected_get"), (routes, "secure_url_stream_response")):
        monkeypatch.setattr(module, name, getattr(module, name))  # so that it is put back
    limit_urls(1)
    return serve


@pytest.mark.parametrize("states_length", [True, False])
def test_a_url_is_held_to_the_upload_limit(serve, tmp_path, states_length):
    from fastapi import HTTPException, Request
    from gradio import processing_utils, routes

    async def relay():
        response = await routes.secure_url_stream_response(
            URL, Request({"type": "http", "method": "GET", "headers": []})
        )
        return b"".join([chunk async for chunk in response.body_iterator])

    serve(2**20 + 1, states_length)
    with pytest.raises(gr.Error, match="limit of 1 MB"):
        asyncio.run(processing_utils.async_ssrf_protected_download(URL, tmp_path))
    with pytest.raises((HTTPException, ConnectionAbortedError), match="limit of 1 MB"):
        asyncio.run(relay())

    serve(2**20, states_length)
    assert asyncio.run(processing_utils.async_ssrf_protected_download(URL, tmp_path)).endswith("talk.wav")
    assert len(asyncio.run(relay())) == 2**20
