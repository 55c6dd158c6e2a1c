"""Our loop, in the place of the one in `generate`."""

from collections.abc import Callable
from typing import Any, cast

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from whisper_spec.backends.interface import CachedDecoder
from whisper_spec.backends.runner import Runner
from whisper_spec.backends.transformers.stock_decoder import takes_positions
from whisper_spec.families.family import AnyToken
from whisper_spec.generation.models import EncodedDecoder, EncodedModel, encode_for_draft, tokenizer_of, vocab_size
from whisper_spec.generation.settings import Settings
from whisper_spec.speculation.loop import Proposer, decode
from whisper_spec.speculation.proposers import LookupProposer, ModelProposer
from whisper_spec.speculation.row import Row
from whisper_spec.speculation.user_draft import UserDraft, UserProposer, WindowContext
from whisper_spec.transcript.stats import Stats, timed


class Decoding:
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

        def process(prefixes: list[list[int]], logits: Tensor) -> Tensor:
            """One at a time, since the processors take only prefixes of one length."""
            pairs = zip(prefixes, logits, strict=True)
            return torch.cat([logits_processor(input_ids.new_tensor([prefix]), own[None]) for prefix, own in pairs])

        def new_runner(encoded: EncodedModel, batch: slice) -> Runner:
            decoder = EncodedDecoder(encoded, batch, model, max_length, max_proposal)
            return Runner(cast(CachedDecoder, decoder), AnyToken(vocab_size(model)), process)

        n_rows = len(input_ids)
        batch_size = n_rows if takes_positions(model) else 1
        self.rows = self._new_rows(input_ids.tolist(), batch_size, generation_config)
        for start in range(0, n_rows, batch_size):
            batch = slice(start, start + batch_size)
            proposer = self._proposer(new_runner(draft, batch) if draft else None, target, batch)
            decode(new_runner(target, batch), proposer, self.rows[batch])

        sequences = [input_ids.new_tensor(row.tokens) for row in self.rows]
        return pad_sequence(sequences, batch_first=True, padding_value=_padding_token(generation_config))

    def _encode_for_draft(self, target: EncodedModel) -> EncodedModel | None:
        if self._draft_model is None:
            return None
        with timed(self._stats, "draft_encoder_seconds"):
            draft = encode_for_draft(self._draft_model, target, self._source)
        if not draft.shares_encoder:
            self._stats.encoder_passes += len(self._source)
        return draft

    def _new_rows(self, prompts: list[list[int]], batch_size: int, config: Any) -> list[Row]:
        end_tokens = _end_tokens(config)
        temperature = 1.0 if config.do_sample else 0.0  # the logits processors have divided by the real one
        seed = self._settings.seed
        if seed is None:  # torch.manual_seed then decides, as it does for `generate`
            seed = int(torch.randint(2**31, ())) if config.do_sample else 0
        return [
            Row(number % batch_size, prompt, config.max_length, end_tokens, temperature, noise_key=(seed, number))
            for number, prompt in enumerate(prompts)
        ]

    def _proposer(self, draft: Runner | None, target: EncodedModel, batch: slice) -> Proposer[Row] | None:
        if ngram_size := self._settings.lookup_ngram_size:
            sources = [_tokens_of(source) for source in self._source[batch]]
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
        is_waveform = not is_text and self._source.ndim == 2  # Moonshine's; Whisper is given only features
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


def _tokens_of(source: Tensor) -> list[int]:
    """Audio has none."""
    return [] if source.is_floating_point() else source.tolist()


def _end_tokens(config: Any) -> frozenset[int]:
    if config.eos_token_id is None:
        return frozenset()
    return frozenset(torch.as_tensor(config.eos_token_id).view(-1).tolist())


def _padding_token(config: Any) -> int:
    if config.pad_token_id is None:
        return min(_end_tokens(config), default=0)
    return int(config.pad_token_id)
