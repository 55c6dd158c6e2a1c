"""One checkpoint of any family: its configuration at once, and its tokeniser and tensors when asked for."""

import warnings
from functools import cached_property
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from whisper_spec.checkpoints.catalog import HUB_IDS, ModelName, refuse_unreadable
from whisper_spec.checkpoints.conversion.store import converted_folder
from whisper_spec.checkpoints.files import (
    ADAPTER_CONFIG,
    ADAPTER_WEIGHTS,
    ModelFiles,
    has_tokenizer,
    is_foreign,
    read_json,
    single_file,
    weight_files,
)
from whisper_spec.checkpoints.tensors import StoredTensors
from whisper_spec.checkpoints.trainer import output_folder_of
from whisper_spec.errors import ModelError, WhisperSpecWarning, first_line
from whisper_spec.system.memory import is_out_of_memory, reporting_out_of_memory

_STOCK_VOCABULARIES = {
    51_864: ("tiny.en", "base.en", "small.en", "medium.en"),
    51_865: ("tiny", "base", "small", "medium", "large-v2"),
    51_866: ("large-v3", "large-v3-turbo"),
}


class Checkpoint:
    """`source` is where the user's files are. `folder` holds them in the transformers format, and may be the same."""

    def __init__(self, name: ModelName, model_dir: Path | None = None) -> None:
        self.name = name
        self.label = name.label
        self._model_dir = model_dir
        self._files = ModelFiles(name, model_dir)
        if name.notice:
            warnings.warn(name.notice, WhisperSpecWarning, stacklevel=2)
        self.source = self.folder = self._files.folder()
        if self._may_be_foreign() and is_foreign(self._source_weights):
            with reporting_out_of_memory(self.label):
                self.folder = converted_folder(self._source_weights[0], model_dir)
        elif name.folder and any((self.source / each).is_file() for each in ADAPTER_WEIGHTS):
            message = (
                f"{self.label} holds a whole model, so the adapter beside it is not merged. Move it out to use it."
            )
            warnings.warn(message, WhisperSpecWarning, stacklevel=2)
        self.config = self._read_config()
        self.model_type = str(self.config["model_type"])

    def _may_be_foreign(self) -> bool:
        """Tells by the small files, so that a repository of something else is refused before its weights come."""
        config = self.source / "config.json"
        has_ctranslate2_config = config.is_file() and "suppress_ids" in read_json(config)
        return has_ctranslate2_config or (self.source / ADAPTER_CONFIG).is_file() or bool(weight_files(self.source))

    def _read_config(self) -> dict[str, Any]:
        if self.name.folder and not weight_files(self.folder):
            refuse_unreadable(self.label, [*self.folder.glob("*"), *self.folder.glob("onnx/*")])
            for inner in self.folder.glob(f"*/{ADAPTER_CONFIG}"):
                raise ModelError(f"{self.label} holds no model itself. Give the adapter in it: {inner.parent}")
        path = self.folder / "config.json"
        config = read_json(path) if path.is_file() else {}
        if "model_type" not in config:
            raise ModelError(
                f"{self.label} is not in the transformers format, nor an adapter or CTranslate2's. "
                "Give a Whisper checkpoint, such as small."
            )
        return config

    @cached_property
    def generation_config(self) -> dict[str, Any] | None:
        path = self.folder / "generation_config.json"
        return read_json(path) if path.is_file() else None

    @cached_property
    def spellings(self) -> dict[str, Any] | None:
        """British spellings and their American ones, for Whisper's English normaliser."""
        path = self._files.optional_file(self.source, "normalizer.json")
        return read_json(path) if path else None

    @property
    def has_tokenizer(self) -> bool:
        return has_tokenizer(self.folder)

    @cached_property
    def tokenizer(self) -> Tokenizer:
        with reporting_out_of_memory(self.label):
            return self._read_tokenizer(self.tokenizer_folder)

    @cached_property
    def tokenizer_folder(self) -> Path:
        """A Trainer's checkpoint may have its tokeniser in the folder above, or none."""
        for folder in (self.folder, output_folder_of(self.source)):
            if folder and has_tokenizer(folder):
                return folder
        stock_names = _STOCK_VOCABULARIES.get(self.config.get("vocab_size", 0))
        if not stock_names or self.model_type != "whisper":
            raise ModelError(
                f"{self.label} has no tokeniser, and its vocabulary is not a stock one. Copy its tokenizer.json "
                "into it, or save the processor there with save_pretrained."
            )
        names = [ModelName(f"the tokeniser of {name}", HUB_IDS[name]) for name in stock_names]
        return single_file(names, "tokenizer.json", self._model_dir).parent

    def _read_tokenizer(self, folder: Path) -> Tokenizer:
        try:
            if (path := folder / "tokenizer.json").is_file():
                tokenizer = Tokenizer.from_file(str(path))
            else:
                from transformers import AutoTokenizer

                tokenizer = AutoTokenizer.from_pretrained(folder).backend_tokenizer
        except Exception as error:  # tokenizers raises a bare Exception
            if is_out_of_memory(error):
                raise
            raise ModelError(f"Cannot read {self.label}'s tokeniser: {first_line(error)}. Save it again.") from error
        return tokenizer

    @cached_property
    def _source_weights(self) -> list[Path]:
        return self._files.weights(self.source)

    @property
    def weight_files(self) -> list[Path]:
        return self._source_weights if self.folder == self.source else weight_files(self.folder)

    @cached_property
    def commit(self) -> str | None:
        """The hub's commit that the weights are from. None for a folder of the user's."""
        return self._files.commit(self._source_weights[0])

    @cached_property
    def tensors(self) -> StoredTensors:
        return StoredTensors(self.label, self.weight_files)

    @property
    def has_encoder(self) -> bool:
        return any("encoder" in name.split(".") for name in self.tensors)
