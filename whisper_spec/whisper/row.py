"""One attempt at decoding one window."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from whisper_spec.speculation.row import Row

_LOOP_MIN_TOKENS = 48
_LOOP_MIN_REPEATS = 5
_LOOP_MAX_PERIOD = 40


def loop_period(text_tokens: list[int]) -> int | None:
    """The length of the phrase that the tokens end by repeating, if they do so too often to be speech."""
    for period in range(1, min(_LOOP_MAX_PERIOD, len(text_tokens) // _LOOP_MIN_REPEATS) + 1):
        if text_tokens[-1] == text_tokens[-1 - period]:
            span = max(_LOOP_MIN_TOKENS, period * _LOOP_MIN_REPEATS)
            if len(text_tokens) >= span and text_tokens[-span:-period] == text_tokens[period - span :]:
                return period
    return None


@dataclass(eq=False)
class WhisperRow(Row):
    timestamps: bool = True
    speech_until: int = 0  # see `allowed_after`
    temperature: float = 0.0
    noise_key: tuple[int, ...] = ()  # the seed, and the window's first sample and channel
    stop_loops: bool = False
    looped: bool = False
    opening_to_confirm: list[int] = field(default_factory=list)  # it stops once its text has begun with these
    confirmed: bool = False

    @property
    def overflowed(self) -> bool:
        """float16 has run out of range, and the logits are NaN."""
        return bool(self.logprobs) and not math.isfinite(self.logprobs[-1])

    @property
    def hit_limit(self) -> bool:
        return self.finished and not self.looped and self.tokens[-1] not in self.end_tokens

    def should_stop(self) -> bool:
        end_of_text = min(self.end_tokens)
        if self.stop_loops and self.tokens[-1] < end_of_text and len(self.logprobs) >= _LOOP_MIN_TOKENS:
            self.looped = loop_period([token for token in self.generated if token < end_of_text]) is not None
        if self.opening_to_confirm and len(self.logprobs) < _LOOP_MIN_TOKENS:
            self.confirmed = [token for token in self.generated if token < end_of_text] == self.opening_to_confirm
        return self.looped or self.confirmed or self.overflowed or super().should_stop()

    def noise(self, position: int, size: int) -> NDArray[np.float32]:
        """Gumbel noise for one generated position. The best of logits plus noise is a sample at this
        temperature. The draft gets the same noise, so accepting is still a test for equal tokens."""
        if not self.temperature:
            return np.zeros(size, np.float32)
        generator = np.random.default_rng([*self.noise_key, round(self.temperature * 1000), position])
        return -self.temperature * np.log(generator.standard_exponential(size, np.float32).clip(1e-30))
