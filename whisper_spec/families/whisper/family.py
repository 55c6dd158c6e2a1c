"""Whisper, as the pipeline sees it."""

from collections.abc import Iterable, Sequence
from typing import cast

import numpy as np

from whisper_spec.audio.features import Samples
from whisper_spec.backends.hardware import Device
from whisper_spec.backends.network.padding_table import FIRST_FRAME
from whisper_spec.backends.runner import Runner
from whisper_spec.checkpoints.catalog import (
    Architecture,
    check_abilities,
    check_vocabularies,
    drafts_for,
    longest_window_seconds,
)
from whisper_spec.checkpoints.checkpoint import Checkpoint
from whisper_spec.checkpoints.draft_note import check_note
from whisper_spec.errors import ModelError, OptionError
from whisper_spec.families.family import Context, Decoding, Family, Pairing, language_shares
from whisper_spec.families.whisper.decoding import WindowDecoding
from whisper_spec.families.whisper.features import spectrogram_of
from whisper_spec.families.whisper.prompt import (
    ALWAYS_PRIMED,
    MAX_ADDED_TOKENS,
    fixed_context,
    max_context_tokens,
    prefix_tokens,
)
from whisper_spec.families.whisper.row import WhisperRow
from whisper_spec.families.whisper.rules import WhisperRules
from whisper_spec.families.whisper.traits import Traits
from whisper_spec.families.whisper.vocabulary import SECONDS_PER_TIMESTAMP
from whisper_spec.options import DecodeOptions, Suppression
from whisper_spec.speculation.row import Row
from whisper_spec.transcript.stats import timed
from whisper_spec.window import Detection, Features, Window

_ENCODED_PADDING_SECONDS = 0.5  # next to the sound, the padding does depend on it
# See docs/performance.md.
_CHECKED_PADDINGS = {"base": "table", "small": "table", "medium": "sampled", "large-v3-turbo": "sampled"}
_CHECKED_PRUNING = ("medium", "large-v3-turbo")


class Whisper(Family):
    has_times = True

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        self.traits = Traits(checkpoint)
        self.vocabulary = self.traits.vocabulary
        self.rules = WhisperRules(self.vocabulary, Suppression())
        self.languages = ("en",) if self.traits.english_only else tuple(self.vocabulary.languages)
        self.max_length = self.traits.shape.max_target_positions
        self.max_prompt = max_context_tokens(self.max_length) + MAX_ADDED_TOKENS
        self.max_window_seconds = longest_window_seconds(self.traits.origin)
        self.checked_padding = _CHECKED_PADDINGS.get(str(checkpoint.name.stock_name), "full")
        self.checked_pruning = checkpoint.name.stock_name in _CHECKED_PRUNING

    def check_options(self, options: DecodeOptions) -> None:
        traits = self.traits
        check_abilities(traits.label, traits.english_only, traits.is_turbo, options)
        for code in options.languages if traits.multilingual else ():
            if code not in self.vocabulary.languages:
                raise OptionError(f"{traits.label} has no token for the language {code}. Use --model large-v3.")
        highest = max(options.suppression.tokens, default=0)
        if highest >= self.vocabulary.size:
            raise OptionError(
                f"suppress_tokens has {highest}, but {traits.label}'s ids end at {self.vocabulary.size - 1}."
            )
        room = self.max_length // 4
        if len(prefix_tokens(options, self.vocabulary, options.timestamps)) > room:
            raise OptionError(f"The prefix is over {room} tokens. Shorten it, or give it as the initial prompt.")

    def rules_with(self, suppression: Suppression) -> WhisperRules:
        return WhisperRules(self.vocabulary, suppression)

    def tokenize(self, text: str) -> list[int]:
        return self.vocabulary.encode(text)

    def detokenize(self, tokens: Iterable[int]) -> str:
        return self.vocabulary.decode(tokens)

    def features(self, samples: Samples, device: Device) -> Features:
        spectrogram = spectrogram_of(samples, device)
        return lambda checkpoint, length: spectrogram(checkpoint.config["num_mel_bins"], length)

    def decode(self, window: Window, runner: Runner, index: int) -> Decoding:
        return WindowDecoding(window, self.traits, runner, index).run()

    def pair_with(self, draft: Checkpoint) -> Pairing:
        own, target = Traits(draft), self.traits
        check_vocabularies(draft.label, not own.multilingual, target.label, not target.multilingual)
        same_size = own.shape.vocab_size == target.shape.vocab_size
        must_compare = draft.has_tokenizer or not same_size
        if must_compare and not own.vocabulary.shares_text_tokens(self.vocabulary):
            raise ModelError(
                f"{draft.label} has another tokeniser and cannot draft for {target.label}. Use --draft none."
            )
        if own.shape.max_target_positions < self.max_length:
            raise ModelError(
                f"{draft.label} holds fewer tokens than {target.label} and cannot draft for it. Use --draft none."
            )
        check_note(draft, self.checkpoint)
        if not draft.has_encoder and own.shape.d_model != target.shape.d_model:
            raise ModelError(
                f"{draft.label} holds only a decoder, made for another encoder than {target.label}'s. Use --draft tiny."
            )
        # An encoder of the target's size costs more than any draft saves, so it is never run: the draft's decoder
        # takes the target's output. That is exact for distil-Whisper, and close for a fine-tuned target.
        shares_encoder = not draft.has_encoder or own.encoder_sizes == target.encoder_sizes
        return Pairing(shares_encoder, None if same_size else self.vocabulary.ids_in(own.vocabulary))

    def automatic_drafts(self, language: str, task: str) -> list[str]:
        """By the target's architecture, so that a fine-tuned folder gets its base model's drafts."""
        shape = self.traits.shape
        architecture = Architecture(shape.d_model, shape.decoder_layers, shape.num_mel_bins, self.traits.multilingual)
        return drafts_for(architecture, self.traits.origin, language == "en" and task == "transcribe")

    def input_length(self, seconds: float) -> int:
        frames = round((seconds + _ENCODED_PADDING_SECONDS) / SECONDS_PER_TIMESTAMP)
        return 2 * min(max(frames, FIRST_FRAME), self.traits.shape.max_source_positions)

    def context(self, options: DecodeOptions) -> Context:
        return fixed_context(options, self.vocabulary, self.max_length)

    def candidate_languages(self, options: DecodeOptions) -> Sequence[str]:
        if self.traits.english_only:
            return self.languages
        is_left_to_us = not options.language and not options.multilingual
        if is_left_to_us and self.traits.tuned_language:
            return (self.traits.tuned_language,)
        return options.languages or self.languages

    def detect(self, window: Window, runner: Runner, index: int) -> Detection:
        codes = self.candidate_languages(window.options)
        is_prompted = window.request.context or window.previous_tokens or window.options.prefix
        if len(codes) == 1 and not is_prompted and codes[0] != ALWAYS_PRIMED:
            # Its prompt opens with the start of transcript, so its first attempt gives the no-speech probability.
            return Detection({codes[0]: 1.0})

        window.stats.target_passes += 1
        with timed(window.stats, "verify_seconds"):
            probabilities = np.nan_to_num(runner.probe(index, [self.vocabulary.start_of_transcript]))
        own = [1.0]
        if len(codes) > 1:
            own = probabilities[[self.vocabulary.languages[code] for code in codes]].tolist()
        return Detection(language_shares(codes, own), float(probabilities[self.vocabulary.no_speech]))

    def is_timestamp(self, token: int) -> bool:
        return token >= self.vocabulary.first_timestamp

    def shifted_timestamp(self, token: int, seconds: float) -> int | None:
        shifted = token + round(seconds / SECONDS_PER_TIMESTAMP)
        timestamps = range(self.vocabulary.first_timestamp, self.vocabulary.size)
        return shifted if token in timestamps and shifted in timestamps else None

    def before_text(self, row: Row) -> list[int]:
        """A window mostly opens at zero, and a segment at the time when the last one closed."""
        generated = row.generated
        if not generated:
            return [self.vocabulary.first_timestamp] if cast(WhisperRow, row).timestamps else []
        has_just_closed = (
            len(generated) > 1 and self.is_timestamp(generated[-1]) and not self.is_timestamp(generated[-2])
        )
        return generated[-1:] if has_just_closed else []
