"""The arguments of faster-whisper's two `transcribe` methods, as our options."""

from collections.abc import Mapping
from typing import Any

from whisper_spec.compat.arguments import check_timing, common_options, require_default
from whisper_spec.errors import OptionError
from whisper_spec.transcriber import Transcriber

# Theirs is an exponent of the length, and ours is Google NMT's alpha. They agree at these two.
_LENGTH_PENALTIES = {1: None, 0: 0.0}


def decoding_options(transcriber: Transcriber, given: Mapping[str, Any]) -> dict[str, Any]:
    """All but those that cut the recording into windows."""
    _refuse_unsupported(given)
    hotwords = given["hotwords"]
    return common_options(transcriber, given) | {
        "length_penalty": _LENGTH_PENALTIES[given["length_penalty"]],
        "logprob_threshold": given["log_prob_threshold"],
        "max_new_tokens": given["max_new_tokens"],
        "glossary": hotwords.split(",") if isinstance(hotwords, str) else hotwords,
    }


def _refuse_unsupported(given: Mapping[str, Any]) -> None:
    check_timing(given)
    loops = "a window that repeats itself is stopped and decoded again"
    require_default(given, "repetition_penalty", 1, loops)
    require_default(given, "no_repeat_ngram_size", 0, loops)
    if given["condition_on_previous_text"]:
        require_default(given, "prompt_reset_on_temperature", 0.5, "the previous text is always dropped above 0.5")
    if given["length_penalty"] not in _LENGTH_PENALTIES:
        raise OptionError(
            f"length_penalty={given['length_penalty']!r} is not supported. "
            "Give 1 to rank beams by their mean log-probability, or 0 by their sum."
        )
