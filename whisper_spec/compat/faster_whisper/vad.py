"""`faster_whisper.vad`'s options, and ours for them."""

import math
from dataclasses import asdict, dataclass, is_dataclass
from typing import Any

from whisper_spec.compat.arguments import require_default
from whisper_spec.options import DecodeOptions

_SPECS = DecodeOptions.specs()


@dataclass
class VadOptions:
    threshold: float = 0.5
    neg_threshold: float | None = None
    min_speech_duration_ms: int = 0
    max_speech_duration_s: float = math.inf
    min_silence_duration_ms: int = 2000
    speech_pad_ms: int = 400


def read_vad_parameters(parameters: Any) -> VadOptions:
    """From None, a dict, or the `VadOptions` of either package."""
    if is_dataclass(parameters) and not isinstance(parameters, type):
        return VadOptions(**asdict(parameters))
    return VadOptions(**(parameters or {}))


def cutting_options(vad: VadOptions | None, chunk_length: float | None = None) -> dict[str, Any]:
    """`vad` is None where it is off."""
    max_speech = _window_seconds("chunk_length", chunk_length or math.inf)
    if vad is None:
        return {"vad": False, "max_speech": max_speech}
    require_default(asdict(vad), "neg_threshold", None, "it follows from the threshold")
    pad_seconds = _seconds("speech_pad", "speech_pad_ms", vad.speech_pad_ms)
    # faster-whisper keeps a silence that its padding covers. Cutting there would leave us scraps that cannot be joined.
    silence_ms = max(vad.min_silence_duration_ms, 3 * vad.speech_pad_ms + 100)
    return {
        "vad": True,
        "vad_threshold": _SPECS["vad_threshold"].checked("threshold", vad.threshold),
        "min_speech": _seconds("min_speech", "min_speech_duration_ms", vad.min_speech_duration_ms),
        "max_speech": min(max_speech, _window_seconds("max_speech_duration_s", vad.max_speech_duration_s)),
        "min_silence": _seconds("min_silence", "min_silence_duration_ms", silence_ms),
        "speech_pad": pad_seconds,
    }


def _seconds(our_name: str, their_name: str, milliseconds: float) -> float:
    return _SPECS[our_name].checked(f"{their_name}, in seconds,", milliseconds / 1000)


def _window_seconds(their_name: str, seconds: float) -> float:
    spec = _SPECS["max_speech"]
    return spec.checked(their_name, min(seconds, spec.high))
