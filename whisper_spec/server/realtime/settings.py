"""A session's settings in OpenAI's form. What is not declared here is refused by name."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from whisper_spec.errors import OptionError
from whisper_spec.options import DecodeOptions
from whisper_spec.server.errors import ApiError
from whisper_spec.server.pcm import PcmFormat
from whisper_spec.server.request import prompt_with_terms

_PCM_FORMATS = {
    "audio/pcm": PcmFormat(24_000, "PCM_16"),
    "audio/pcmu": PcmFormat(8_000, "ULAW"),
    "audio/pcma": PcmFormat(8_000, "ALAW"),
}
_LEAD_MS = 600  # the cutter keeps this much before speech, so a client that asks for less has it
_PAUSE_SECONDS_BY_EAGERNESS = {"high": 0.3, "medium": 0.6, "auto": 0.6, "low": 1.2}
_MODELS_WITHOUT_TURNS = ("gpt-live-transcribe", "gpt-realtime-whisper")  # OpenAI's have no VAD, so clients commit
_BETA_FORMATS = {"pcm16": "audio/pcm", "g711_ulaw": "audio/pcmu", "g711_alaw": "audio/pcma"}
_BETA_FIELDS = {
    "input_audio_transcription": "transcription",
    "input_audio_noise_reduction": "noise_reduction",
    "turn_detection": "turn_detection",
}
_UNSUPPORTED = ("extra_forbidden", "none_required", "too_long")


class _Fields(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)


class _Format(_Fields):
    type: Literal["audio/pcm", "audio/pcmu", "audio/pcma"] = "audio/pcm"
    rate: Literal[24000] | None = None


class _Transcription(_Fields):
    model: str | None = "whisper-1"
    language: str | None = None
    languages: list[str] | None = None
    prompt: str | None = None
    keywords: list[str] | None = None
    delay: Literal["minimal", "low", "medium", "high", "xhigh"] | None = None


class _TurnDetection(_Fields):
    type: Literal["server_vad", "semantic_vad"] = "server_vad"
    eagerness: Literal["low", "medium", "high", "auto"] | None = None
    threshold: float | None = Field(default=None, ge=0, le=1)
    silence_duration_ms: int | None = Field(default=None, ge=100, le=30_000)
    prefix_padding_ms: int | None = Field(default=None, ge=0)
    idle_timeout_ms: None = None
    create_response: bool | None = None  # these two mean nothing where there are no responses
    interrupt_response: bool | None = None


class _NoiseReduction(_Fields):
    type: Literal["near_field", "far_field"] | None = None


class _Input(_Fields):
    format: _Format = _Format()
    transcription: _Transcription = _Transcription()
    turn_detection: _TurnDetection | None = None
    noise_reduction: _NoiseReduction | None = None


class _Audio(_Fields):
    input: _Input


class Settings(_Fields):
    type: Literal["transcription"] = "transcription"
    audio: _Audio
    include: list[str] | None = Field(default=None, max_length=0)

    @classmethod
    def initial(cls, defaults: DecodeOptions) -> Self:
        turn_detection = _TurnDetection(
            threshold=defaults.vad_threshold,
            silence_duration_ms=round(1000 * (defaults.pause or 0)),
            prefix_padding_ms=_LEAD_MS,
        )
        return cls(audio=_Audio(input=_Input(turn_detection=turn_detection)))

    @property
    def pcm_format(self) -> PcmFormat:
        return _PCM_FORMATS[self.audio.input.format.type]

    @property
    def detects_turns(self) -> bool:
        return self.audio.input.turn_detection is not None

    @property
    def unused_warning(self) -> str | None:
        """Names the settings that only tune quality, and that this server does not have."""
        given = self.audio.input
        padding_ms = given.turn_detection and given.turn_detection.prefix_padding_ms
        unused = {
            "noise_reduction": given.noise_reduction,
            "transcription.delay": given.transcription.delay,
            f"turn_detection.prefix_padding_ms over {_LEAD_MS}": (padding_ms or 0) > _LEAD_MS,
        }
        names = [name for name, value in unused.items() if value]
        return f"These settings have no effect on this server: {', '.join(names)}." if names else None

    def updated(self, changes: dict[str, Any]) -> Self:
        """Fields that `changes` leaves out stay as they are, except that a model without turns switches them off."""
        settings = self._validated(_merged(self.model_dump(), changes))
        model = settings.audio.input.transcription.model
        is_new_model = model != self.audio.input.transcription.model
        if is_new_model and model in _MODELS_WITHOUT_TURNS and "turn_detection" not in changes["audio"]["input"]:
            return settings.updated({"audio": {"input": {"turn_detection": None}}})
        return settings

    def _validated(self, session: dict[str, Any]) -> Self:
        try:
            return self.model_validate(session)
        except ValidationError as error:
            problem = error.errors()[0]
            param = ".".join(["session", *map(str, problem["loc"])])
            if problem["type"] in _UNSUPPORTED:
                message = f"{param} is not supported by this server. Leave it out."
                raise ApiError(400, message, param, "unsupported_parameter") from None
            expected = "Input should be an object" if problem["type"] == "model_type" else problem["msg"]
            raise ApiError(400, f"{param}: {expected}.", param, "invalid_value") from None

    def options(self, defaults: DecodeOptions) -> DecodeOptions:
        transcription = self.audio.input.transcription
        prompt = transcription.prompt or defaults.initial_prompt
        languages = [transcription.language, *(transcription.languages or ())]
        changes: dict[str, Any] = {
            "language": ",".join(filter(None, languages)) or defaults.language,
            "initial_prompt": prompt_with_terms(prompt, transcription.keywords),
        }
        turns = self.audio.input.turn_detection
        if turns and turns.type == "semantic_vad":
            changes["pause"] = _PAUSE_SECONDS_BY_EAGERNESS[turns.eagerness or "auto"]
        elif turns and turns.silence_duration_ms is not None:
            changes["pause"] = turns.silence_duration_ms / 1000
        if turns and turns.threshold is not None:
            changes["vad_threshold"] = turns.threshold
        try:
            return defaults.changed(changes)
        except OptionError as error:  # the numbers have been checked
            raise ApiError(400, str(error), "session.audio.input.transcription", "invalid_value") from None

    def described(self) -> dict[str, Any]:
        session = self.model_dump()
        audio_format = session["audio"]["input"]["format"]
        if audio_format["type"] == "audio/pcm":
            audio_format["rate"] = self.pcm_format.rate
        else:
            del audio_format["rate"]
        return session


def _merged(old: Any, new: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    if new.get("type", old.get("type")) != old.get("type"):  # the fields of one type mean nothing to another
        return new
    return old | {name: _merged(old.get(name), value) for name, value in new.items()}


def from_beta(session: dict[str, Any]) -> dict[str, Any]:
    """The beta protocol's `transcription_session.update` has the same settings under other names."""
    audio_input: dict[str, Any] = {}
    changes: dict[str, Any] = {"audio": {"input": audio_input}}
    for name, value in session.items():
        if name in _BETA_FIELDS:
            audio_input[_BETA_FIELDS[name]] = value
        elif name == "input_audio_format":
            audio_input["format"] = {"type": _format_type(value)}
        elif name != "modalities":  # a transcription is text, whatever it says
            changes[name] = value
    return changes


def to_beta(settings: Settings) -> dict[str, Any]:
    audio_input = settings.audio.input.model_dump()
    (format_name,) = (name for name, kind in _BETA_FORMATS.items() if kind == settings.audio.input.format.type)
    session = {old: audio_input[new] for old, new in _BETA_FIELDS.items()}
    no_secret = {"value": "", "expires_at": 0}  # OpenAI's type requires the field
    return session | {"input_audio_format": format_name, "client_secret": no_secret}


def _format_type(name: Any) -> str:
    if not isinstance(name, str) or name not in _BETA_FORMATS:
        param = "session.input_audio_format"
        raise ApiError(400, f"{param} must be one of {', '.join(_BETA_FORMATS)}.", param, "invalid_value")
    return _BETA_FORMATS[name]
