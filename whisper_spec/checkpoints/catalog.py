"""What a model's name tells before anything is fetched: where the model is, and what it can do and be paired with."""

import difflib
import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from whisper_spec.errors import ModelError, OptionError
from whisper_spec.options import DecodeOptions


@dataclass(frozen=True)
class Architecture:
    """What decides a target's drafts."""

    width: int
    decoder_layers: int
    mel_bins: int = 80
    multilingual: bool = True


TARGETS = {
    "tiny": Architecture(384, 4),
    "tiny.en": Architecture(384, 4, multilingual=False),
    "base": Architecture(512, 6),
    "base.en": Architecture(512, 6, multilingual=False),
    "small": Architecture(768, 12),
    "small.en": Architecture(768, 12, multilingual=False),
    "medium": Architecture(1024, 24),
    "medium.en": Architecture(1024, 24, multilingual=False),
    "large-v1": Architecture(1280, 32),
    "large-v2": Architecture(1280, 32),
    "large-v3": Architecture(1280, 32, 128),
    "large-v3-turbo": Architecture(1280, 4, 128),
}
_DISTILLED_FROM = {
    "distil-small.en": "small.en",
    "distil-medium.en": "medium.en",
    "distil-large-v2": "large-v2",
    "distil-large-v3.5": "large-v3",
    "distil-large-v3": "large-v3",
}
HUB_IDS = (
    {name: f"openai/whisper-{name}" for name in TARGETS}
    | {"large-v1": "openai/whisper-large"}
    | {name: f"distil-whisper/{name}" for name in _DISTILLED_FROM}
)
_SHORT_NAMES = {hub_id: name for name, hub_id in HUB_IDS.items()}
_ALIASES = {"large": "large-v3", "turbo": "large-v3-turbo"} | _SHORT_NAMES
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_REVISION = re.compile(r"\w[\w.+-]*(/\w[\w.+-]*)*")  # as in v1.0 or refs/pr/3
OPENAI_SUFFIXES = (".pt", ".pth")
_UNREADABLE_FORMS = {"whisper.cpp's ggml": ("ggml*.bin", "*.gguf"), "ONNX": ("*.onnx",)}
UNREADABLE_ADVICE = "Give the checkpoint that it was made from: a name such as small, a hub id or a folder."

_TRAINER_CHECKPOINT = re.compile(r"checkpoint-(\d+)")
_TRAINER_STATE = "trainer_state.json"  # which the Trainer writes last


def _conversions() -> dict[str, str]:
    """Stock models by their CTranslate2 hub ids, faster-whisper's own choice first. Owners are listed, because
    another's may be fine-tuned."""
    names = {
        "mobiuslabsgmbh/faster-whisper-large-v3-turbo": "large-v3-turbo",
        "dropbox-dash/faster-whisper-large-v3-turbo": "large-v3-turbo",
        "deepdml/faster-whisper-large-v3-turbo-ct2": "large-v3-turbo",
        "distil-whisper/distil-large-v3.5-ct2": "distil-large-v3.5",
    }
    for name in HUB_IDS:
        size = name.removeprefix("distil-")
        if size == name:
            names[f"Systran/faster-whisper-{size}"] = name
            names[f"guillaumekln/faster-whisper-{size}"] = name
        else:
            names[f"Systran/faster-distil-whisper-{size}"] = name
            names[f"distil-whisper/{name}-ct2"] = name
    return names


CONVERSIONS = _conversions()


@dataclass(frozen=True)
class ModelName:
    label: str  # the short name where there is one, else as given; with any @revision
    hub_id: str | None = None
    folder: Path | None = None  # or openai-whisper's one file
    revision: str | None = None  # a branch, a tag or a commit, as asked for
    conversion: str | None = None  # the hub id of CTranslate2's copy, if the stock model was asked for by that
    notice: str | None = None  # of what was chosen for the user

    @property
    def hub_reference(self) -> str:
        """The hub id with its revision. `main` is what a name without one means, so it is left out."""
        if self.revision in (None, "main"):
            return str(self.hub_id)
        return f"{self.hub_id}@{self.revision}"

    @property
    def stock_name(self) -> str | None:
        """The short name, such as `small`, if this is a stock model from the hub."""
        return _SHORT_NAMES.get(self.hub_id) if self.hub_id else None

    @property
    def english_only(self) -> bool | None:
        """Whether the vocabulary is the English-only one. None where only the checkpoint's files can tell."""
        return None if self.stock_name is None else self.stock_name.endswith(".en")


def is_english_model(stock_name: str | None) -> bool:
    """The distil-large models have the multilingual vocabulary, but were trained on English alone."""
    return stock_name is not None and (stock_name.endswith(".en") or stock_name.startswith("distil"))


def longest_window_seconds(stock_name: str | None) -> float:
    """The first distil models were trained on short clips, and their model cards ask for windows of 15 s."""
    return 15.0 if stock_name in ("distil-small.en", "distil-medium.en", "distil-large-v2") else 30.0


def stock_name_in(path: str) -> str | None:
    """The stock model that a hub id or a folder is named after, as git, --model-dir and the hub's cache name one."""
    parts = re.split(r"[/\\]", path.lower().rstrip("/\\"))
    is_snapshot = len(parts) >= 3 and parts[-2] == "snapshots"
    folder_name = parts[-3] if is_snapshot else parts[-1]
    without_revision = folder_name.partition("@")[0]
    repository = without_revision.split("--")[-1]
    for name, hub_id in HUB_IDS.items():
        if repository in (name, f"whisper-{name}", hub_id.split("/")[1]):
            return name
    return None


def drafts_for(target: Architecture, origin: str | None, english_transcription: bool) -> list[str]:
    """Best first. `origin` is the stock model that the target is or was tuned from, where that is known."""
    turbo = TARGETS["large-v3-turbo"]  # the smallest decoder on which a draft has repaid its own encoder
    if target.width * target.decoder_layers < turbo.width * turbo.decoder_layers:
        return []
    small_draft = "tiny" if target.multilingual else "tiny.en"
    if not english_transcription:
        return [small_draft]
    # A distilled decoder reads only its teacher's encoder, and large-v1 has large-v2's sizes but other weights.
    relatives = [name for name, architecture in TARGETS.items() if architecture == target]
    teachers = [origin] if origin in relatives else relatives
    distilled = [draft for draft, teacher in _DISTILLED_FROM.items() if teacher in teachers]
    return [*distilled, small_draft]


def parse_model_name(given: str | os.PathLike[str]) -> ModelName:
    """A folder, a `.pt` file, or a short name or a hub id, which may end in `@revision`."""
    text = os.fspath(given)
    path = Path(text).expanduser()
    if _is_model_folder(text) or (not isinstance(given, str) and path.is_dir() and _chosen_checkpoint(path)):
        return _folder_name(text, path)

    may_be_hub_id = isinstance(given, str)  # a Path is meant as a path
    name, at, revision = text.partition("@")
    if at and not path.is_file() and _is_model_folder(name):
        raise ModelError(f"There is no model folder {text}, and the folder {name} has no revisions. Leave out the @.")
    short = _short_name(name)
    if short in HUB_IDS and not at:
        return ModelName(short, HUB_IDS[short])
    if path.is_file() and path.suffix.lower() in OPENAI_SUFFIXES:
        return ModelName(text, folder=path)
    if path.is_file():
        refuse_unreadable(text, [path])
        raise ModelError(f"{text} is a file. Give the folder of the checkpoint, the one with config.json.")
    for conversion, original in CONVERSIONS.items():
        if may_be_hub_id and text.lower() in (conversion.lower(), f"{conversion.lower()}@main"):
            return ModelName(original, HUB_IDS[original], conversion=conversion)

    if short in HUB_IDS:
        return _at_revision(short, HUB_IDS[short], revision)
    if may_be_hub_id and _HUB_ID.fullmatch(name):
        return _at_revision(name, name, revision) if at else ModelName(name, name)
    if path.suffix.lower() in OPENAI_SUFFIXES:
        raise ModelError(f"There is no file {text}. Check the path, or give a name such as small.")
    if Path(name).expanduser().name != name:
        raise ModelError(f"There is no model folder {text}. Check the path, or give a name such as small.")
    close = difflib.get_close_matches(short, HUB_IDS, n=1)
    hint = f" Did you mean {close[0]}?" if close else ""
    raise ModelError(f"Unknown model {text!r}.{hint} Give a hub id, a folder, or one of: {', '.join(HUB_IDS)}.")


def conversion_of(text: str) -> str | None:
    """The hub id that faster-whisper means by a short name."""
    is_short = "/" not in text and not _is_model_folder(text)
    return next((hub_id for hub_id, name in CONVERSIONS.items() if is_short and name == _short_name(text)), None)


def refuse_unreadable(label: str, files: list[Path]) -> None:
    for form, patterns in _UNREADABLE_FORMS.items():
        if any(file.match(pattern) for file in files for pattern in patterns):
            raise ModelError(f"{label} is in {form} format, which cannot be read. {UNREADABLE_ADVICE}")


def _folder_name(text: str, path: Path) -> ModelName:
    if not (chosen := _chosen_checkpoint(path)):
        return ModelName(text, folder=path)
    checkpoint, which = chosen
    return ModelName(text, folder=checkpoint, notice=f"Using the {which} checkpoint in {text}, {checkpoint.name}.")


def _short_name(text: str) -> str:
    return _ALIASES.get(text.lower(), text.lower())


def _is_model_folder(text: str) -> bool:
    """A folder that happens to be called small or large is a model only if it holds one."""
    path = Path(text).expanduser()
    if not text or not path.is_dir():
        return False
    holds_one = any((path / name).is_file() for name in ("config.json", "adapter_config.json"))
    return holds_one or _short_name(text) not in HUB_IDS


def _at_revision(label: str, hub_id: str, revision: str) -> ModelName:
    if not _REVISION.fullmatch(revision) or ".." in revision:
        raise ModelError(f"{revision!r} is not a revision of {label}. After the @, give a branch, a tag or a commit.")
    return ModelName(f"{label}@{revision}", hub_id, revision=revision)


def output_folder_of(folder: Path) -> Path | None:
    """The output folder of transformers' Trainer, if `folder` is one of its checkpoints."""
    return folder.resolve().parent if _TRAINER_CHECKPOINT.fullmatch(folder.resolve().name) else None


def _chosen_checkpoint(folder: Path) -> tuple[Path, str] | None:
    """For a Trainer's output folder with no weights of its own: a checkpoint, and whether it is the best or latest."""
    if any(path for pattern in ("*.safetensors", "*model*.bin") for path in folder.glob(pattern)):
        return None
    by_step = {int(found[1]): path for path in folder.glob("*") if (found := _TRAINER_CHECKPOINT.fullmatch(path.name))}
    if not by_step:
        return None
    latest = by_step[max(by_step, key=lambda step: ((by_step[step] / _TRAINER_STATE).is_file(), step))]
    with suppress(OSError, ValueError, KeyError, TypeError):
        # The path is that of the machine that trained, with either kind of slash.
        best = (
            folder / PureWindowsPath(json.loads((latest / _TRAINER_STATE).read_bytes())["best_model_checkpoint"]).name
        )
        if best in by_step.values():
            return best, "best"
    return latest, "latest"


def check_names(target: ModelName, draft: ModelName | None, options: DecodeOptions) -> None:
    check_abilities(target.label, is_english_model(target.stock_name), target.stock_name == "large-v3-turbo", options)
    if draft:
        check_vocabularies(draft.label, draft.english_only, target.label, target.english_only)


def check_vocabularies(draft: str, draft_english: bool | None, target: str, target_english: bool | None) -> None:
    if None in (draft_english, target_english) or draft_english == target_english:
        return
    kind, instead = ("English-only", "tiny") if draft_english else ("multilingual", "tiny.en")
    raise ModelError(
        f"{draft} uses the {kind} vocabulary and cannot draft for {target}. Use --draft {instead} or none."
    )


def check_abilities(label: str, english_only: bool, turbo: bool, options: DecodeOptions) -> None:
    if options.task == "translate" and (english_only or turbo):
        reason = "knows only English" if english_only else "was not trained to translate"
        raise OptionError(f"{label} {reason}, so it cannot translate. Use --model small, medium or large-v3.")
    if english_only and options.languages and "en" not in options.languages:
        raise OptionError(
            f"{label} knows only English, not {options.language}. Use a multilingual model, such as small."
        )
