"""Whisper's own transcript, token for token, sooner. Whatever `__all__` does not name is internal."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from whisper_spec.system.collector import collector_paused

if TYPE_CHECKING:
    from whisper_spec.cache.rollback import RollbackCache
    from whisper_spec.distillation.labels import read_labels
    from whisper_spec.errors import WhisperSpecError, WhisperSpecWarning
    from whisper_spec.evaluation.job import evaluate
    from whisper_spec.generation.generate import speculative_generate
    from whisper_spec.pipeline.live_session import LiveSession
    from whisper_spec.speculation.user_draft import Draft
    from whisper_spec.transcriber import Transcriber, transcribe
    from whisper_spec.transcript.live_update import LiveUpdate
    from whisper_spec.transcript.segments import Segment, Word
    from whisper_spec.transcript.transcript import Transcript

__all__ = [
    "Draft",
    "LiveSession",
    "LiveUpdate",
    "RollbackCache",
    "Segment",
    "Transcriber",
    "Transcript",
    "WhisperSpecError",
    "WhisperSpecWarning",
    "Word",
    "evaluate",
    "read_labels",
    "speculative_generate",
    "transcribe",
]

# Imported on first use, so that `whisper-spec --help` does not wait for torch.
_HOMES = {
    "Draft": "speculation.user_draft",
    "LiveSession": "pipeline.live_session",
    "LiveUpdate": "transcript.live_update",
    "RollbackCache": "cache.rollback",
    "Segment": "transcript",
    "Transcriber": "transcriber",
    "Transcript": "transcript",
    "WhisperSpecError": "errors",
    "WhisperSpecWarning": "errors",
    "Word": "transcript",
    "evaluate": "evaluation.job",
    "read_labels": "distillation.labels",
    "speculative_generate": "generation.generate",
    "transcribe": "transcriber",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("whisper-spec")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with collector_paused():
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__, "__version__"})
