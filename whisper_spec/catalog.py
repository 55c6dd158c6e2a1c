"""The models that have short names, and what is known of them before anything is fetched."""

import difflib
import os
import re
from dataclasses import dataclass
from pathlib import Path

from whisper_spec.errors import ModelError

_OPENAI = "tiny tiny.en base base.en small small.en medium medium.en large-v2 large-v3 large-v3-turbo"
_DISTIL = "distil-small.en distil-medium.en distil-large-v2 distil-large-v3 distil-large-v3.5"
HUB_IDS = (
    {name: f"openai/whisper-{name}" for name in _OPENAI.split()}
    | {"large-v1": "openai/whisper-large"}
    | {name: f"distil-whisper/{name}" for name in _DISTIL.split()}
)
_ALIASES = {"large": "large-v3", "turbo": "large-v3-turbo"} | {hub_id: name for name, hub_id in HUB_IDS.items()}


@dataclass(frozen=True)
class ModelName:
    label: str  # the short name where there is one, else as given
    hub_id: str | None = None
    folder: Path | None = None

    @property
    def english_only(self) -> bool | None:
        """None where only the checkpoint's files can tell."""
        return self.label.endswith(".en") if self.folder is None and self.label in HUB_IDS else None

    @property
    def is_turbo(self) -> bool:
        return self.hub_id == HUB_IDS["large-v3-turbo"]


_DISTILLED = {
    "small.en": ["distil-small.en"],
    "medium.en": ["distil-medium.en"],
    "large-v2": ["distil-large-v2"],
    "large-v3": ["distil-large-v3.5", "distil-large-v3"],
}


def drafts_for(target: str, english_transcription: bool) -> list[str]:
    """Best first. None for a target whose decoder is too cheap for a draft to repay its own encoder."""
    if target.startswith(("tiny", "base", "distil", "large-v3-turbo")):
        return []
    distilled = _DISTILLED.get(target, []) if english_transcription else []
    return [*distilled, "tiny.en" if target.endswith(".en") else "tiny"]


def parse_model_name(given: str | os.PathLike[str]) -> ModelName:
    """A short name, a hub id or a folder."""
    text = os.fspath(given)
    path = Path(text).expanduser()
    short = _ALIASES.get(text.lower(), text.lower())
    if text and path.is_dir() and ((path / "config.json").is_file() or short not in HUB_IDS):
        return ModelName(text, folder=path)
    if short in HUB_IDS:
        return ModelName(short, HUB_IDS[short])
    if path.is_file():
        raise ModelError(f"{text} is a file. Give the folder of a Hugging Face checkpoint, the one with config.json.")
    if isinstance(given, str) and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", text):
        return ModelName(text, text)
    if path.name != text:
        raise ModelError(f"There is no model folder {text}. Check the path, or give a name such as small.")
    close = difflib.get_close_matches(short, HUB_IDS, n=1)
    hint = f" Did you mean {close[0]}?" if close else ""
    raise ModelError(f"Unknown model {text!r}.{hint} Give a hub id, a folder, or one of: {', '.join(HUB_IDS)}.")
