"""The events that the server sends."""

import secrets
from dataclasses import dataclass, field
from typing import Any

from whisper_spec.server.errors import ApiError

Event = dict[str, Any]

_TRANSCRIPTION = "conversation.item.input_audio_transcription"


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(10)}"


def event(kind: str, **fields: Any) -> Event:
    return {"type": kind, "event_id": new_id("event"), **fields}


def error_event(error: ApiError, client_event_id: str | None = None) -> Event:
    return event("error", error=error.body()["error"] | {"event_id": client_event_id})


@dataclass
class Item:
    """One turn of the user's."""

    id: str = field(default_factory=lambda: new_id("item"))
    start_seconds: float = 0.0  # these two are on the session's clock
    end_seconds: float = 0.0
    text: str = ""
    languages: list[str | None] = field(default_factory=list)
    is_announced: bool = False  # the client has seen its id
    is_committed: bool = False


class ItemEvents:
    """Tells one session's client what becomes of its items."""

    def __init__(self, is_beta: bool) -> None:
        self._is_beta = is_beta
        self._previous_id: str | None = None

    def speech_started(self, item: Item) -> list[Event]:
        item.is_announced = True
        start_ms = round(1000 * item.start_seconds)
        return [event("input_audio_buffer.speech_started", item_id=item.id, audio_start_ms=start_ms)]

    def speech_stopped(self, item: Item) -> list[Event]:
        end_ms = round(1000 * item.end_seconds)
        return [event("input_audio_buffer.speech_stopped", item_id=item.id, audio_end_ms=end_ms)]

    def committed(self, item: Item) -> list[Event]:
        item.is_announced = item.is_committed = True
        previous_id, self._previous_id = self._previous_id, item.id
        content = [{"type": "input_audio", "transcript": None}]
        message = {
            "id": item.id,
            "object": "realtime.item",
            "type": "message",
            "role": "user",
            "status": "completed",
            "content": content,
        }
        stages = ("created",) if self._is_beta else ("added", "done")
        return [
            event("input_audio_buffer.committed", item_id=item.id, previous_item_id=previous_id),
            *(event(f"conversation.item.{stage}", item=message, previous_item_id=previous_id) for stage in stages),
        ]

    def delta(self, item: Item, text: str) -> list[Event]:
        if not item.text:
            text = text.lstrip()
        if not text:
            return []
        item.is_announced = True
        item.text += text
        return [event(f"{_TRANSCRIPTION}.delta", item_id=item.id, content_index=0, delta=text)]

    def completed(self, item: Item, warnings: dict[str, list[str]]) -> list[Event]:
        usage = {"type": "duration", "seconds": round(item.end_seconds - item.start_seconds, 3)}
        done = event(f"{_TRANSCRIPTION}.completed", item_id=item.id, content_index=0, transcript=item.text, usage=usage)
        done["languages"] = [{"code": code} for code in item.languages]
        return [done | warnings]

    def failed(self, item: Item, error: ApiError) -> list[Event]:
        if not item.is_announced:
            return []
        return [event(f"{_TRANSCRIPTION}.failed", item_id=item.id, content_index=0, **error.body())]
