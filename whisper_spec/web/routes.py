"""What the page's own scripts ask of the server, beside Gradio's events.

A dictation is named by a token of the page's. The page posts sound with the number of its first sample, and with its
`ending` once that is the last. The answer says how many samples have arrived. After a 404, the page starts the
dictation, and sends its sound from the beginning.
"""

import asyncio
import tempfile
from collections.abc import AsyncIterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Body, Depends, Header, HTTPException, Request, Response
from fastapi.responses import StreamingResponse

from whisper_spec.errors import WhisperSpecError
from whisper_spec.options import SubtitleOptions
from whisper_spec.transcript.formats import render_file
from whisper_spec.transcript.transcript import Transcript
from whisper_spec.web.actions import Actions
from whisper_spec.web.sessions import Session, Sessions

_MAX_BYTES = 32 * 2**20  # the JSON of three hours has about 4 MB


async def _body(request: Request, content_length: Annotated[int, Header(le=_MAX_BYTES)]) -> bytes:
    return await request.body()


def page_routes(sessions: Sessions, actions: Actions) -> APIRouter:
    router = APIRouter(prefix="/visit", include_in_schema=False)

    def open_session(visit: Annotated[str, Header()], visit_is_new: Annotated[bool, Header()]) -> Session:
        return sessions.open(visit, visit_is_new)

    @router.get("/presence")
    def presence(session: Annotated[Session, Depends(open_session)]) -> Response:
        async def beats() -> AsyncIterator[str]:
            while True:
                session.note_presence()
                yield ":\n\n"
                await asyncio.sleep(1)

        return StreamingResponse(beats(), media_type="text/event-stream", headers={"X-Accel-Buffering": "no"})

    @router.post("/playable")
    def make_playable(session: Annotated[Session, Depends(open_session)]) -> None:
        actions.make_playable(session.visit)

    @router.post("/dictation/{token}")
    def listen(
        session: Annotated[Session, Depends(open_session)],
        token: str,
        language: Annotated[str, Body()],
        task: Annotated[str, Body()],
        glossary: Annotated[str, Body()],
    ) -> None:
        with session.lock:
            if not actions.listen(session.visit, token, language, task, glossary):
                raise HTTPException(409, "It cannot start yet.")

    @router.post("/dictation/{token}/{first_sample}")
    def put_sound(
        session: Annotated[Session, Depends(open_session)],
        token: str,
        first_sample: int,
        ending: str,
        pcm16: Annotated[bytes, Depends(_body)],
    ) -> dict[str, Any]:
        dictation = session.visit.dictation
        if dictation is None or dictation.token != token:
            raise HTTPException(404, "Start the dictation first.")
        dictation.put(first_sample, np.frombuffer(pcm16, "<i2", len(pcm16) // 2))
        if ending:
            dictation.close(ending)
        return dictation.progress()

    router.post("/download/{output_format}")(_download)
    return router


def _download(output_format: str, audio_name: str, corrected: Annotated[bytes, Depends(_body)]) -> Response:
    """What `convert` makes of the editor's JSON. It needs no visit, so it works after a restart too."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "transcript.json")
        path.write_bytes(corrected)
        try:
            transcript = replace(Transcript.load(path), audio_name=audio_name)
            text = render_file(transcript, output_format, SubtitleOptions())
        except WhisperSpecError as error:
            return Response(str(error).replace(str(path), "The text"), 400, media_type="text/plain")
    return Response(text.encode(errors="replace"), media_type="application/octet-stream")
