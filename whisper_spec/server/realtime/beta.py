"""The older form of the settings, that of `transcription_session.update`."""

from typing import Any

from whisper_spec.server.errors import ApiError
from whisper_spec.server.realtime.settings import Settings

_FORMATS = {"pcm16": "audio/pcm", "g711_ulaw": "audio/pcmu", "g711_alaw": "audio/pcma"}
_INPUT_FIELDS = {
    "input_audio_transcription": "transcription",
    "input_audio_noise_reduction": "noise_reduction",
    "turn_detection": "turn_detection",
}


def from_beta(session: dict[str, Any]) -> dict[str, Any]:
    audio_input: dict[str, Any] = {}
    changes: dict[str, Any] = {"audio": {"input": audio_input}}
    for name, value in session.items():
        if name in _INPUT_FIELDS:
            audio_input[_INPUT_FIELDS[name]] = value
        elif name == "input_audio_format":
            audio_input["format"] = {"type": _format_type(value)}
        elif name != "modalities":  # a transcription is text, whatever it says
            changes[name] = value
    return changes


def to_beta(settings: Settings) -> dict[str, Any]:
    audio_input = settings.audio.input.model_dump()
    (format_name,) = (name for name, kind in _FORMATS.items() if kind == settings.audio.input.format.type)
    session = {old: audio_input[new] for old, new in _INPUT_FIELDS.items()}
    no_secret = {"value": "", "expires_at": 0}  # OpenAI's type requires the field
    return session | {"input_audio_format": format_name, "client_secret": no_secret}


def _format_type(name: Any) -> str:
    if not isinstance(name, str) or name not in _FORMATS:
        param = "session.input_audio_format"
        raise ApiError(400, f"{param} must be one of {', '.join(_FORMATS)}.", param, "invalid_value")
    return _FORMATS[name]
