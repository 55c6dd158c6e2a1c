"""speculative_generate: the loop over stock transformers models."""

from collections.abc import Mapping, Sequence
from time import perf_counter
from typing import Any, Literal, overload

from torch import Tensor

from whisper_spec.errors import OptionError
from whisper_spec.generation.decoding import Decoding
from whisper_spec.generation.models import check_draft, check_target
from whisper_spec.generation.settings import read_settings
from whisper_spec.speculation.row import Row
from whisper_spec.speculation.user_draft import UserDraft
from whisper_spec.transcript.stats import Stats, count_work

Inputs = Tensor | Mapping[str, Tensor] | None


@overload
def speculative_generate(
    target: Any, draft: Any, inputs: Inputs = None, *, return_stats: Literal[False] = False, **options: Any
) -> Tensor: ...


@overload
def speculative_generate(
    target: Any, draft: Any, inputs: Inputs = None, *, return_stats: Literal[True], **options: Any
) -> tuple[Tensor, Stats]: ...


def speculative_generate(
    target: Any,
    draft: Any,
    inputs: Inputs = None,
    *,
    draft_length: int | None = None,
    seed: int | None = None,
    return_stats: bool = False,
    **options: Any,
) -> Tensor | tuple[Tensor, Stats]:
    """What `target.generate` returns with greedy search, or a sample from it, with `draft` proposing the tokens.

    Args:
        target: A Whisper, Moonshine, T5, T5Gemma or BART model for conditional generation.
        draft: A smaller one with the same tokeniser and inputs, a `WhisperForCausalLM` that reads the target's
            encoder, a `Draft`, or None for plain decoding.
        inputs: The encoder's input, or what a processor or tokeniser returned.
        draft_length: Tokens to propose in each round. By default `num_assistant_tokens`, or else it adapts.
        seed: With `do_sample=True`, decides the sample, whatever the draft. By default torch's generator does.
        return_stats: Whether to return the tokens and a `Stats`.
        **options: As for `generate`, such as `max_new_tokens`, `attention_mask`, `top_p`, or Whisper's `language`.
            `prompt_lookup_num_tokens` drafts by copying, in the place of `draft`.

    Returns:
        (rows, length) token ids, from the decoder's prompt on, padded at the end. Whisper decodes one window,
        as with `force_unique_generate_call=True`.
    """
    tokens, stats, _ = generate_rows(target, draft, inputs, {**options, "draft_length": draft_length, "seed": seed})
    return (tokens, stats) if return_stats else tokens


def generate_rows(
    target: Any, draft: Any, inputs: Inputs, options: Mapping[str, Any]
) -> tuple[Tensor, Stats, list[Row]]:
    """`speculative_generate`, which also returns each row with its rounds."""
    started = perf_counter()
    check_target(target)
    if isinstance(draft, type):
        raise OptionError(f"draft is the class {draft.__name__}. Give an instance: {draft.__name__}().")
    if draft is not None and not isinstance(draft, UserDraft):
        check_draft(draft, target)
    settings = read_settings(target, draft, inputs, options)

    precision = str(target.dtype).removeprefix("torch.")
    stats = Stats(model=_label(target), device=str(target.device), precision=precision, backend="transformers")
    if settings.lookup_ngram_size:
        stats.draft = "prompt lookup"
        draft = None
    elif draft is not None:
        stats.draft = _label(draft)

    decoding = Decoding(target, draft, settings, stats)
    tokens: Tensor = target.generate(**settings.for_generate, custom_generate=decoding.run)
    _count(stats, decoding.rows, target, perf_counter() - started)
    return tokens, stats, decoding.rows


def _label(model: Any) -> str:
    return getattr(model, "name_or_path", None) or type(model).__name__


def _count(stats: Stats, rows: Sequence[Row], target: Any, seconds: float) -> None:
    last_special_token = getattr(target.generation_config, "no_timestamps_token_id", None)

    def is_timestamp(token: int) -> bool:
        return last_special_token is not None and token > last_special_token

    for row in rows:
        count_work(stats, row, is_timestamp)
    stats.windows = len(rows)
    stats.encoder_passes += len(rows)
    stats.encoder_seconds = seconds - stats.seconds  # the rest is `generate`'s preparation, nearly all its encoder
    stats.seconds = seconds
