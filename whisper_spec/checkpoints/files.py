"""Finding a checkpoint's files, on disk if they are there and on the hub if not."""

import json
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from whisper_spec.checkpoints import hub
from whisper_spec.checkpoints.catalog import OPENAI_SUFFIXES, UNREADABLE_ADVICE, ModelName
from whisper_spec.errors import ModelError, first_line, warn
from whisper_spec.system.memory import is_out_of_memory

DRAFT_NOTE = "whisper_spec_draft.json"
_GENERATION_CONFIG = "generation_config.json"
# Left in a downloaded copy whose repository has no such file, so that the copy is known to be whole.
_NO_GENERATION_CONFIG = ".no_generation_config"
_NO_TOKENIZER = ".no_tokenizer"
_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
CTRANSLATE2_WEIGHTS = "model.bin"
ADAPTER_CONFIG = "adapter_config.json"
ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
_TOKENIZER_FILES = (
    "tokenizer.json",
    "tokenizer_config.json",
    "vocab.json",
    "merges.txt",
    "added_tokens.json",
    "special_tokens_map.json",
    "normalizer.json",
    "preprocessor_config.json",
)
# Other models' processors have files of their own choosing. If the hub will not list those, we ask for the usual ones.
_PROCESSOR_FILE = re.compile(r"(\w*tokenizer\w*/)?[\w.-]+\.(json|jinja|model|txt)")
_USUAL_PROCESSOR_FILES = (
    *("processor_config.json", "chat_template.jinja", "sentencepiece.bpe.model"),
    *("alignment_tokenizer/tokenizer.json", "alignment_tokenizer/tokenizer_config.json"),
)
_SMALL_FILES = (
    _GENERATION_CONFIG,
    *_TOKENIZER_FILES,
    ADAPTER_CONFIG,
    "trainer_state.json",
    DRAFT_NOTE,
    *(f"{name}.index.json" for name in _WEIGHT_FILES),
)
_COMMIT = re.compile(r"[0-9a-f]{40}")


@contextmanager
def reading(what: object) -> Iterator[None]:
    """Around a library that reads a checkpoint's files. None of them has one type of error for a damaged file."""
    try:
        yield
    except Exception as error:
        if is_out_of_memory(error):
            raise
        raise ModelError(f"Cannot read {what}: {first_line(error)}. Fetch or save the model again.") from error


def read_json(path: Path) -> dict[str, Any]:
    with reading(path):
        return dict(json.loads(path.read_bytes()))


def _weight_choices(folder: Path) -> list[list[str]]:
    """The sets of files that could each be the whole model, best first."""
    choices = []
    for name in _WEIGHT_FILES:
        choices.append([name])
        if (index := folder / f"{name}.index.json").is_file():
            choices.append(sorted(set(read_json(index).get("weight_map", {}).values())))
    return choices + [[name] for name in (CTRANSLATE2_WEIGHTS, *ADAPTER_WEIGHTS)]


def is_foreign(weights: list[Path]) -> bool:
    """Whether they must be converted."""
    names = (CTRANSLATE2_WEIGHTS, *ADAPTER_WEIGHTS)
    return any(path.name in names or path.suffix.lower() in OPENAI_SUFFIXES for path in weights)


def weight_files(folder: Path) -> list[Path]:
    """None unless all are there."""
    if folder.is_file():
        return [folder]
    choices = ([folder / name for name in names] for names in _weight_choices(folder))
    return next((paths for paths in choices if all(path.is_file() for path in paths)), [])


def has_tokenizer(folder: Path) -> bool:
    return _has_any(folder, "tokenizer.json") or (_has_any(folder, "vocab.json") and _has_any(folder, "merges.txt"))


def copy_tokenizer(source: Path, folder: Path) -> None:
    """With the rest of what transformers' processor reads."""
    for name in (*_TOKENIZER_FILES, "processor_config.json"):
        if (source / name).is_file():
            shutil.copyfile(source / name, folder / name)


def _can_run(folder: Path) -> bool:
    has_config = _has_any(folder, "config.json", ADAPTER_CONFIG)
    has_tokens = has_tokenizer(folder) or _has_any(folder, _NO_TOKENIZER, CTRANSLATE2_WEIGHTS)
    return has_config and has_tokens and bool(weight_files(folder))


def _has_settings(folder: Path) -> bool:
    return _has_any(folder, _GENERATION_CONFIG, _NO_GENERATION_CONFIG, CTRANSLATE2_WEIGHTS)


def _has_any(folder: Path, *names: str) -> bool:
    return any((folder / name).is_file() for name in names)


def _is_whole(folder: Path) -> bool:
    """Other libraries share the hub's cache, and fetch only the files that they need."""
    return _can_run(folder) and _has_settings(folder)


class ModelFiles:
    """The small files come first, so that a wrong model is refused before its weights are fetched."""

    def __init__(self, name: ModelName, model_dir: Path | None) -> None:
        self.name = name
        self._model_dir = model_dir
        self._own_folder = model_dir / _folder_name(name) if model_dir and name.hub_id else None
        self._fetched_commit: str | None = None  # of config.json, if this process has asked the hub for it

    def on_disk(self) -> Path | None:
        """The best copy that can run with no network. Opens no connection."""
        if self.name.hub_id is None:
            return self.name.folder
        copies = [folder for folder in self._copies() if _can_run(folder)]
        return max(copies, key=_is_whole, default=None) or self._ctranslate2_copy()

    def folder(self) -> Path:
        """Where the configuration and the tokeniser are."""
        if self.name.folder:
            return self.name.folder
        copies = self._copies()
        if copies and _is_whole(copies[0]):
            return copies[0]
        usable = self.on_disk()
        if usable and _has_any(usable, CTRANSLATE2_WEIGHTS):
            return usable
        try:
            folder = self._fetch_small_files()
            if usable:  # the newer snapshot must be whole before it takes that one's place
                self.weights(folder)
        except ModelError:
            if usable is None:
                raise
            self._fetched_commit = None
            folder = usable
        if not _has_settings(folder):
            warn(
                f"{self.name.label}'s {_GENERATION_CONFIG} is not on disk, and could not be fetched. "
                "Its language, suppressed tokens and word times may differ. Connect to the network once."
            )
        return folder

    def weights(self, folder: Path) -> list[Path]:
        if self._fetched_commit:
            for names in _weight_choices(folder):
                if all(self._fetch(name, self._fetched_commit) for name in names):
                    break
        paths = weight_files(folder)
        if not paths and (folder / ADAPTER_CONFIG).is_file():
            raise ModelError(f"{self.name.label} is an adapter, but has no {ADAPTER_WEIGHTS[0]}. Save it again.")
        if not paths:
            raise ModelError(
                f"{self.name.label} has no model.safetensors or pytorch_model.bin, or lacks one of their shards. "
                f"If it is a ggml or an ONNX copy, it cannot be read. {UNREADABLE_ADVICE}"
            )
        return paths

    def commit(self, file: Path) -> str | None:
        """The commit that one of the model's files was fetched from."""
        if self.name.hub_id is None:
            return None
        if self._own_folder is None:
            return file.parent.name  # the cache keeps each commit in snapshots/COMMIT
        return _noted_commit(self._own_folder, file.name)

    def _ctranslate2_copy(self) -> Path | None:
        """One that faster-whisper has fetched, into the hub's cache or into its `download_root`."""
        name = ModelName(self.name.label, self.name.conversion or self.name.hub_id)
        in_cache = hub.cache_folder(name)
        repositories = [self._model_dir / in_cache.name, in_cache] if self._model_dir else [in_cache]
        copies = (folder for repository in repositories for folder in _snapshots(repository, self.name.revision))
        return next((folder for folder in copies if _has_any(folder, CTRANSLATE2_WEIGHTS) and _can_run(folder)), None)

    def _copies(self) -> list[Path]:
        return [self._own_folder] if self._own_folder else _snapshots(hub.cache_folder(self.name), self.name.revision)

    def _fetch_small_files(self) -> Path:
        config = self._fetch_config()
        # The rest come from the same commit, even if the branch moves meanwhile.
        self._fetched_commit = self.commit(config) or self.name.revision or "main"
        wanted = list(_SMALL_FILES)
        if not self.name.stock_name and read_json(config).get("model_type", "whisper") != "whisper":
            listed = hub.list_files(self.name, self._fetched_commit) or _USUAL_PROCESSOR_FILES
            wanted += [
                filename for filename in listed if _PROCESSOR_FILE.fullmatch(filename) and filename not in wanted
            ]
        fetched = [filename for filename in wanted if self._fetch(filename, self._fetched_commit)]
        if not self.name.stock_name:  # every stock model has these files
            with suppress(OSError):  # in a read-only cache, the next run just asks the hub again
                if _GENERATION_CONFIG not in fetched:
                    (config.parent / _NO_GENERATION_CONFIG).touch()
                if not has_tokenizer(config.parent):
                    (config.parent / _NO_TOKENIZER).touch()
        return config.parent

    def _fetch_config(self) -> Path:
        """An adapter has a configuration of another name."""
        revision = self.name.revision
        if self._own_folder and (weights := weight_files(self._own_folder)):
            revision = self.commit(weights[0]) or revision  # one folder must not mix two commits
        try:
            return hub.download(self.name, "config.json", revision, self._own_folder)
        except hub.DownloadError as error:
            adapter_config = self._fetch(ADAPTER_CONFIG, self.name.revision) if error.is_absent else None
            if adapter_config is None:
                raise
            return adapter_config

    def _fetch(self, filename: str, revision: str | None) -> Path | None:
        """None if the repository has no such file."""
        try:
            return hub.download(self.name, filename, revision, self._own_folder)
        except hub.DownloadError as error:
            if error.is_absent:
                return None
            raise


def _noted_commit(own_folder: Path, filename: str) -> str | None:
    """As the hub's client noted it when it fetched the file."""
    note = own_folder / ".cache" / "huggingface" / "download" / f"{filename}.metadata"
    try:
        found = _COMMIT.match(note.read_text(errors="replace"))
    except OSError:  # the folder was copied without its hidden files
        return None
    return found[0] if found else None


def _snapshots(repository: Path, revision: str | None) -> list[Path]:
    """The snapshot that the revision stands for, and then those that `main` stood for earlier, newest first."""
    revision = revision or "main"
    snapshots, refs = repository / "snapshots", repository / "refs"
    if _COMMIT.fullmatch(revision):
        return [snapshots / revision]
    commits = {ref: ref.read_text().strip() for ref in refs.rglob("*") if ref.is_file()}
    if refs / revision not in commits:
        return []
    current = snapshots / commits[refs / revision]
    if revision != "main":
        return [current]
    earlier = [snapshot for snapshot in snapshots.glob("*") if snapshot.name not in commits.values()]
    return [current, *sorted(earlier, key=lambda snapshot: snapshot.stat().st_mtime, reverse=True)]


def _folder_name(name: ModelName) -> str:
    """Under --model-dir. Each revision has its own, so that fetching one never overwrites another."""
    hub_id, at, revision = name.hub_reference.partition("@")
    return hub_id.replace("/", "--") + at + quote(revision, safe="")


def single_file(names: Sequence[ModelName], filename: str, model_dir: Path | None) -> Path:
    """A file that any of these repositories may give: from one that has it on disk, or else fetched from the first."""
    for name in names:
        if path := _file_on_disk(name, filename, model_dir):
            return path
    first = names[0]
    return hub.download(first, filename, first.revision, model_dir / _folder_name(first) if model_dir else None)


def _file_on_disk(name: ModelName, filename: str, model_dir: Path | None) -> Path | None:
    if model_dir is None:
        folders = _snapshots(hub.cache_folder(name), name.revision)
    else:
        folders = [model_dir / _folder_name(name)]
        main = model_dir / _folder_name(replace(name, revision=None))
        if _noted_commit(main, filename) == name.revision:  # it was fetched while `main` stood for that commit
            folders.append(main)
    return next((folder / filename for folder in folders if _has_any(folder, filename)), None)
