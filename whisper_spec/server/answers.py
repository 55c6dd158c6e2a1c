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
from whisper_spec.server.orders import Order
from whisper_spec.server.service import Event
from whisper_spec.transcript.formats import render
from whisper_spec.transcript.segments import Segment
from whisper_spec.transcript.transcript import Transcript


def answer(transcript: Transcript, order: Order) -> Response:
    usage = {"usage": {"type": "duration", "seconds": math.ceil(transcript.duration)}}
    match order.response_format:
        case "json":
            return JSONResponse({"text": transcript.text} | usage)
        case "verbose_json":
            return JSONResponse(_verbose(transcript, order) | usage)
        case "text" if not order.options.split_channels:
            return PlainTextResponse(f"{transcript.text}\n")
    return PlainTextResponse(render(transcript, order.response_format.replace("text", "txt"), SubtitleOptions()))


def _verbose(transcript: Transcript, order: Order) -> dict[str, Any]:
    language = "en" if order.options.task == "translate" else transcript.language
    body: dict[str, Any] = {
        "task": order.options.task,
        "language": NAMES[language].lower() if language else "",
        "duration": transcript.duration,
        "text": transcript.text,
    }
    if transcript.warnings:
        body["warnings"] = transcript.warnings
    if "segment" in order.granularities:
        body["segments"] = [
            {key: value for key, value in asdict(segment).items() if key != "words" and value is not None}
            for segment in transcript.segments
        ]
    if "word" in order.granularities:
        body["words"] = [
            {"word": word.word.strip(), "start": word.start, "end": word.end, **_channel(segment)}
            for segment in transcript.segments
            for word in segment.words
        ]
    return body


def _channel(segment: Segment) -> dict[str, int]:
    return {} if segment.channel is None else {"channel": segment.channel}


async def server_sent(events: AsyncIterator[Event]) -> AsyncIterator[str]:
    """The deltas add up to the final text, which has no space at either end."""

    def line(data: dict[str, Any]) -> str:
        return f"data: {json.dumps(data)}\n\n"

    held: str | None = None  # trailing space; None before the first word
    async for event in events:
        match event:
            case Segment() if event.text.strip() or held is not None:
                text = event.text.lstrip() if held is None else held + event.text
                held = text[len(text.rstrip()) :]
                yield line({"type": "transcript.text.delta", "delta": text.rstrip(), **_channel(event)})
            case Transcript():
                yield line({"type": "transcript.text.done", "text": event.text})
            case Exception():
                yield line(ApiError.of(event).body())
    yield "data: [DONE]\n\n"
