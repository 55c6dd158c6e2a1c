"""A draft in training: the checkpoint that each of the two kinds starts from, and its decoder with the loss."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import Tensor
from transformers import WhisperConfig
from transformers.models.whisper.modeling_whisper import WhisperDecoder

from whisper_spec.backends.hardware import Device
from whisper_spec.backends.kernels.twins import pick
from whisper_spec.checkpoints.files import copy_tokenizer
from whisper_spec.distillation.labels import DRAFT_ENCODER, TARGET_ENCODER, Example, rule_biases
from whisper_spec.drafts.model_pair import Model, ModelPair
from whisper_spec.errors import FileError, first_line
from whisper_spec.system.atomic import write_text

_DISTIL_LAYERS = 2  # as in distil-Whisper

# The loss is part on the target's choice, and part on its whole distribution. On the distribution alone, a draft
# grows as doubtful as its target, and so stops short of tokens that it has right.
_CHOICE_WEIGHT = 0.7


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
            copy_tokenizer(checkpoint.folder, folder)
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


class Guesses(NamedTuple):
    """For each token of a window, the draft's guess after the target's tokens before it."""

    is_right: list[bool]
    logprobs: list[float]


class Student:
    """The encoder and the embeddings are frozen: they are most of the weights, and the output layer, which is tied
    to the embeddings, would forget every word that the recordings lack."""

    def __init__(self, kind: Kind, padding: np.ndarray | None, biases: np.ndarray, device: Device) -> None:
        """padding: see `padding_of`. biases: see `TokenRules`."""
        config = WhisperConfig.from_dict(kind.config | {"attn_implementation": "sdpa"})
        weights = {name: weight.to(torch.float32, copy=True) for name, weight in kind.decoder_weights().items()}
        with torch.device("meta"):
            self.decoder = WhisperDecoder(config)
        self.decoder.load_state_dict(weights, assign=True)
        self.decoder.embed_tokens.requires_grad_(False)
        self.decoder.to(device)

        self._encoder = kind.encoder
        self._padding = padding
        self._device = device
        self._dtype = torch.bfloat16 if _has_bfloat16(device) else torch.float32
        self._biases = biases
        self._token_ids = torch.tensor(kind.token_ids or range(config.vocab_size), device=device)
        self._output = self.decoder.embed_tokens.weight[self._token_ids].to(self._dtype)

    def trainable(self) -> dict[str, torch.nn.Parameter]:
        return {name: weight for name, weight in self.decoder.named_parameters() if weight.requires_grad}

    def loss(self, example: Example) -> Tensor:
        """Cross-entropy with the target, among the tokens that the rules allow, summed over the window."""
        self.decoder.train()
        tokens, allowed, likeliest, probabilities = self._labels(example)
        rules = torch.from_numpy(rule_biases(allowed.cpu().numpy(), self._biases)).to(self._device)
        logprobs = self._logits(example, tokens, len(allowed)).add_(rules).log_softmax(1)

        wanted = torch.cat([tokens[-len(allowed) :, None], likeliest], dim=1)
        shares = F.pad((1 - _CHOICE_WEIGHT) * probabilities, (1, 0), value=_CHOICE_WEIGHT)
        return -(logprobs.gather(1, wanted) * shares).sum()

    @torch.no_grad()
    def guesses(self, example: Example) -> Guesses:
        self.decoder.eval()
        tokens, allowed, _, _ = self._labels(example)
        biases = torch.tensor(self._biases, device=self._device)
        guessed, logprobs = pick(self._logits(example, tokens, len(allowed)), biases, allowed, None)
        return Guesses((guessed == tokens[-len(allowed) :]).tolist(), logprobs.tolist())

    def _labels(self, example: Example) -> list[Tensor]:
        return [torch.tensor(array, device=self._device) for array in example.labels()]

    def _logits(self, example: Example, tokens: Tensor, n_steps: int) -> Tensor:
        """For the last `n_steps` of the tokens, in the target's vocabulary: (steps, vocab)."""
        states = example.floats(self._encoder)
        if self._padding is not None:
            states = np.concatenate([states, self._padding[len(states) :]])
        encoded = torch.from_numpy(states).to(self._device, self._dtype)
        inputs = self._token_ids[tokens[:-1]]
        with torch.autocast(self._device.type, torch.bfloat16, enabled=self._dtype == torch.bfloat16):
            output = self.decoder(input_ids=inputs[None], encoder_hidden_states=encoded[None], use_cache=False)
            return F.linear(output.last_hidden_state[0, -n_steps:], self._output).float()


def _has_bfloat16(device: Device) -> bool:
    """Where it is emulated, it is several times as slow as float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
