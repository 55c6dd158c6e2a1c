"""What `load_model` returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from whisper_spec.checkpoints.catalog import TARGETS
from whisper_spec.compat.arguments import OWN_OPTIONS, check_own_options
from whisper_spec.compat.whisper.decoding import FROM_SAMPLES, decode, detect_language, family_of
from whisper_spec.compat.whisper.transcribe import transcribe
from whisper_spec.options import StrPath
from whisper_spec.transcriber import Transcriber

if TYPE_CHECKING:
    import torch


@dataclass
class ModelDimensions:
    n_mels: int
    n_audio_ctx: int
    n_audio_state: int
    n_audio_head: int
    n_audio_layer: int
    n_vocab: int
    n_text_ctx: int
    n_text_state: int
    n_text_head: int
    n_text_layer: int


class Whisper:
    """Not a torch module. `transcriber` is the `whisper_spec.Transcriber` under it."""

    transcribe = transcribe
    decode = decode
    detect_language = detect_language

    def __init__(self, **options: Any) -> None:
        """`options` are those of `Transcriber`."""
        self.transcriber = Transcriber(**options)
        self._options = options

    @property
    def device(self) -> "torch.device":
        import torch

        return torch.device(self.transcriber.device)

    @property
    def dims(self) -> ModelDimensions:
        shape = family_of(self).traits.shape
        encoder = (shape.max_source_positions, shape.d_model, shape.encoder_attention_heads, shape.encoder_layers)
        decoder = (shape.max_target_positions, shape.d_model, shape.decoder_attention_heads, shape.decoder_layers)
        return ModelDimensions(shape.num_mel_bins, *encoder, shape.vocab_size, *decoder)

    @property
    def is_multilingual(self) -> bool:
        return self.num_languages > 1

    @property
    def num_languages(self) -> int:
        return len(self.transcriber.languages)

    def to(self, device: "str | torch.device") -> Self:
        if str(device) != self.transcriber.device:
            options: dict[str, Any] = self._options | {"device": str(device)}
            self.transcriber = Transcriber(**options)
            self._options = options
        return self

    def cpu(self) -> Self:
        return self.to("cpu")

    def cuda(self, device: int | None = None) -> Self:
        return self.to("cuda" if device is None else f"cuda:{device}")

    def eval(self) -> Self:
        return self

    def follow_fp16(self, fp16: bool) -> None:
        """As in openai-whisper, it counts only on a GPU. Our precision is fixed at loading, so a change loads again."""
        if self.transcriber.device == "cpu" or "precision" in self._options:
            return
        precision = "float16" if fp16 else "float32"
        if precision != self.transcriber.precision:
            self.transcriber = Transcriber(**self._options, precision=precision)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"whisper-spec's model is not a torch module, and has no {name}. {FROM_SAMPLES}.")


def available_models() -> list[str]:
    return [*TARGETS, "large", "turbo"]


def load_model(
    name: StrPath,
    device: "str | torch.device | None" = None,
    download_root: StrPath | None = None,
    in_memory: bool = False,
    **options: Any,
) -> Whisper:
    """`options` are our own, such as `draft` and `precision`. `in_memory` changes nothing."""
    check_own_options(options, (*OWN_OPTIONS, "precision", "threads"))
    chosen = "auto" if device is None else str(device)
    return Whisper(model=name, device=chosen, model_dir=download_root, **options)
