"""Finding a checkpoint's files, on disk if they are there and on the hub if not."""

import json
import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import quote

from whisper_spec.checkpoints.catalog import ModelName
from whisper_spec.errors import ModelError, first_line

_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
_COMMIT = re.compile(r"[0-9a-f]{40}")


def _hub() -> Any:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # read when the hub's client is imported
    import huggingface_hub

    return huggingface_hub


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise ModelError(f"Cannot read {path}: {first_line(error)}. Fetch or save the model again.") from error


def _weight_choices(folder: Path) -> list[list[str]]:
    """The sets of files that could each be the whole model, best first."""
    choices = []
    for name in _WEIGHT_FILES:
        choices.append([name])
        if (index := folder / f"{name}.index.json").is_file():
            choices.append(sorted(set(read_json(index).get("weight_map", {}).values())))
    return choices


def weight_files(folder: Path) -> list[Path]:
    """None unless all are there."""
    choices = ([folder / name for name in names] for names in _weight_choices(folder))
    return next((paths for paths in choices if all(path.is_file() for path in paths)), [])


def has_tokenizer(folder: Path) -> bool:
    return (folder / "tokenizer.json").is_file() or all(
        (folder / name).is_file() for name in ("vocab.json", "merges.txt")
    )


class ModelFiles:
    """The small files come first, so that a wrong model is refused before its weights are fetched."""

    def __init__(self, name: ModelName, model_dir: Path | None) -> None:
        self.name = name
        self._own_folder = model_dir / _folder_name(name) if model_dir and name.hub_id else None

    def on_disk(self) -> Path | None:
        """The folder of a complete copy. Opens no connection."""
        if self.name.hub_id is None:
            return self.name.folder
        folder = self._own_folder
        if folder is None:
            config = _hub().try_to_load_from_cache(self.name.hub_id, "config.json", revision=self.name.revision)
            folder = Path(config).parent if isinstance(config, str) else None
        return folder if folder and weight_files(folder) and has_tokenizer(folder) else None

    def folder(self) -> Path:
        """Where the configuration and the tokeniser are."""
        return self.on_disk() or self._download(["*.json", "merges.txt"])

    def weights(self, folder: Path) -> list[Path]:
        if self.name.hub_id:
            for names in _weight_choices(folder):
                if not weight_files(folder):
                    folder = self._download(names)
        if not (paths := weight_files(folder)):
            raise ModelError(
                f"{self.name.label} has no model.safetensors or pytorch_model.bin, or lacks one of their shards. "
                "Give a complete checkpoint in the transformers format."
            )
        return paths

    def commit(self, file: Path) -> str | None:
        """The commit that one of the model's files was fetched from, as the hub's client noted it on disk."""
        if self.name.hub_id is None:
            return None
        if self._own_folder is None:
            return file.parent.name  # the cache keeps each commit in snapshots/COMMIT
        note = self._own_folder / ".cache" / "huggingface" / "download" / f"{file.name}.metadata"
        try:
            found = _COMMIT.match(note.read_text(errors="replace"))
        except OSError:  # the folder was copied without its hidden files
            return None
        return found[0] if found else None

    def _download(self, patterns: list[str]) -> Path:
        try:
            folder = _hub().snapshot_download(
                self.name.hub_id, revision=self.name.revision, allow_patterns=patterns, local_dir=self._own_folder
            )
        except Exception as error:  # the hub's client lets errors of its HTTP library through
            raise ModelError(self._why_not_fetched(error)) from error
        return Path(folder)

    def _why_not_fetched(self, error: Exception) -> str:
        name = self.name
        status = _http_status(error)
        if status not in (401, 403, 404):
            return (
                f"{name.label} is not cached and cannot be downloaded ({first_line(error.__cause__ or error)}). "
                "Connect to the network once, or give a folder that holds the model."
            )
        if name.revision:
            return (
                f"huggingface.co does not offer {name.hub_id} at the revision {name.revision} (HTTP {status}). "
                "Check the name and the branch, tag or commit, or run `hf auth login` if the model is private."
            )
        return (
            f"huggingface.co does not offer {name.hub_id} (HTTP {status}), and there is no such folder. "
            "Check the name, or run `hf auth login` if the model is private."
        )


def _folder_name(name: ModelName) -> str:
    """Under --model-dir. Each revision has its own, so that fetching one never overwrites another."""
    hub_id, at, revision = name.hub_reference.partition("@")
    return hub_id.replace("/", "--") + at + quote(revision, safe="")


def _http_status(error: Exception) -> int | None:
    for cause in (error, error.__cause__):
        response = getattr(cause, "response", None)
        if response is not None:
            return int(response.status_code)
    return None
