"""A transcript in each of OpenAI's response formats."""

import json
import math
from collections.abc import AsyncIterator
from dataclasses import asdict
from typing import Any

from starlette.responses import JSONResponse, PlainTextResponse, Response

from whisper_spec.languages import NAMES
from whisper_spec.options import SubtitleOptions
from whisper_spec.server.errors import ApiError
from whisper_spec.server.request import TranscriptionRequest
from whisper_spec.server.service import Event
from whisper_spec.transcript.formats import render
from whisper_spec.transcript.segments import Segment
from whisper_spec.transcript.transcript import Transcript


def build_response(transcript: Transcript, request: TranscriptionRequest) -> Response:
    usage = {"type": "duration", "seconds": math.ceil(transcript.duration)}
    match request.response_format:
        case "json":
            return JSONResponse({"text": transcript.text, "usage": usage})
        case "verbose_json":
            return JSONResponse({**_verbose_body(transcript, request), "usage": usage})
        case "text" if request.options.split_channels:
            return PlainTextResponse(render(transcript, "txt", SubtitleOptions()))
        case "text":
            return PlainTextResponse(f"{transcript.text}\n")
    return PlainTextResponse(render(transcript, request.response_format, SubtitleOptions()))


def _verbose_body(transcript: Transcript, request: TranscriptionRequest) -> dict[str, Any]:
    task = request.options.task
    language = "en" if task == "translate" else transcript.language
    body: dict[str, Any] = {
        "task": task,
        "language": NAMES[language].lower() if language else "",
        "duration": transcript.duration,
        "text": transcript.text,
    }
    if transcript.warnings:
        body["warnings"] = transcript.warnings
    if "segment" in request.granularities:
        body["segments"] = [_segment_fields(segment) for segment in transcript.segments]
    if "word" in request.granularities:
        body["words"] = [
            {"word": word.word.strip(), "start": word.start, "end": word.end, **_channel_field(segment)}
            for segment in transcript.segments
            for word in segment.words
        ]
    return body


def _segment_fields(segment: Segment) -> dict[str, Any]:
    fields = asdict(segment)
    del fields["words"]
    return {name: value for name, value in fields.items() if value is not None}


def _channel_field(segment: Segment) -> dict[str, int]:
    return {} if segment.channel is None else {"channel": segment.channel}


async def server_sent_events(events: AsyncIterator[Event]) -> AsyncIterator[str]:
    """The deltas add up to the final text, which has no space at either end."""
    trailing_space: str | None = None  # held back until more text follows; None before the first word
    async for event in events:
        match event:
            case Segment():
                if trailing_space is not None:
                    text = trailing_space + event.text
                elif event.text.strip():
                    text = event.text.lstrip()
                else:
                    continue
                delta = text.rstrip()
                trailing_space = text[len(delta) :]
                yield _data_line({"type": "transcript.text.delta", "delta": delta, **_channel_field(event)})
            case Transcript():
                yield _data_line({"type": "transcript.text.done", "text": event.text})
            case Exception():
                yield _data_line(ApiError.of(event).body())
    yield "data: [DONE]\n\n"


def _data_line(data: dict[str, Any]) -> str:
    return f"data: {json.dumps(data)}\n\n"
