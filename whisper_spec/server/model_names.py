"""What a client may call the loaded model. No name loads another."""

from pathlib import Path

from whisper_spec.checkpoints.catalog import ModelName
from whisper_spec.server.errors import ApiError

DIARIZING_MODEL = "gpt-4o-transcribe-diarize"
_OPENAI_MODELS = (
    "gpt-transcribe",
    "gpt-live-transcribe",
    "gpt-realtime-whisper",
    "gpt-4o-transcribe",
    "gpt-4o-transcribe-latest",
    "gpt-4o-mini-transcribe",
    "gpt-4o-mini-transcribe-2025-03-20",
    "gpt-4o-mini-transcribe-2025-12-15",
)


class ModelNames:
    def __init__(self, name: ModelName) -> None:
        label = name.label if name.folder else name.label.partition("@")[0]  # a revision may hold a slash
        self.own = Path(label).name
        self.listed = ("whisper-1", self.own)
        self._accepted = {*self.listed, *_OPENAI_MODELS}
        if name.hub_id:
            self._accepted |= {name.label, name.hub_id, name.hub_reference, name.stock_name or name.hub_id}
        if name.conversion:
            self._accepted.add(name.conversion)

    def check(self, name: str | None) -> None:
        """A client need not give one."""
        if name and name not in self._accepted:
            raise ApiError(404, f"The model {name!r} is not served here. Use whisper-1.", "model", "model_not_found")
