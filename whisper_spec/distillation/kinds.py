"""The two kinds of draft, each as the checkpoint that its training starts from."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors.torch import save_file
from torch import Tensor

from whisper_spec.distillation.examples import DRAFT_ENCODER, TARGET_ENCODER
from whisper_spec.drafts.model_pair import Model, ModelPair
from whisper_spec.errors import FileError, first_line
from whisper_spec.system.atomic import write_text

_PROCESSOR_FILES = (
    "added_tokens.json",
    "merges.txt",
    "normalizer.json",
    "preprocessor_config.json",
    "processor_config.json",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "vocab.json",
)
_DISTIL_LAYERS = 2  # as in distil-Whisper


@dataclass(frozen=True)
class Kind:
    name: str
    source: Model
    layers: tuple[int, ...]  # those of the source's decoder that it keeps
    encoder: str  # whose states it reads
    learning_rate: float
    token_ids: list[int] | None = None  # see `Backend.load`

    @property
    def config(self) -> dict[str, Any]:
        changes = {"decoder_layers": len(self.layers), "architectures": ["WhisperForConditionalGeneration"]}
        return self.source.checkpoint.config | changes

    def decoder_weights(self) -> dict[str, Tensor]:
        """Before training, without the `decoder.` prefix."""
        tensors = self.source.checkpoint.tensors
        weights = {}
        for name in tensors:
            half, *parts = name.split(".")
            if half != "decoder":
                continue
            if parts[0] == "layers":
                if int(parts[1]) not in self.layers:
                    continue
                parts[1] = str(self.layers.index(int(parts[1])))
            weights[".".join(parts)] = tensors[name]
        if "embed_tokens.weight" not in weights:
            weights["embed_tokens.weight"] = tensors["proj_out.weight"]
        return weights

    def save(self, folder: Path, trained: dict[str, Tensor]) -> None:
        """As a whole Hugging Face checkpoint, with `trained` in place of those of the decoder's weights."""
        checkpoint = self.source.checkpoint
        tensors = checkpoint.tensors
        weights = {f"model.{name}": tensors[name] for name in tensors if name.startswith("encoder.")}
        for name, start in self.decoder_weights().items():
            weights[f"model.decoder.{name}"] = trained.get(name, start).to("cpu", start.dtype)
        write_text(folder / "config.json", json.dumps(self.config | {"tie_word_embeddings": True}, indent=2))
        if checkpoint.generation_config:
            generation = dict(checkpoint.generation_config)
            if len(self.layers) < checkpoint.config["decoder_layers"]:
                generation.pop("alignment_heads", None)  # they name layers that are gone
            write_text(folder / "generation_config.json", json.dumps(generation, indent=2))
        try:
            save_file(weights, folder / "model.safetensors", {"format": "pt"})
            shutil.copymode(folder / "config.json", folder / "model.safetensors")  # safetensors makes it private
            for name in _PROCESSOR_FILES:
                if (checkpoint.folder / name).is_file():
                    shutil.copyfile(checkpoint.folder / name, folder / name)
        except Exception as error:  # safetensors has a type of its own for a full disk
            raise FileError(f"Cannot write in {folder}: {first_line(error)}.") from error


def tuned_tiny(models: ModelPair) -> Kind:
    """The pair's draft, whole. It is tiny unless the user names another, which then gives the kind its name."""
    draft = models.named_draft
    assert draft
    layers = tuple(range(draft.checkpoint.config["decoder_layers"]))
    encoder = TARGET_ENCODER if draft.shares_encoder else DRAFT_ENCODER
    name = draft.checkpoint.name
    kind_name = name.stock_name.removesuffix(".en") if name.stock_name else "student"
    return Kind(kind_name, draft, layers, encoder, 3e-5, models.family.pair_with(draft.checkpoint).token_ids)


def distil_shaped(models: ModelPair) -> Kind:
    """The target's encoder, with decoder layers as far apart as can be."""
    last = models.checkpoint.config["decoder_layers"] - 1
    layers = {round(last * index / (_DISTIL_LAYERS - 1)) for index in range(_DISTIL_LAYERS)}
    return Kind("distil", models.target, tuple(sorted(layers)), TARGET_ENCODER, 3e-4)
