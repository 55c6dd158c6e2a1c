"""speculative_generate: the loop over stock transformers models."""

import math
from collections.abc import Callable, Mapping
from typing import Any, Literal, cast, overload

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from whisper_spec.backends.interface import CachedDecoder
from whisper_spec.backends.runner import Runner
from whisper_spec.backends.transformers.stock_decoder import precision_of, vocab_size
from whisper_spec.errors import OptionError
from whisper_spec.families.family import AnyToken, end_tokens_of
from whisper_spec.generation.models import (
    EncodedDecoder,
    EncodedModel,
    check_draft,
    check_target,
    encode_for_draft,
    tokenizer_of,
)
from whisper_spec.generation.settings import Settings, read_settings
from whisper_spec.speculation.loop import Proposer, decode
from whisper_spec.speculation.proposers import LookupProposer, ModelProposer
from whisper_spec.speculation.row import Row
from whisper_spec.speculation.user_draft import UserDraft, UserProposer, WindowContext
from whisper_spec.transcript.stats import Stats, count_work, timed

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
        target: An encoder-decoder for conditional generation. Its first call checks that it can be rolled back.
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
    check_target(target)
    if isinstance(draft, type):
        raise OptionError(f"draft is the class {draft.__name__}. Give an instance: {draft.__name__}().")
    if draft is not None and not isinstance(draft, UserDraft):
        check_draft(draft, target)
    settings = read_settings(target, draft, inputs, options)

    precision = precision_of(target)
    stats = Stats(model=_label(target), device=str(target.device), precision=precision, backend="transformers")
    if settings.lookup_ngram_size:
        stats.draft = "prompt lookup"
        draft = None
    elif draft is not None:
        stats.draft = _label(draft)

    decoding = _Decoding(target, draft, settings, stats)
    with timed(stats, "encoder_seconds"):
        tokens: Tensor = target.generate(**settings.for_generate, custom_generate=decoding.run)
    last_special_token = getattr(target.generation_config, "no_timestamps_token_id", None) or math.inf
    for row in decoding.rows:
        count_work(stats, row, is_timestamp=lambda token: token > last_special_token)
    stats.windows = len(decoding.rows)
    stats.encoder_passes += len(decoding.rows)
    # Our loop ran inside `generate`. What is left without it is preparation, nearly all of it the encoder.
    loop_seconds = stats.seconds - stats.encoder_seconds
    stats.encoder_seconds -= loop_seconds
    stats.seconds -= loop_seconds
    return tokens, stats, decoding.rows


def _label(model: Any) -> str:
    return getattr(model, "name_or_path", None) or type(model).__name__


class _Decoding:
    """`generate` prepares the prompt, the encoder's output and the logits processors, and then calls `run`."""

    def __init__(self, target: Any, draft: Any, settings: Settings, stats: Stats) -> None:
        self.rows: list[Row] = []
        self._settings = settings
        self._stats = stats
        self._source: Tensor = settings.for_generate[target.main_input_name]
        self._length = settings.length
        self._user_draft = draft if isinstance(draft, UserDraft) else None
        self._draft_model = None if isinstance(draft, UserDraft) else draft

    def run(
        self,
        model: Any,
        input_ids: Tensor,
        logits_processor: Callable[[Tensor, Tensor], Tensor],
        generation_config: Any,
        **prepared: Any,
    ) -> Tensor:
        """input_ids: (rows, steps), the decoder's prompts. Returns them with what follows, padded at the end."""
        mask = self._settings.for_generate.get("attention_mask", prepared.get("attention_mask"))
        target = EncodedModel(model, prepared["encoder_outputs"], mask)
        draft = self._encode_for_draft(target)
        max_length = generation_config.max_length
        max_proposal = min(self._length.grows_until or self._length.max_tokens, max_length)

        def new_runner(encoded: EncodedModel, batch: slice) -> Runner:
            decoder = EncodedDecoder(encoded, batch, model, max_length, max_proposal)
            return Runner(cast(CachedDecoder, decoder), AnyToken(vocab_size(model)))

        n_rows = len(input_ids)
        take_batches = [encoded.takes_batches() for encoded in (target, draft) if encoded]
        batch_size = n_rows if all(take_batches) else 1
        self.rows = self._new_rows(input_ids.tolist(), batch_size, generation_config)
        for row in self.rows:
            row.logits_processor = logits_processor
        for start in range(0, n_rows, batch_size):
            batch = slice(start, start + batch_size)
            proposer = self._proposer(new_runner(draft, batch) if draft else None, target, batch)
            decode(new_runner(target, batch), proposer, self.rows[batch])

        sequences = [input_ids.new_tensor(row.tokens) for row in self.rows]
        padding_token = generation_config.pad_token_id
        if padding_token is None:
            padding_token = min(end_tokens_of(generation_config), default=0)
        return pad_sequence(sequences, batch_first=True, padding_value=padding_token)

    def _encode_for_draft(self, target: EncodedModel) -> EncodedModel | None:
        if self._draft_model is None:
            return None
        with timed(self._stats, "draft_encoder_seconds"):
            draft = encode_for_draft(self._draft_model, target, self._source)
        if not draft.shares_encoder:
            self._stats.encoder_passes += len(self._source)
        return draft

    def _new_rows(self, prompts: list[list[int]], batch_size: int, config: Any) -> list[Row]:
        end_tokens = end_tokens_of(config)
        temperature = 1.0 if config.do_sample else 0.0  # the logits processors have divided by the real one
        seed = self._settings.seed
        if seed is None:  # torch.manual_seed then decides, as it does for `generate`
            seed = int(torch.randint(2**31, ())) if config.do_sample else 0
        return [
            Row(number % batch_size, prompt, config.max_length, end_tokens, temperature, noise_key=(seed, number))
            for number, prompt in enumerate(prompts)
        ]

    def _proposer(self, draft: Runner | None, target: EncodedModel, batch: slice) -> Proposer | None:
        if ngram_size := self._settings.lookup_ngram_size:
            # Audio has no tokens to copy.
            sources: list[list[int]] = [[] if row.is_floating_point() else row.tolist() for row in self._source[batch]]
            return LookupProposer(sources, self._length, ngram_size)
        if self._user_draft is None:
            return ModelProposer(draft, self._length) if draft else None
        proposer = UserProposer(self._user_draft, vocab_size(target.model))
        with timed(self._stats, "draft_encoder_seconds"):
            for number, row in enumerate(self.rows[batch], batch.start):
                proposer.assign_row(row.index, self._context(target, number), self._length)
                proposer.start(row)
        return proposer

    def _context(self, target: EncodedModel, number: int) -> WindowContext:
        """Of one input, without the padding of a batch of texts."""
        is_text = not self._source.is_floating_point()
        is_waveform = not is_text and self._source.ndim == 2  # other models are given only features
        mask = target.attention_mask

        def unpadded(padded: Tensor) -> Tensor:
            return padded[number] if mask is None else padded[number][mask[number].bool()]

        def encoder_states() -> Tensor:
            states = target.output.last_hidden_state
            return unpadded(states) if is_text else states[number]

        return WindowContext(
            lambda text: self._tokenizer(target.model).encode(text, add_special_tokens=False),
            lambda tokens: self._tokenizer(target.model).decode(tokens, skip_special_tokens=True),
            encoder_states,
            lambda: unpadded(self._source) if is_waveform else None,
            lambda: unpadded(self._source) if is_text else None,
            language=self._settings.language,
            start_seconds=None if is_text else 0.0,
        )

    def _tokenizer(self, model: Any) -> Any:
        return self._settings.tokenizer or tokenizer_of(model.name_or_path)
