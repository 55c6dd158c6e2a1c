"""Any speech encoder-decoder that transformers knows. Its processor gives the features and the prompt, and its
generation config the token rules."""

import copy
import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import takewhile
from typing import Any

import numpy as np
import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_SPEECH_SEQ_2_SEQ_MAPPING_NAMES

from whisper_spec.audio.features import Samples
from whisper_spec.backends.hardware import Device
from whisper_spec.backends.runner import Runner
from whisper_spec.checkpoints.checkpoint import Checkpoint
from whisper_spec.errors import ModelError, OptionError
from whisper_spec.families.family import (
    AnyToken,
    Decoding,
    Family,
    Pairing,
    end_tokens_of,
    language_shares,
    overflow_result,
    scores_of,
    token_limit_warning,
)
from whisper_spec.families.pauses import Part, parts_between_pauses
from whisper_spec.families.words import split_words
from whisper_spec.languages import NAMES
from whisper_spec.options import DecodeOptions
from whisper_spec.speculation.row import Row
from whisper_spec.transcript.decoded import DecodedSegment
from whisper_spec.transcript.stats import timed
from whisper_spec.window import Detection, Features, Result, Window

# Limits against loops, in tokens a second. The first leaves room for a tokeniser of single letters.
_MOST_TOKENS_A_SECOND = 25
# What a model's makers advise in place of its generation config's limit: in English and Spanish, and otherwise.
_ADVISED_TOKENS_A_SECOND = {"moonshine": (6.5, 13), "moonshine_streaming": (6.5, 13)}
_SPARE_TOKENS = 3
_TRAINED_TO_DETECT = 0.5  # such a model gives at least this probability to the languages' tokens together
_WHISPER_ONLY = (
    *("initial_prompt", "glossary", "condition_on_previous_text", "prefix", "temperature", "best_of"),
    *("suppress_tokens", "draft_window", "hallucination_silence_threshold", "diarize", "speaker_turns", "voices"),
    *("compression_ratio_threshold", "logprob_threshold", "no_speech_threshold"),
)


class General(Family):
    has_times = False

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        _check_kind(checkpoint)
        self._processor = checkpoint.processor
        self._tokenizer = self._processor.tokenizer
        self._generation = checkpoint.stock_generation_config
        self._end_tokens = end_tokens_of(self._generation)
        self.languages = self._processor.languages or (_language_in_name(checkpoint.label),)
        self.rules = AnyToken(_decoder_config(checkpoint).vocab_size)
        # As a bias this costs nothing, where transformers searches the whole vocabulary for each token.
        is_suppressed = np.isin(np.arange(self.rules.biases.shape[1]), self._generation.suppress_tokens or ())
        self.rules.biases[:, is_suppressed] = -np.inf
        self.max_prompt = max(len(self._prompt(code)) for code in self.languages)
        longest_text = int(self.max_window_seconds * _MOST_TOKENS_A_SECOND) + _SPARE_TOKENS
        self.max_length = min(self.max_prompt + longest_text, _n_positions(checkpoint))

    def check_options(self, options: DecodeOptions) -> None:
        label = self.checkpoint.label
        unsupported = [
            name for name in _WHISPER_ONLY if getattr(options, name) not in (None, getattr(DecodeOptions, name))
        ]
        if options.word_timestamps is True:
            unsupported.append("word times (word_timestamps)")
        if options.task == "translate" and not self._processor.translates:
            unsupported.append("the task translate")
        if options.multilingual and len(self.languages) == 1:
            unsupported.append("multilingual")
        if unsupported:
            names = " or ".join(unsupported)
            raise OptionError(f"{label} does not support {names}. Whisper does: try --model small.")
        if not self.candidate_languages(options):
            known = ", ".join(sorted(NAMES[code].title() for code in self.languages))
            raise OptionError(f"{label} knows only {known}, not {options.language}. Try --model small.")

    def pair_with(self, draft: Checkpoint) -> Pairing:
        _check_kind(draft)
        label = self.checkpoint.label
        is_as_large = _decoder_config(draft).vocab_size == _decoder_config(self.checkpoint).vocab_size
        if not is_as_large or draft.processor.tokenizer.get_vocab() != self._tokenizer.get_vocab():
            raise ModelError(f"{draft.label} has another vocabulary and cannot draft for {label}. Use --draft none.")
        if _n_positions(draft) < self.max_length:
            raise ModelError(
                f"{draft.label} holds fewer tokens than {label} and cannot draft for it. Use --draft none."
            )
        return Pairing()

    def tokenize(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False))

    def detokenize(self, tokens: Iterable[int]) -> str:
        """After a word of our own, since most tokenisers drop the space that a text starts with."""
        word, spelling = self._some_word
        return self._text([word, *tokens]).removeprefix(spelling)

    def features(self, samples: Samples, device: Device) -> Features:
        return lambda checkpoint, length: checkpoint.processor.features(samples)

    def candidate_languages(self, options: DecodeOptions) -> Sequence[str]:
        return [code for code in options.languages or self.languages if code in self.languages]

    def detect(self, window: Window, runner: Runner, index: int) -> Detection:
        """Asks the model for the token at which the languages' prompts part. Not every model has learnt that."""
        codes = self.candidate_languages(window.options)
        if len(codes) == 1:
            return Detection({codes[0]: 1.0})
        by_place = zip(*(self._prompt(code) for code in self.languages), strict=False)
        opening = [tokens[0] for tokens in takewhile(lambda tokens: len(set(tokens)) == 1, by_place)]
        window.stats.target_passes += 1
        with timed(window.stats, "verify_seconds"):
            probabilities = np.nan_to_num(runner.probe(index, opening))
        by_language = {code: float(probabilities[self._prompt(code)[len(opening)]]) for code in self.languages}
        if sum(by_language.values()) < _TRAINED_TO_DETECT:
            assumed = "en" if "en" in codes else codes[0]
            return Detection({assumed: 1.0}, 1.0, is_assumed=True)  # as silence, so that its vote counts for little
        return Detection(language_shares(codes, [by_language[code] for code in codes]), 0.0)

    def decode(self, window: Window, runner: Runner, index: int) -> Decoding:
        audio, language = window.audio, str(window.language)
        result = Result()
        prompt = self._prompt(language, window.options.task)
        if window.detection.is_assumed and language in window.detection.language_shares:
            result.warnings.append(
                f"{self.checkpoint.label} does not tell which language it hears, so {NAMES[language].title()} is "
                "assumed. If that is wrong, give --language."
            )
            if self._processor.prompt(None, "transcribe"):
                prompt = self._prompt(None, window.options.task)
        row = Row(index, prompt, self._max_length(window, len(prompt)), self._end_tokens)
        row.logits_processor = self._logits_processor(row, runner.decoder.array(np.zeros(0)).device)
        yield row

        if row.overflowed:
            return overflow_result(audio)
        if not row.has_end_token:
            result.warnings.append(token_limit_warning(audio))
        result.segments = self._segments(window, row)
        result.kept = row if result.segments else None
        return result

    def _segments(self, window: Window, row: Row) -> list[DecodedSegment]:
        audio = window.audio
        tokens = [token for token in row.generated if token not in self._end_tokens]
        scores = scores_of(window, row, self.detokenize(tokens))
        words = split_words(tokens, self.detokenize)
        parts = [Part(slice(None), audio.start_seconds, audio.end_seconds)]
        if window.options.timestamps:
            parts = list(parts_between_pauses([word.text for word in words], audio))
        segments = [DecodedSegment(start, end, words[own], scores) for own, start, end in parts]
        return [segment for segment in segments if segment.text.strip()]

    def _text(self, tokens: list[int]) -> str:
        return str(self._tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False))

    @cached_property
    def _some_word(self) -> tuple[int, str]:
        return next((token, text) for token in range(len(self._tokenizer)) if (text := self._text([token])).isalnum())

    def _prompt(self, language: str | None, task: str = "transcribe") -> list[int]:
        """As `generate` completes the processor's."""
        first = self._generation.decoder_start_token_id
        if first is None:
            first = self._generation.bos_token_id
        prompt = list(self._processor.prompt(language, task))
        return prompt if prompt[:1] == [first] else [first, *prompt]

    def _max_length(self, window: Window, prompt_length: int) -> int:
        if asked := window.options.max_new_tokens:
            return min(prompt_length + asked, self.max_length)
        limits = [self.max_length]
        tokens_a_second: float = _MOST_TOKENS_A_SECOND
        if advised := _ADVISED_TOKENS_A_SECOND.get(self.checkpoint.model_type):
            tokens_a_second = advised[window.language not in ("en", "es")]
        elif self._generation.max_new_tokens:
            limits.append(prompt_length + self._generation.max_new_tokens)
        elif self._generation.max_length:
            limits.append(max(self._generation.max_length, prompt_length + 1))
        return min(*limits, prompt_length + int(window.audio.seconds * tokens_a_second) + _SPARE_TOKENS)

    def _logits_processor(self, row: Row, device: Any) -> Any:
        """Those that `generate` would apply in greedy search. transformers has no public way to build them."""
        settings = copy.copy(self._generation)
        settings.max_length = row.max_length
        settings.do_sample = False
        settings.suppress_tokens = None  # they are in `rules`
        builder: Any = transformers.GenerationMixin()
        builder.config = self.checkpoint.stock_config
        builder._prepare_special_tokens(settings, device=device)
        return builder._get_logits_processor(settings, row.prompt_length, device=device)


def _check_kind(checkpoint: Checkpoint) -> None:
    subject = f"{checkpoint.label} is a {checkpoint.model_type} model, which"
    if checkpoint.model_type not in transformers.CONFIG_MAPPING:
        raise ModelError(f"{subject} transformers {transformers.__version__} does not know. Give one such as small.")
    if not checkpoint.stock_config.is_encoder_decoder:
        raise ModelError(f"{subject} is no encoder-decoder. Give one that is, such as small.")
    if checkpoint.model_type not in MODEL_FOR_SPEECH_SEQ_2_SEQ_MAPPING_NAMES:
        raise ModelError(f"{subject} does not hear speech. Give one that does, such as small.")
    if "text_decoder_lang_to_code_id" in (checkpoint.generation_config or {}):  # without one, it may translate
        raise ModelError(f"{subject} takes its language outside its processor. Give another, such as small.")


def _decoder_config(checkpoint: Checkpoint) -> Any:
    return checkpoint.stock_config.get_text_config(decoder=True)


def _n_positions(checkpoint: Checkpoint) -> Any:
    """Rotary positions have no end."""
    config = _decoder_config(checkpoint)
    names = ("max_target_positions", "max_text_positions", "max_position_embeddings")
    sizes = [getattr(config, name) for name in names if hasattr(config, name)]
    return sizes[0] if sizes and not hasattr(config, "rope_parameters") else np.inf


def _language_in_name(label: str) -> str:
    """The files of a model that takes no language do not say which it writes. It is English, unless a code follows
    its size, as in moonshine-tiny-ja."""
    codes = re.findall(r"-(?:tiny|base|small|medium|large)-([a-z]+)", label.lower())
    return codes[-1] if codes and codes[-1] in NAMES else "en"
