"""One attempt at decoding one window."""

from dataclasses import dataclass

from whisper_spec.speculation.row import Row

_LOOP_MIN_TOKENS = 16
_LOOP_MIN_REPEATS = 3
_LOOP_MAX_PERIOD = 40


def loop_period(text_tokens: list[int]) -> int | None:
    """The length of the phrase that the tokens end by repeating, if they do so more often than speech mostly does."""
    for period in range(1, min(_LOOP_MAX_PERIOD, len(text_tokens) // _LOOP_MIN_REPEATS) + 1):
        if text_tokens[-1] == text_tokens[-1 - period]:
            span = max(_LOOP_MIN_TOKENS, period * _LOOP_MIN_REPEATS)
            if len(text_tokens) >= span and text_tokens[-span:-period] == text_tokens[period - span :]:
                return period
    return None


@dataclass(eq=False)
class WhisperRow(Row):
    timestamps: bool = True
    stop_loops: bool = False
    is_capped: bool = False  # its limit is the user's max_new_tokens, and not the decoder's
    looped: bool = False

    @property
    def hit_limit(self) -> bool:
        return self.finished and not self.looped and not self.has_end_token

    def transcript_tokens(self) -> list[int]:
        """What it generated, without the end of text. Of a loop, the phrase is kept once."""
        end_of_text = min(self.end_tokens)
        tokens = [token for token in self.generated if token != end_of_text]
        if not self.looped:
            return tokens
        places = [place for place, token in enumerate(tokens) if token < end_of_text]
        period = loop_period([tokens[place] for place in places]) or 1
        while len(places) > period and tokens[places[-1]] == tokens[places[-1 - period]]:
            places.pop()
        return tokens[: places[-1] + 1]

    def should_stop(self) -> bool:
        end_of_text = min(self.end_tokens)
        if self.stop_loops and self.tokens[-1] < end_of_text and len(self.logprobs) >= _LOOP_MIN_TOKENS:
            self.looped = loop_period([token for token in self.generated if token < end_of_text]) is not None
        return self.looped or self.overflowed or super().should_stop()
