"""transformers' own greedy decoding: the pipeline that many users have today."""

from pathlib import Path
from typing import Any

import torch

from whisper_spec.audio.features import SAMPLE_RATE, WINDOW_SAMPLES, Samples
from whisper_spec.backends.hardware import Device


class TransformersBaseline:
    def __init__(self, model: Path | str, device: Device, assistant: Path | str | None = None) -> None:
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self._dtype = torch.float16 if device.type == "cuda" else torch.float32

        def load(name: Path | str) -> Any:
            loaded: Any = transformers.WhisperForConditionalGeneration.from_pretrained(name, dtype=self._dtype)
            return loaded.to(device)

        self._model = load(model)
        self._assistant = load(assistant) if assistant else None
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(model)
        self._extractor = transformers.WhisperFeatureExtractor(self._model.config.num_mel_bins)

    def __call__(self, samples: Samples, language: str | None, task: str, timestamps: bool) -> str:
        """Over 30 s, this is its sequential long-form decoding, which needs timestamps."""
        is_long = len(samples) > WINDOW_SAMPLES
        options: dict[str, Any] = {"num_beams": 1, "return_timestamps": timestamps or is_long}
        if getattr(self._model.generation_config, "is_multilingual", False):
            options |= {"language": language, "task": task}
        if self._assistant:
            options["assistant_model"] = self._assistant

        inputs = self._features(samples, is_long)
        token_ids = self._model.generate(**inputs, **options)
        text = self._tokenizer.decode(token_ids[0], skip_special_tokens=True)
        return str(text).strip()

    def _features(self, samples: Samples, is_long: bool) -> Any:
        # No mask for one window: with one, assisted generation can run past the last position and crash.
        options: dict[str, Any] = {"return_attention_mask": is_long}
        if is_long:
            options |= {"truncation": False, "padding": "longest"}
        inputs = self._extractor(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt", **options)
        return inputs.to(self._model.device, self._dtype)
