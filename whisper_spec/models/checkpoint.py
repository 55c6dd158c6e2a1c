"""One Whisper checkpoint: its sizes, its vocabulary, and its tensors when they are asked for."""

from collections.abc import Iterator, Mapping
from dataclasses import fields
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from tokenizers import Tokenizer
from torch import Tensor

from whisper_spec.catalog import ModelName, is_english_model, stock_name_in
from whisper_spec.errors import ModelError, first_line
from whisper_spec.languages import language_code
from whisper_spec.models.files import ModelFiles, has_tokenizer, read_json, weight_files
from whisper_spec.models.hardware import is_out_of_memory, reporting_out_of_memory
from whisper_spec.models.network import Shape
from whisper_spec.whisper.vocabulary import Vocabulary

_MULTILINGUAL_VOCAB = 51_865
_SUPPRESSION_LISTS = ("suppress_tokens", "begin_suppress_tokens")
_LANGUAGE_POSITION = 1  # in the prompt
_TRAINER_FILES = ("training_args.bin", "trainer_state.json")


class StoredTensors(Mapping[str, Tensor]):
    """Tensors by name, without the `model.` prefix. A safetensors file is mapped anew for each,
    so that only those in use take memory."""

    def __init__(self, label: str, paths: list[Path]) -> None:
        self._label = label
        self._places: dict[str, Tensor | tuple[Path, str]] = {}
        for path in paths:
            try:
                if path.suffix == ".safetensors":
                    with safe_open(path, "pt") as file:
                        found = {name: (path, name) for name in file.keys()}  # noqa: SIM118 (not a dict)
                else:
                    found = torch.load(path, "cpu", weights_only=True, mmap=True)
            except Exception as error:  # neither reader has one type for a damaged file
                if is_out_of_memory(error):
                    raise
                raise ModelError(f"Cannot read {path}: {first_line(error)}. Fetch or save the model again.") from error
            self._places |= {name.removeprefix("model."): place for name, place in found.items()}

    def __getitem__(self, name: str) -> Tensor:
        if name not in self._places:
            raise ModelError(f"{self._label} lacks the tensor {name}. Give a complete Whisper checkpoint.")
        place = self._places[name]
        if isinstance(place, Tensor):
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
    def __init__(self, name: ModelName, model_dir: Path | None = None) -> None:
        self.label = name.label
        self._name = name
        self._files = ModelFiles(name, model_dir)
        self.folder = self._files.folder()
        self._config = self._read_config()
        try:
            self.shape = Shape(**{size.name: int(self._config[size.name]) for size in fields(Shape)})
        except KeyError as missing:
            raise ModelError(f"{self.label}'s config.json lacks {missing}. Save it with transformers.") from None
        self.generation = self._read_generation()
        self.multilingual = bool(self.generation.get("is_multilingual", self.shape.vocab_size >= _MULTILINGUAL_VOCAB))

    def _read_config(self) -> dict[str, Any]:
        path = self.folder / "config.json"
        if (self.folder / "adapter_config.json").is_file() and not weight_files(self.folder):
            raise ModelError(
                f"{self.label} holds only an adapter. Merge it into its base model with peft's merge_and_unload(), "
                "then save that model and its processor to a folder."
            )
        config = read_json(path) if path.is_file() else {}
        if config.get("model_type") != "whisper":
            found = f"a {config['model_type']} model" if "model_type" in config else "not in the transformers format"
            raise ModelError(f"{self.label} is {found}. Give a Hugging Face Whisper checkpoint, such as small.")
        if config.get("quantization_config") or config.get("activation_function", "gelu") != "gelu":
            raise ModelError(f"{self.label} is quantised or is not a standard Whisper. Give its float checkpoint.")
        return config

    def _read_generation(self) -> dict[str, Any]:
        """Older checkpoints keep their generation settings in config.json."""
        path = self.folder / "generation_config.json"
        generation = read_json(path) if path.is_file() else self._config | {"_from_model_config": True}
        for name in _SUPPRESSION_LISTS:
            if generation.get(name) is None:
                generation[name] = self._config.get(name)
            tokens = generation[name] or []
            if not isinstance(tokens, list) or not all(isinstance(token, int) for token in tokens):
                raise ModelError(f"{self.label}'s {name} is not a list of token ids. Correct it, or leave it out.")
        return generation

    @cached_property
    def origin(self) -> str | None:
        """The stock model that this is or was tuned from, as far as its name or its config.json tells."""
        if self._name.stock_name:
            return self._name.stock_name
        own_name = self._name.hub_id or str(self.folder.resolve())
        loaded_from = str(self._config.get("_name_or_path"))
        return stock_name_in(own_name) or stock_name_in(loaded_from)

    @cached_property
    def english_only(self) -> bool:
        """By its vocabulary, or as a distil-Whisper that shows no sign of having been taught another language."""
        if not self.multilingual:
            return True
        if not is_english_model(self.origin):
            return False
        is_published_anew = self._name.hub_id is not None and self._name.stock_name is None
        was_trained = any((self.folder / name).exists() for name in _TRAINER_FILES)
        return not is_published_anew and not was_trained and self._configured_language in (None, "en")

    @property
    def is_turbo(self) -> bool:
        return (self.shape.encoder_layers, self.shape.decoder_layers, self.shape.num_mel_bins) == (32, 4, 128)

    @property
    def tuned_language(self) -> str | None:
        """The language to use when none is asked for, in a model with the multilingual vocabulary."""
        if not self.multilingual:
            return None
        return "en" if self.english_only else self._configured_language

    @cached_property
    def _configured_language(self) -> str | None:
        """As in transformers, `language` or `task` overrides the older `forced_decoder_ids`."""
        name = self.generation.get("language")
        if isinstance(name, str):
            return language_code(name.strip("<|>"))
        if self.generation.get("task"):
            return None
        forced_ids = self.generation.get("forced_decoder_ids")
        if forced_ids is not None and not self.generation.get("_from_model_config"):
            return self._forced_language(forced_ids)
        language = self._forced_language(forced_ids or self._config.get("forced_decoder_ids"))
        # The stock models' config.json forces English, and fine-tunes in any language inherit that.
        return None if language == "en" else language

    def _forced_language(self, forced_ids: Any) -> str | None:
        try:
            forced_token = dict(forced_ids or ()).get(_LANGUAGE_POSITION)
        except (TypeError, ValueError):
            raise ModelError(
                f"{self.label}'s forced_decoder_ids is not a list of [position, token] pairs. "
                "Correct it, or leave it out."
            ) from None
        languages = self.vocabulary.languages
        return next((code for code, token in languages.items() if token == forced_token), None)

    @property
    def has_tokenizer(self) -> bool:
        return has_tokenizer(self.folder)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        if not self.has_tokenizer:
            raise ModelError(
                f"{self.label} has no tokeniser. Copy tokenizer.json into it from the model that it was "
                "fine-tuned from, or save the processor there with save_pretrained."
            )
        with reporting_out_of_memory(self.label):
            tokenizer = self._read_tokenizer()
        return Vocabulary(tokenizer, self.generation, self.shape.vocab_size, self.multilingual)

    def _read_tokenizer(self) -> Tokenizer:
        try:
            if (path := self.folder / "tokenizer.json").is_file():
                tokenizer = Tokenizer.from_file(str(path))
            else:
                from transformers import WhisperTokenizer

                tokenizer = WhisperTokenizer.from_pretrained(self.folder).backend_tokenizer
        except Exception as error:  # tokenizers raises a bare Exception
            if is_out_of_memory(error):
                raise
            raise ModelError(f"Cannot read {self.label}'s tokeniser: {first_line(error)}. Save it again.") from error
        return tokenizer

    @cached_property
    def weight_files(self) -> list[Path]:
        return self._files.weights(self.folder)

    @cached_property
    def tensors(self) -> StoredTensors:
        return StoredTensors(self.label, self.weight_files)

    @property
    def has_encoder(self) -> bool:
        return "encoder.conv1.weight" in self.tensors
