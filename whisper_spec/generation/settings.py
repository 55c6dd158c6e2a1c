"""Sorting `speculative_generate`'s options into those for `generate` and those for our loop."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from torch import Tensor

from whisper_spec.errors import OptionError

# These need a processor with state or one bound to the whole batch, or outputs other than tokens.
_UNSUPPORTED = (
    "assistant_model",
    "cache",
    "decoder_attention_mask",
    "encoder_no_repeat_ngram_size",
    "encoder_outputs",
    "encoder_repetition_penalty",
    "guidance_scale",
    "max_time",
    "no_speech_threshold",
    "prefix_allowed_tokens_fn",
    "return_dict_in_generate",
    "return_segments",
    "return_token_timestamps",
    "stop_strings",
    "stopping_criteria",
    "streamer",
    "watermarking_config",
)
_DRAFTING_OPTIONS = ("draft_length", "num_assistant_tokens", "prompt_lookup_num_tokens", "max_matching_ngram_size")


@dataclass(frozen=True)
class Settings:
    for_generate: dict[str, Any]  # with the encoder's input
    draft_length: int | None
    lookup_ngram_size: int | None  # None without prompt lookup
    seed: int | None


def read_settings(target: Any, inputs: Tensor | Mapping[str, Tensor] | None, keywords: Mapping[str, Any]) -> Settings:
    options = dict(keywords)
    if isinstance(inputs, Mapping):
        options.update(inputs)
    elif inputs is not None:
        options[target.main_input_name] = inputs
    if target.main_input_name not in options:
        raise OptionError(f"Give the encoder's input, {target.main_input_name}.")

    config = options.get("generation_config")
    asked = config.to_dict() if config else {}
    asked.update(options)
    _check_supported(asked)
    for name in _DRAFTING_OPTIONS:
        _check_integer(name, asked.get(name), lowest=1)
        options.pop(name, None)
    seed = options.pop("seed", None)
    _check_integer("seed", seed, lowest=0)

    # A checkpoint's own generation_config may ask for beams or sampling. Only the caller can.
    options["num_beams"] = 1
    options["do_sample"] = bool(asked.get("do_sample"))
    if target.config.model_type == "whisper":
        _adapt_to_whisper(target, options, asked.get("temperature"))

    lookup_length = asked.get("prompt_lookup_num_tokens")
    draft_length = asked.get("draft_length") or lookup_length or asked.get("num_assistant_tokens")
    ngram_size = asked.get("max_matching_ngram_size") or 2
    return Settings(options, draft_length, ngram_size if lookup_length else None, seed)


def _check_supported(asked: Mapping[str, Any]) -> None:
    for name in ("num_beams", "num_return_sequences"):
        if asked.get(name) not in (None, 1):
            raise OptionError(f"speculative_generate gives one greedy or sampled sequence a row. Leave out {name}.")
    for name in _UNSUPPORTED:
        value = asked.get(name)
        if isinstance(value, Tensor) or value:
            raise OptionError(f"speculative_generate does not support {name}. Leave it out, or use generate.")
    if isinstance(asked.get("temperature"), list | tuple):
        raise OptionError("speculative_generate takes one temperature. For fallback through several, use Transcriber.")


def _check_integer(name: str, value: Any, lowest: int) -> None:
    if value is None:
        return
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < lowest:
        raise OptionError(f"{name} must be a whole number of at least {lowest}, not {value!r}.")


def _adapt_to_whisper(target: Any, options: dict[str, Any], temperature: float | None) -> None:
    n_frames = options["input_features"].shape[-1]
    if n_frames != 2 * target.config.max_source_positions:
        raise OptionError("speculative_generate takes one padded 30 s window for Whisper. For more, use Transcriber.")
    options["force_unique_generate_call"] = True
    if options["do_sample"]:  # Whisper's `generate` looks only at its temperature argument
        options["temperature"] = 1.0 if temperature is None else temperature
