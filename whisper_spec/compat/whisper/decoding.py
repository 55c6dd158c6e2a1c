"""openai-whisper's calls on a spectrogram."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Protocol

from whisper_spec.audio.features import HOP, WINDOW_SAMPLES
from whisper_spec.backends.hardware import computing
from whisper_spec.backends.interface import BatchShape
from whisper_spec.compat.arguments import left_out
from whisper_spec.errors import OptionError
from whisper_spec.families.whisper.family import Whisper
from whisper_spec.transcriber import Transcriber

if TYPE_CHECKING:
    from torch import Tensor

FROM_SAMPLES = "Give the samples to model.transcribe(audio)"

decode = left_out("decode on a spectrogram", FROM_SAMPLES)
DecodingOptions = left_out("DecodingOptions", "Give its fields to model.transcribe(audio) as keywords")


class Model(Protocol):
    """What `load_model` returns."""

    transcriber: Transcriber

    def follow_fp16(self, fp16: bool) -> None: ...


def family_of(model: Model) -> Whisper:
    family = model.transcriber._engine.models.family
    if not isinstance(family, Whisper):
        raise OptionError(f"Only a Whisper has this, and {family.checkpoint.label} is none.")
    return family


def detect_language(model: Model, mel: Tensor, tokenizer: Any = None) -> tuple[Tensor, Any]:
    """mel: (mel bins, 3000), or a batch of those. Returns the likeliest language's token, and a dict of every
    language's probability; for a batch, a tensor and a list of them."""
    import torch

    models, family = model.transcriber._engine.models, family_of(model)
    if not family.traits.multilingual:
        raise OptionError(f"{family.traits.label} knows only English, so it has no languages to tell apart.")
    expected = (family.traits.shape.num_mel_bins, WINDOW_SAMPLES // HOP)
    if mel.ndim > 3 or tuple(mel.shape[-2:]) != expected:
        raise OptionError(
            f"The spectrogram has the shape {tuple(mel.shape)}, and not {expected}. "
            "Make it with log_mel_spectrogram(pad_or_trim(audio), model.dims.n_mels)."
        )

    network, languages = models.target.network, family.vocabulary.languages
    found = []
    with computing(models.threads):
        runner = models.backend.new_runner(network, family.rules, BatchShape(1, family.max_length, 1, 1))
        for features in torch.as_tensor(mel).detach().reshape(-1, *expected):
            (states,) = network.encode([features.T.float().contiguous().cpu().numpy()])
            runner.write_cross_attention(0, states)
            shares = runner.probe(0, [family.vocabulary.start_of_transcript])[list(languages.values())]
            found.append(dict(zip(languages, (shares / shares.sum()).tolist(), strict=True)))
    tokens = torch.tensor([languages[max(shares, key=shares.__getitem__)] for shares in found])
    return (tokens[0], found[0]) if mel.ndim == 2 else (tokens, found)
