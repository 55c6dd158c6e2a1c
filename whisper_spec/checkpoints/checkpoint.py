"""One checkpoint of any family: its configuration at once, and its tokeniser and tensors when asked for."""

from functools import cached_property
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from whisper_spec.checkpoints.catalog import ModelName
from whisper_spec.checkpoints.files import ModelFiles, has_tokenizer, read_json, weight_files
from whisper_spec.checkpoints.tensors import StoredTensors
from whisper_spec.errors import ModelError, first_line
from whisper_spec.system.memory import is_out_of_memory, reporting_out_of_memory


class Checkpoint:
    def __init__(self, name: ModelName, model_dir: Path | None = None) -> None:
        self.name = name
        self.label = name.label
        self._files = ModelFiles(name, model_dir)
        self.folder = self._files.folder()
        self.config = self._read_config()
        self.model_type = str(self.config["model_type"])

    def _read_config(self) -> dict[str, Any]:
        path = self.folder / "config.json"
        if (self.folder / "adapter_config.json").is_file() and not weight_files(self.folder):
            raise ModelError(
                f"{self.label} holds only an adapter. Merge it into its base model with peft's merge_and_unload(), "
                "then save that model and its processor to a folder."
            )
        config = read_json(path) if path.is_file() else {}
        if "model_type" not in config:
            raise ModelError(
                f"{self.label} is not in the transformers format. "
                "Give a Hugging Face Whisper checkpoint, such as small."
            )
        return config

    @cached_property
    def generation_config(self) -> dict[str, Any] | None:
        path = self.folder / "generation_config.json"
        return read_json(path) if path.is_file() else None

    @property
    def has_tokenizer(self) -> bool:
        return has_tokenizer(self.folder)

    @cached_property
    def tokenizer(self) -> Tokenizer:
        if not self.has_tokenizer:
            raise ModelError(
                f"{self.label} has no tokeniser. Copy tokenizer.json into it from the model that it was "
                "fine-tuned from, or save the processor there with save_pretrained."
            )
        with reporting_out_of_memory(self.label):
            return self._read_tokenizer()

    def _read_tokenizer(self) -> Tokenizer:
        try:
            if (path := self.folder / "tokenizer.json").is_file():
                tokenizer = Tokenizer.from_file(str(path))
            else:
                from transformers import AutoTokenizer

                tokenizer = AutoTokenizer.from_pretrained(self.folder).backend_tokenizer
        except Exception as error:  # tokenizers raises a bare Exception
            if is_out_of_memory(error):
                raise
            raise ModelError(f"Cannot read {self.label}'s tokeniser: {first_line(error)}. Save it again.") from error
        return tokenizer

    @cached_property
    def weight_files(self) -> list[Path]:
        return self._files.weights(self.folder)

    @cached_property
    def commit(self) -> str | None:
        """The hub's commit that the weights are from. None for a folder of the user's."""
        return self._files.commit(self.weight_files[0])

    @cached_property
    def tensors(self) -> StoredTensors:
        return StoredTensors(self.label, self.weight_files)

    @property
    def has_encoder(self) -> bool:
        return any("encoder" in name.split(".") for name in self.tensors)
