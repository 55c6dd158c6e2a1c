"""What programs import from `faster_whisper.utils`."""

from whisper_spec.checkpoints.catalog import HUB_IDS
from whisper_spec.compat.arguments import left_out
from whisper_spec.compat.display import format_timestamp

__all__ = ["available_models", "download_model", "format_timestamp"]

download_model = left_out("download_model", "WhisperModel(name, download_root=folder) fetches a model and keeps it")


def available_models() -> list[str]:
    return [*HUB_IDS, "large", "turbo"]
