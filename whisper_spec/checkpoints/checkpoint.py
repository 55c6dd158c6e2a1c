"""One checkpoint of any family: its configuration at once, and its tokeniser and tensors when asked for."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safetensors import safe_open
from tokenizers import Tokenizer

from whisper_spec.checkpoints.catalog import HUB_IDS, ModelName, output_folder_of, refuse_unreadable
from whisper_spec.checkpoints.conversion.store import converted_folder
from whisper_spec.checkpoints.files import (
    ADAPTER_CONFIG,
    ADAPTER_WEIGHTS,
    ModelFiles,
    has_tokenizer,
    is_foreign,
    read_json,
    reading,
    single_file,
    weight_files,
)
from whisper_spec.errors import ModelError, warn
from whisper_spec.system.memory import reporting_out_of_memory
from whisper_spec.system.warning_capture import quiet_transformers

if TYPE_CHECKING:
    from torch import Tensor

    from whisper_spec.checkpoints.processor import Processor

_STOCK_VOCABULARIES = {
    51_864: ("tiny.en", "base.en", "small.en", "medium.en"),
    51_865: ("tiny", "base", "small", "medium", "large-v2"),
    51_866: ("large-v3", "large-v3-turbo"),
}


def read_tensors(paths: list[Path]) -> dict[str, Tensor]:
    """By their stored names. They are mapped, and take memory only once they are used."""
    import safetensors.torch
    import torch

    tensors: dict[str, Tensor] = {}
    for path in paths:
        with reading(path):
            if path.suffix == ".safetensors":
                tensors |= safetensors.torch.load_file(path)
            else:
                tensors |= torch.load(path, "cpu", weights_only=True, mmap=True)
    return tensors


class StoredTensors(Mapping[str, "Tensor"]):
    """Tensors by name, without the `model.` prefix. A safetensors file is mapped anew for each,
    so that only those in use take memory."""

    def __init__(self, label: str, paths: list[Path]) -> None:
        self._label = label
        self._places: dict[str, Tensor | tuple[Path, str]] = {}
        for path in paths:
            found: Mapping[str, Tensor | tuple[Path, str]]
            if path.suffix == ".safetensors":
                with reading(path), safe_open(path, "numpy") as file:
                    found = {name: (path, name) for name in file.keys()}  # noqa: SIM118 (not a dict)
            else:
                found = read_tensors([path])
            self._places |= {name.removeprefix("model."): place for name, place in found.items()}

    def __getitem__(self, name: str) -> Tensor:
        if name not in self._places:
            raise ModelError(f"{self._label} lacks the tensor {name}. Give a complete Whisper checkpoint.")
        place = self._places[name]
        if not isinstance(place, tuple):
            return place.detach()
        with safe_open(place[0], "pt") as file:
            return file.get_tensor(place[1])

    def __contains__(self, name: object) -> bool:
        return name in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)


class Checkpoint:
    """`source` is where the user's files are. `folder` holds them in the transformers format, and may be the same."""

    def __init__(self, name: ModelName, model_dir: Path | None = None) -> None:
        self.name = name
        self.label = name.label
        self._model_dir = model_dir
        self._files = ModelFiles(name, model_dir)
        if name.notice:
            warn(name.notice)
        self.source = self.folder = self._files.folder()
        if self._may_be_foreign() and is_foreign(self._source_weights):
            with reporting_out_of_memory(self.label):
                self.folder = converted_folder(self._source_weights[0], model_dir)
        elif name.folder and any((self.source / each).is_file() for each in ADAPTER_WEIGHTS):
            warn(f"{self.label} holds a whole model, so the adapter beside it is not merged. Move it out to use it.")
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
                "Give the folder that has config.json, or a name such as small."
            )
        return config

    @cached_property
    def generation_config(self) -> dict[str, Any] | None:
        path = self.folder / "generation_config.json"
        return read_json(path) if path.is_file() else None

    @cached_property
    def stock_config(self) -> Any:
        """`config` as transformers reads it. The import takes seconds."""
        from transformers import AutoConfig

        with reading(f"{self.label}'s config.json"), quiet_transformers():
            return AutoConfig.from_pretrained(self.folder, local_files_only=True, trust_remote_code=False)

    @cached_property
    def stock_generation_config(self) -> Any:
        from transformers import GenerationConfig

        own = self.generation_config
        with reading(f"{self.label}'s generation config"), quiet_transformers():
            return GenerationConfig.from_model_config(self.config) if own is None else GenerationConfig.from_dict(own)

    @cached_property
    def processor(self) -> Processor:
        from whisper_spec.checkpoints.processor import Processor

        folder = self.folder if self.has_tokenizer else output_folder_of(self.source) or self.folder
        return Processor(self.label, folder, self.model_type)

    @property
    def has_tokenizer(self) -> bool:
        return has_tokenizer(self.folder)

    @cached_property
    def tokenizer(self) -> Tokenizer:
        folder = self.tokenizer_folder
        with reporting_out_of_memory(self.label), reading(f"{self.label}'s tokeniser"):
            if (path := folder / "tokenizer.json").is_file():
                return Tokenizer.from_file(str(path))
            from transformers import AutoTokenizer

            return AutoTokenizer.from_pretrained(folder).backend_tokenizer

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


@dataclass(frozen=True)
class Shape:
    """The sizes in a checkpoint's config.json, under its names."""

    d_model: int
    num_mel_bins: int
    vocab_size: int
    encoder_layers: int
    encoder_attention_heads: int
    decoder_layers: int
    decoder_attention_heads: int
    max_source_positions: int
    max_target_positions: int

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> Shape:
        try:
            return cls(**{size.name: int(checkpoint.config[size.name]) for size in fields(cls)})
        except KeyError as missing:
            raise ModelError(f"{checkpoint.label}'s config.json lacks {missing}. Save it with transformers.") from None
