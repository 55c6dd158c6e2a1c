"""openai-whisper's interface. Only the import changes: see docs/migrating.md."""

from whisper_spec.compat.whisper import audio, tokenizer, utils
from whisper_spec.compat.whisper.audio import load_audio, log_mel_spectrogram, pad_or_trim
from whisper_spec.compat.whisper.decoding import DecodingOptions, decode, detect_language
from whisper_spec.compat.whisper.model import Whisper, available_models, load_model
from whisper_spec.compat.whisper.transcribe import transcribe

__version__ = "20250625"  # the release whose interface this is

__all__ = [
    "DecodingOptions",
    "Whisper",
    "__version__",
    "audio",
    "available_models",
    "decode",
    "detect_language",
    "load_audio",
    "load_model",
    "log_mel_spectrogram",
    "pad_or_trim",
    "tokenizer",
    "transcribe",
    "utils",
]
