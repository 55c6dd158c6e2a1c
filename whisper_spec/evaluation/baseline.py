"""transformers' own greedy decoding: the pipeline that many users have today."""

from pathlib import Path
from typing import Any

import torch

from whisper_spec.audio.features import SAMPLE_RATE, WINDOW_SAMPLES, Samples


class TransformersBaseline:
    def __init__(self, model: Path | str, device: torch.device, assistant: Path | str | None = None) -> None:
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self._dtype = torch.float16 if device.type == "cuda" else torch.float32

        def load(name: Path | str) -> Any:
            loaded: Any = transformers.WhisperForConditionalGeneration.from_pretrained(name, dtype=self._dtype)
            return loaded.to(device)

        self._model, self._assistant = load(model), load(assistant) if assistant else None
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(model)
        self._extractor = transformers.WhisperFeatureExtractor(self._model.config.num_mel_bins)

    def __call__(self, samples: Samples, language: str | None, task: str, timestamps: bool) -> str:
        """Over 30 s, this is its sequential long-form decoding, which needs timestamps."""
        is_long = len(samples) > WINDOW_SAMPLES
        whole: dict[str, Any] = {"truncation": False, "padding": "longest"} if is_long else {}
        # No mask for one window: with one, assisted generation can run past the last position and crash.
        inputs = self._extractor(
            samples, sampling_rate=SAMPLE_RATE, return_tensors="pt", return_attention_mask=is_long, **whole
        )
        multilingual = getattr(self._model.generation_config, "is_multilingual", False)
        options: dict[str, Any] = {"language": language, "task": task} if multilingual else {}
        if self._assistant:
            options["assistant_model"] = self._assistant
        inputs = inputs.to(self._model.device, self._dtype)
        ids = self._model.generate(**inputs, num_beams=1, return_timestamps=timestamps or is_long, **options)
        return str(self._tokenizer.decode(ids[0], skip_special_tokens=True)).strip()
