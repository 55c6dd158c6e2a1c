"""A checkpoint's features, prompts and tokeniser, from the processor that transformers has for it."""

import inspect
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import transformers
from jinja2 import TemplateError

from whisper_spec.checkpoints.files import reading
from whisper_spec.errors import ModelError
from whisper_spec.languages import NAMES
from whisper_spec.system.warning_capture import quiet_transformers

_SAMPLE_RATE = 16_000
_MIN_SAMPLES = _SAMPLE_RATE // 10  # an encoder's convolutions reach about this far
_SETTINGS_FILES = ("preprocessor_config.json", "processor_config.json")


class Processor:
    def __init__(self, label: str, folder: Path, model_type: str) -> None:
        with reading(f"{label}'s processor"), quiet_transformers():
            self._processor = _load(folder, model_type)
        if not hasattr(self._processor, "feature_extractor"):
            raise ModelError(f"{label} has no feature extractor. Save its processor there with save_pretrained.")
        if (rate := self._processor.feature_extractor.sampling_rate) != _SAMPLE_RATE:
            raise ModelError(f"{label} hears {rate} samples a second. Give a model that takes {_SAMPLE_RATE}.")
        self.tokenizer = self._processor.tokenizer
        # These are the two ways in which processors build a prompt.
        self._request = getattr(self._processor, "apply_transcription_request", None)
        self._prompt_ids = getattr(self._processor, "get_decoder_prompt_ids", None)
        self.translates = bool(self._request and _takes(self._request, "target_language"))

        self.prompt = cache(self._usable_prompt)
        if (self._request or self._prompt_ids) and not any(self.prompt(code, "transcribe") for code in NAMES):
            with reading(f"{label}'s prompt"):
                self._build_prompt("en", "transcribe")  # its own error says the most
                raise ValueError("its tokeniser lacks the prompt's tokens")

    @cached_property
    def languages(self) -> tuple[str, ...]:
        """Those that have a prompt of their own: none, if the model takes no language."""
        prompts = {code: self.prompt(code, "transcribe") for code in NAMES}
        counts = Counter(prompts.values())
        return tuple(code for code, prompt in prompts.items() if prompt and counts[prompt] == 1)

    def features(self, samples: np.ndarray) -> dict[str, Any]:
        """The encoder's arguments, as a batch of one."""
        padded = np.pad(samples, (0, max(_MIN_SAMPLES - len(samples), 0)))
        # A processor that insists on a language uses it only for the prompt.
        language = {"language": "en"} if _takes(self._processor, "language") else {}
        inputs = self._processor(audio=padded, sampling_rate=_SAMPLE_RATE, return_tensors="pt", **language)
        return {name: inputs[name] for name in ("input_features", "input_values", "attention_mask") if name in inputs}

    def _usable_prompt(self, language: str | None, task: str) -> tuple[int, ...]:
        """Empty if it has none for that language, or takes no prompt at all. None leaves the language to the model."""
        with suppress(ValueError, TypeError, TemplateError):  # each processor refuses a language in its own way
            prompt = self._build_prompt(language, task)
            if self.tokenizer.unk_token_id not in prompt:
                return tuple(prompt)
        return ()

    def _build_prompt(self, language: str | None, task: str) -> list[int]:
        if self._request:
            target = {"target_language": "en"} if task == "translate" else {}
            inputs = self._request(np.ones(_MIN_SAMPLES, np.float32), language, **target)
            return list(inputs["decoder_input_ids"][0].tolist())
        if self._prompt_ids:
            own_task = {"task": task} if _takes(self._prompt_ids, "task") else {}
            entries = self._prompt_ids(language=language, **own_task)
            return [entry[-1] if isinstance(entry, tuple) else entry for entry in entries]  # some give its place too
        return []


def _load(folder: Path, model_type: str) -> Any:
    local: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
    has_settings = any((folder / name).is_file() for name in _SETTINGS_FILES)
    if model_type == "moonshine" and not has_settings:  # it hears the samples as they are, so a folder may have none
        extractor = transformers.Wav2Vec2FeatureExtractor(do_normalize=False)
        return transformers.Wav2Vec2Processor(extractor, transformers.AutoTokenizer.from_pretrained(folder, **local))
    if not has_settings:
        raise FileNotFoundError(f"it has no {' or '.join(_SETTINGS_FILES)}")
    return transformers.AutoProcessor.from_pretrained(folder, **local)


def _takes(function: Callable[..., Any], name: str) -> bool:
    return name in inspect.signature(function).parameters
