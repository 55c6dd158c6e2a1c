"""What a folder job is asked to do, and how each of its inputs ends."""

import hashlib
import json
import os
import secrets
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, BinaryIO, Literal, NamedTuple

from whisper_spec.audio.source import name_of
from whisper_spec.checkpoints.catalog import ModelName, parse_model_name
from whisper_spec.checkpoints.conversion.adapter import base_name
from whisper_spec.checkpoints.files import ADAPTER_WEIGHTS, weight_files
from whisper_spec.diarization.voices import voice_files
from whisper_spec.errors import ModelError
from whisper_spec.options import CUE_FORMATS, CUE_OPTIONS, DecodeOptions, ModelOptions, StrPath, SubtitleOptions
from whisper_spec.system.atomic import file_digest
from whisper_spec.system.text_file import read_text
from whisper_spec.transcript.replacement_list import read_replacements
from whisper_spec.transcript.rttm import TurnsFile
from whisper_spec.transcript.transcript import Transcript

_SPEED_ONLY = {"speculate", "draft_text", "draft_window", "draft_length", "batch_size"}


@dataclass(frozen=True)
class Input:
    source: str | BinaryIO
    output_name: Path  # under the output folder, before the format's suffix


class Outcome(NamedTuple):
    given: Input
    status: Literal["transcribed", "already done", "failed"]
    error: str | None = None
    transcript: Transcript | None = None  # for its summary and warnings, so it has only its first segment
    notices: tuple[str, ...] = ()  # what is amiss with the recording itself, whichever run found it


@dataclass(frozen=True)
class Plan:
    output_dir: Path
    formats: list[str]
    model_options: ModelOptions
    options: DecodeOptions
    layout: SubtitleOptions
    overwrite: bool
    run: str = field(default_factory=lambda: secrets.token_hex(8))  # so that a retried task knows its own work
    release: str = field(default_factory=lambda: version("whisper-spec"))

    @property
    def state_dir(self) -> Path:
        return self.output_dir / ".whisper-spec"

    @cached_property
    def _settings(self) -> dict[str, Any]:
        """The options that can change what is decoded. A glossary is compared by its contents, not its path."""
        options, model = self.options, self.model_options.model
        settings = {
            **{name: value for name, value in vars(options).items() if name not in _SPEED_ONLY | {"replace"}},
            "language": ",".join(options.languages) or None,
            "word_timestamps": bool(options.word_timestamps),
            "glossary": _glossary_digest(options),
            "speaker_model": _voice_model_identity(self.model_options.speaker_model) if options.diarize else None,
            "voices": options.voices and _voices_digest(options.voices),
            **{name: None for name in ("beam_size", "patience", "best_of") if getattr(options, name) == 1},
            "model": "auto" if model == "auto" else _model_identity(parse_model_name(model)),
            "device": str(self.model_options.device).lower().partition(":")[0],
            "precision": self.model_options.precision,
            "backend": str(self.model_options.backend).lower(),
            "prune": self.model_options.prune,
        }
        return json.loads(json.dumps(settings, default=str))  # as a record gives them back

    @cached_property
    def _replacements_digest(self) -> str | None:
        pairs = sorted(read_replacements(self.options.replace).pairs.values())
        return text_digest(json.dumps(pairs)) if pairs else None

    @cached_property
    def _turns_file(self) -> TurnsFile:
        return TurnsFile(str(self.options.speaker_turns))

    def _turns_digest(self, given: Input) -> str | None:
        """Of this recording's own turns, so that a file of turns can grow with the archive."""
        if not self.options.speaker_turns:
            return None
        turns = self._turns_file.turns_for(name_of(given.source))
        return text_digest(json.dumps(sorted((turn.start, turn.end, turn.speaker) for turn in turns)))

    def check(self) -> None:
        """Makes a wrong model name, glossary or list one error, not one a file."""
        _ = self._settings, self._replacements_digest

    def settings_for(self, given: Input, suffix: str = "") -> dict[str, Any]:
        """The options that can change an output of that format, or with no format, a journal's windows."""
        settings = self._settings | {"speaker_turns": self._turns_digest(given)}
        if not suffix:
            return settings
        spelling = {"replace": self._replacements_digest, "script": self.options.script}
        return settings | spelling | _layout_settings(self.layout, suffix)

    def agrees_with(self, settings: dict[str, Any], given: Input, suffix: str = "") -> bool:
        return all(settings.get(name) == value for name, value in self.settings_for(given, suffix).items())


def text_digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def _glossary_digest(options: DecodeOptions) -> str | None:
    if isinstance(options.glossary, tuple):
        return text_digest("".join(f"{term}\n" for term in options.glossary))
    return text_digest(read_text(Path(options.glossary))) if options.glossary else None


def _voices_digest(folder: StrPath) -> str:
    return text_digest(json.dumps([(name, file_digest(path)) for path, name in voice_files(folder).items()]))


def _layout_settings(layout: SubtitleOptions, suffix: str) -> dict[str, Any]:
    """An option that leaves this format as it is counts as at its default."""
    settings: dict[str, Any] = {
        "channel_names": layout.names_by_channel or None,
        "speaker_names": layout.names_by_first_turn or None,
        "offset": layout.offset_seconds or None,
    }
    if suffix == "html":
        settings["paragraph_pause"] = layout.paragraph_pause
    if suffix in CUE_FORMATS:
        settings |= {name: getattr(layout, name) for name in CUE_OPTIONS}
    if suffix in ("txt", "md"):
        settings |= {"paragraphs": layout.has_paragraphs(suffix), "time_marks": layout.time_marks}
        if layout.has_paragraphs(suffix):
            settings["paragraph_pause"] = layout.paragraph_pause
        if not layout.time_marks and layout.offset_seconds > 0:  # a negative one cuts text off
            settings["offset"] = None
    return settings


def _size_and_time(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns]


def _voice_model_identity(name: StrPath | None) -> str | list[int] | None:
    path = Path(name or "").expanduser()
    if os.path.isfile(path):  # noqa: PTH113 (Path's raises on a name that is too long)
        return _size_and_time(path)
    return str(name) if name else None


def _model_identity(name: ModelName) -> str | dict[str, Any]:
    """A folder goes by its files' sizes and times: a model that is trained further in place is another model."""
    if name.folder is None:
        return name.hub_reference
    files = [name.folder]
    if name.folder.is_dir():
        files = [path for path in name.folder.iterdir() if path.suffix in (".safetensors", ".bin", ".json")]
    identity: dict[str, Any] = {path.name: _size_and_time(path) for path in files}
    if any(path.name in ADAPTER_WEIGHTS for path in weight_files(name.folder)):
        with suppress(ModelError):  # loading the model gives the better message
            base = parse_model_name(base_name(name.folder))
            identity["base"] = [_size_and_time(path) for path in weight_files(base.folder)] if base.folder else None
    return identity
