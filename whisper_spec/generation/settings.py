"""Sorting `speculative_generate`'s options into those for `generate` and those for our loop."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from torch import Tensor

from whisper_spec.errors import OptionError, WhisperSpecWarning
from whisper_spec.languages import language_code
from whisper_spec.speculation.length import DraftLength

# Other options are left to `generate`. A test checks that each field of its GenerationConfig has been decided on.
DRAFTING = (
    *("num_assistant_tokens", "num_assistant_tokens_schedule", "assistant_confidence_threshold"),
    *("prompt_lookup_num_tokens", "max_matching_ngram_size"),
)
# We have our own cache and drafts, so these get a warning.
SPEED_ONLY = (
    *("use_cache", "cache_implementation", "cache_config", "max_cache_len", "prefill_chunk_size"),
    *("compile_config", "disable_compile", "continuous_batching_config"),
    *("use_mtp", "speculation_type", "assistant_early_exit", "assistant_lookbehind", "target_lookbehind"),
)
ONLY_ONE = ("num_beams", "num_beam_groups", "num_return_sequences")
# These need another search, a processor with state or one bound to the whole batch, or outputs other than tokens.
UNSUPPORTED = (
    *("penalty_alpha", "dola_layers", "constraints", "force_words_ids", "assistant_ensemble_weight"),
    *("encoder_no_repeat_ngram_size", "encoder_repetition_penalty", "guidance_scale", "watermarking_config"),
    *("max_time", "stop_strings", "return_dict_in_generate"),
    "token_healing",  # `generate` heals by generating again without the encoder's input
    # The rest are arguments of `generate` itself.
    *("assistant_model", "cache", "decoder_attention_mask", "encoder_outputs", "prefix_allowed_tokens_fn"),
    *("stopping_criteria", "streamer", "no_speech_threshold", "return_segments", "return_token_timestamps"),
)
_SCHEDULES = ("constant", "heuristic", "heuristic_transient")
_ASSISTANT_TOKENS = 20  # transformers' default
_MAX_SCHEDULED_TOKENS = 64  # a sliding layer's ring must have room for the longest proposal


@dataclass(frozen=True)
class Settings:
    for_generate: dict[str, Any]  # with the encoder's input
    length: DraftLength
    lookup_ngram_size: int | None  # None without prompt lookup
    seed: int | None
    language: str | None  # these two are for a user's draft
    tokenizer: Any


def read_settings(
    target: Any, draft: Any, inputs: Tensor | Mapping[str, Tensor] | None, keywords: Mapping[str, Any]
) -> Settings:
    options = dict(keywords)
    if isinstance(inputs, Mapping):
        options.update(inputs)
    elif inputs is not None:
        options[target.main_input_name] = inputs
    if target.main_input_name not in options:
        raise OptionError(f"Give the encoder's input, {target.main_input_name}.")

    # As in transformers, the draft's own generation_config may say how it drafts, unless the caller fixes the length.
    of_draft = getattr(draft, "generation_config", None)
    asked = {}
    if not any(options.get(name) for name in ("draft_length", "prompt_lookup_num_tokens")):
        asked = {name: getattr(of_draft, name, None) for name in DRAFTING if "assistant" in name}
    if config := options.get("generation_config"):
        asked |= {name: value for name, value in config.to_dict().items() if value is not None}
    asked |= options
    _check_supported(asked)
    for name in ("draft_length", "num_assistant_tokens", "prompt_lookup_num_tokens", "max_matching_ngram_size"):
        _check_integer(name, asked.get(name), lowest=1)
    _check_integer("seed", asked.get("seed"), lowest=0)
    _warn_of_unused(asked, draft)
    for name in (*DRAFTING, *SPEED_ONLY, "draft_length", "seed"):
        options.pop(name, None)

    # A checkpoint's own generation_config may ask for beams or sampling. Only the caller can.
    options["num_beams"] = 1
    options["do_sample"] = bool(asked.get("do_sample"))
    if target.config.model_type == "whisper":
        _adapt_to_whisper(target, options, asked.get("temperature"))

    ngram_size = (asked.get("max_matching_ngram_size") or 2) if asked.get("prompt_lookup_num_tokens") else None
    language = asked.get("language")
    if isinstance(language, list) and len(set(language)) == 1:
        language = language[0]
    code = language_code(language.strip("<|>")) if isinstance(language, str) else None
    return Settings(options, _draft_length(asked), ngram_size, asked.get("seed"), code, asked.get("tokenizer"))


def _draft_length(asked: Mapping[str, Any]) -> DraftLength:
    n_tokens = asked.get("draft_length") or asked.get("prompt_lookup_num_tokens") or asked.get("num_assistant_tokens")
    threshold = asked.get("assistant_confidence_threshold")
    schedule = asked.get("num_assistant_tokens_schedule") or "constant"
    if schedule not in _SCHEDULES:
        raise OptionError(f"num_assistant_tokens_schedule must be one of {', '.join(_SCHEDULES)}, not {schedule!r}.")
    if threshold is not None and not (isinstance(threshold, Real) and 0 <= float(threshold) <= 1):
        raise OptionError(f"assistant_confidence_threshold must be a number from 0 to 1, not {threshold!r}.")
    if threshold is None and schedule == "constant":
        return DraftLength.of(n_tokens)
    n_tokens = n_tokens or _ASSISTANT_TOKENS
    grows_until = None if schedule == "constant" else max(n_tokens, _MAX_SCHEDULED_TOKENS)
    return DraftLength(n_tokens, 0.0, float(threshold or 0), grows_until)


def _warn_of_unused(asked: Mapping[str, Any], draft: Any) -> None:
    as_we_run = {"use_cache": True, "disable_compile": True, "use_mtp": False}
    unused = [name for name in SPEED_ONLY if asked.get(name) not in (None, as_we_run.get(name))]
    looks_up = bool(asked.get("prompt_lookup_num_tokens"))
    if looks_up and draft is not None:
        unused.append("the draft, since prompt_lookup_num_tokens takes its place")
    has_scores = hasattr(draft, "generation_config") and not looks_up
    if asked.get("assistant_confidence_threshold") and not has_scores:
        unused.append("assistant_confidence_threshold, which needs a draft model")
    if unused:
        message = f"speculative_generate does not use {', '.join(unused)}. That can change only the speed."
        warnings.warn(message, WhisperSpecWarning, stacklevel=5)


def _check_supported(asked: Mapping[str, Any]) -> None:
    for name in ONLY_ONE:
        if asked.get(name) not in (None, 1):
            raise OptionError(f"speculative_generate gives one greedy or sampled sequence a row. Leave out {name}.")
    for name in UNSUPPORTED:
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
