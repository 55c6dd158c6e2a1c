"""A finished attempt at a window, judged by Whisper's own three thresholds."""

from dataclasses import dataclass

from whisper_spec.families.whisper.row import WhisperRow
from whisper_spec.options import DecodeOptions
from whisper_spec.transcript.decoded import Scores


@dataclass(frozen=True)
class Attempt:
    row: WhisperRow
    scores: Scores
    options: DecodeOptions

    @property
    def is_improbable(self) -> bool:
        limit = self.options.logprob_threshold
        return limit is not None and self.scores.avg_logprob < limit

    @property
    def is_repetitive(self) -> bool:
        limit = self.options.compression_ratio_threshold
        return self.row.looped or (limit is not None and self.scores.compression_ratio > limit)

    @property
    def suspects_silence(self) -> bool:
        limit = self.options.no_speech_threshold
        return limit is not None and self.scores.no_speech_prob > limit

    @property
    def is_silence(self) -> bool:
        """Probable text overrules the no-speech probability."""
        return self.suspects_silence and (self.options.logprob_threshold is None or self.is_improbable)

    @property
    def needs_fallback(self) -> bool:
        return self.is_repetitive or self.is_improbable

    @property
    def rank(self) -> tuple[bool, bool, float]:
        """Higher is better. A loop is very probable, so it must not win on its score alone. But if every attempt
        that does not repeat is improbable, the speech itself repeats, and the most probable one wins."""
        return not self.needs_fallback, not self.row.looped, self.scores.avg_logprob
