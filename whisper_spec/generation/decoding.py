"""Our loop, in the place of the one in `generate`."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from whisper_spec.backends.transformers.stock_decoder import takes_positions
from whisper_spec.generation.lookup import LookupProposer
from whisper_spec.generation.models import EncodedModel, encode_for_draft, vocab_size
from whisper_spec.generation.runner import ProcessorRunner, Rules
from whisper_spec.generation.settings import Settings
from whisper_spec.speculation.length import DraftLength
from whisper_spec.speculation.loop import Proposer, decode
from whisper_spec.speculation.proposers import Draft, ModelProposer, UserProposer
from whisper_spec.speculation.row import Row
from whisper_spec.transcript.stats import Stats, timed


class Decoding:
    """`generate` prepares the prompt, the encoder's output and the logits processors, and then calls `run`."""

    def __init__(self, target: Any, draft: Any, settings: Settings, stats: Stats) -> None:
        self.rows: list[Row] = []
        self._settings = settings
        self._stats = stats
        self._source: Tensor = settings.for_generate[target.main_input_name]
        self._length = DraftLength.of(settings.draft_length)
        self._user_draft = draft if isinstance(draft, Draft) else None
        self._draft_model = None if isinstance(draft, Draft) else draft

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
        max_proposal = min(self._length.max_tokens, max_length)
        rules = Rules(logits_processor, input_ids.device, vocab_size(model), max_length, max_proposal)

        n_rows = len(input_ids)
        batch_size = n_rows if takes_positions(model) else 1
        self.rows = self._new_rows(input_ids.tolist(), batch_size, generation_config)
        for start in range(0, n_rows, batch_size):
            batch = slice(start, start + batch_size)
            runner = ProcessorRunner(target, batch, rules)
            decode(runner, self._proposer(draft, batch, rules), self.rows[batch])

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

    def _proposer(self, draft: EncodedModel | None, batch: slice, rules: Rules) -> Proposer[Row] | None:
        if ngram_size := self._settings.lookup_ngram_size:
            sources = [_tokens_of(source) for source in self._source[batch]]
            return LookupProposer(sources, self._length.max_tokens, ngram_size)
        if self._user_draft is not None:
            return UserProposer(self._user_draft, self._length, rules.vocab_size)
        if draft is not None:
            return ModelProposer(ProcessorRunner(draft, batch, rules), self._length)
        return None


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
