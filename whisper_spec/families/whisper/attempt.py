"""A finished attempt at a window, with Whisper's own three thresholds."""

import math
from dataclasses import dataclass, field

from whisper_spec.families.whisper.row import WhisperRow
from whisper_spec.families.whisper.segments import Words, words_of
from whisper_spec.options import DecodeOptions
from whisper_spec.transcript.decoded import DecodedSegment, Scores


@dataclass(eq=False)
class Attempt:
    row: WhisperRow
    scores: Scores
    options: DecodeOptions
    segments: list[DecodedSegment]
    has_times: bool  # the model's own, for its segments
    is_aligned: bool = False  # if not, each segment's words are spread evenly over its speech
    is_examined: bool = False
    left_out: list[Words] = field(default_factory=list)  # what the judge then did not pass

    @property
    def words(self) -> Words:
        return words_of(self.segments)

    @property
    def end(self) -> float:
        """Of its last segment, after which a child may take over. Infinite if it has no text."""
        return self.segments[-1].end if self.segments else math.inf

    @property
    def is_unfinished(self) -> bool:
        """The model asks for the rest to be decoded again by opening one more segment, and stopping."""
        return bool(self.segments) and len(self.segments[-1].closing) > 1

    @property
    def is_improbable(self) -> bool:
        limit = self.options.logprob_threshold
        return limit is not None and self.scores.avg_logprob < limit

    @property
    def is_repetitive(self) -> bool:
        limit = self.options.compression_ratio_threshold
        return limit is not None and self.scores.compression_ratio > limit

    @property
    def suspects_silence(self) -> bool:
        limit = self.options.no_speech_threshold
        return limit is not None and self.scores.no_speech_prob > limit

    @property
    def is_silence(self) -> bool:
        """Probable text overrules the no-speech probability."""
        return self.suspects_silence and (self.options.logprob_threshold is None or self.is_improbable)
