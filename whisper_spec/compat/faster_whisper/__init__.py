"""faster-whisper's interface. Only the import changes: see docs/migrating.md."""

from whisper_spec.compat.faster_whisper import tokenizer as tokenizer
from whisper_spec.compat.faster_whisper.audio import decode_audio
from whisper_spec.compat.faster_whisper.transcribe import BatchedInferencePipeline, WhisperModel
from whisper_spec.compat.faster_whisper.utils import available_models, download_model, format_timestamp

__version__ = "1.2.1"  # the release whose interface this is

__all__ = [
    "BatchedInferencePipeline",
    "WhisperModel",
    "__version__",
    "available_models",
    "decode_audio",
    "download_model",
    "format_timestamp",
]
