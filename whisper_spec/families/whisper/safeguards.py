"""What to do with a finished attempt: keep it, try again hotter, split the window, or call it silence."""

from statistics import fmean

from whisper_spec.audio.excerpt import Excerpt
from whisper_spec.families.family import overflow_warning
from whisper_spec.families.whisper import timing
from whisper_spec.families.whisper.passages import split_passages
from whisper_spec.families.whisper.row import WhisperRow, loop_period
from whisper_spec.families.whisper.vocabulary import Vocabulary
from whisper_spec.transcript.passages import Passage, Scores
from whisper_spec.window import Window

_MAX_DEPTH = 8
_MIN_SPLIT_SECONDS = 4.0
_MOMENT_SECONDS = 2.0
_UNTIMED_WARNING = "The model gave no usable timestamps, so some segments have their window's bounds."


class Safeguards:
    """For one window. A verbatim one keeps exactly the tokens of one greedy pass, whatever they are."""

    def __init__(self, window: Window, vocabulary: Vocabulary) -> None:
        self._window = window
        self._audio = window.audio
        self._options = window.options
        self._vocabulary = vocabulary
        self._known_scores: dict[WhisperRow, Scores] = {}
        self._may_have_children = not window.is_verbatim and window.depth < _MAX_DEPTH
        self._can_split = self._may_have_children and window.audio.seconds >= _MIN_SPLIT_SECONDS

    def next_temperature(self, ladder: list[WhisperRow]) -> float | None:
        """None when the window needs no further attempt."""
        last, temperatures = ladder[-1], self._options.temperatures
        if len(ladder) == len(temperatures) or last.overflowed or self._needs_split(last) or self._is_silence(last):
            return None
        if self._is_repetitive(last) or self._is_improbable(last):
            return temperatures[len(ladder)]
        return None

    def settle(self, ladder: list[WhisperRow]) -> None:
        """Gives the window its passages, its children and its warnings."""
        window, audio = self._window, self._audio
        if ladder[-1].overflowed:
            window.warnings.append(overflow_warning(audio))
            return
        if self._is_silence(ladder[-1]):
            is_vad_surer = audio.speech_seconds() >= _MOMENT_SECONDS
            utterances = audio.utterances(timing.MIN_TAKE_SECONDS)
            if is_vad_surer and len(utterances) > 1 and self._options.fallback and self._can_split:
                self._add_children(utterances)
            return
        best = max(ladder, key=self._merit)
        if self._needs_split(best):
            utterances = [] if best.hit_limit else audio.utterances(timing.MIN_TAKE_SECONDS)
            self._add_children(utterances if len(utterances) > 1 else audio.halves())
            return

        window.kept = best
        if best.hit_limit:
            window.warnings.append(
                f"The window at {audio.start_seconds:.0f} s reached the token limit, and its text may be cut off."
            )
        passages = split_passages(self._kept_tokens(best), self._vocabulary, audio.start_seconds, self._scores(best))
        if not passages:
            return
        if best.timestamps and timing.has_usable_times(passages, audio):
            self._settle_timed(best, passages)
            return
        window.passages = [timing.as_one_passage(passages, audio)]
        if best.timestamps and not best.hit_limit:
            window.warnings.append(_UNTIMED_WARNING)

    def _settle_timed(self, best: WhisperRow, passages: list[Passage]) -> None:
        window, audio = self._window, self._audio
        timing.fit_to_speech(passages, audio)
        if window.depth == 0 and self._ends_doubtfully(best, passages):
            del passages[-1]
        window.passages = passages
        if self._may_have_children:
            self._add_children(timing.skipped_parts(passages, audio, unfinished=len(passages[-1].closing) > 1))
        for passage in passages if self._options.fallback and self._can_split else ():
            for take in timing.possible_takes(passage, audio):
                window.add_child(take, doubts=passage)

    def _add_children(self, parts: list[Excerpt]) -> None:
        for part in parts:
            self._window.add_child(part)

    def _scores(self, attempt: WhisperRow) -> Scores:
        if attempt not in self._known_scores:
            text = self._vocabulary.decode(attempt.generated)
            self._known_scores[attempt] = self._window.scores(attempt, text)
        return self._known_scores[attempt]

    def _is_improbable(self, attempt: WhisperRow) -> bool:
        limit = self._options.logprob_threshold
        return limit is not None and self._scores(attempt).avg_logprob < limit

    def _is_repetitive(self, attempt: WhisperRow) -> bool:
        limit = self._options.compression_ratio_threshold
        return attempt.looped or (limit is not None and self._scores(attempt).compression_ratio > limit)

    def _is_silence(self, attempt: WhisperRow) -> bool:
        limit, audio = self._options.no_speech_threshold, self._audio
        if self._window.is_verbatim or limit is None or self._window.no_speech_prob <= limit:
            return False
        if self._options.logprob_threshold is None or self._is_improbable(attempt):
            return True
        # For a moment the VAD may take music for a voice, and the model is then sure of an "Oh".
        return audio.speech is not None and audio.speech_seconds() < _MOMENT_SECONDS and audio.has_background

    def _needs_split(self, attempt: WhisperRow) -> bool:
        """No temperature makes a text shorter. And only the sound can tell a loop from speech that repeats: heard
        in parts, repeated speech gives the same text again, where a hotter attempt would pass by dropping some."""
        repeats = attempt.looped or (self._options.fallback and self._is_repetitive(attempt))
        return self._can_split and ((attempt.hit_limit and not attempt.is_capped) or repeats)

    def _merit(self, attempt: WhisperRow) -> tuple[bool, bool, float]:
        """A loop is very probable, so it must not win on that. But when the only attempts that do not repeat
        are improbable, the speech itself repeats."""
        passes = not self._is_repetitive(attempt) and not self._is_improbable(attempt)
        return passes, not attempt.looped, self._scores(attempt).avg_logprob

    def _ends_doubtfully(self, attempt: WhisperRow, passages: list[Passage]) -> bool:
        """Whether the last passage, which the model may have been made to write, is improbable and only the
        rest carries it. Left out, its sound becomes a child window, which is judged alone."""
        last, limit = passages[-1], self._options.logprob_threshold
        if limit is None or len(passages) < 2 or self._is_improbable(attempt) or not attempt.has_end_token:
            return False
        was_forced = bool(last.opening) and last.opening[-1] < attempt.speech_until
        n_own_tokens = len(last.tokens) - len(last.opening) + 1  # with the end of text
        if not was_forced or fmean(attempt.logprobs[-n_own_tokens:]) >= limit:
            return False
        parts = timing.skipped_parts(passages[:-1], self._audio, unfinished=False)
        return any(part.end_seconds > last.start + 1 for part in parts)

    def _kept_tokens(self, attempt: WhisperRow) -> list[int]:
        """Without the end of text, and of a loop its phrase once."""
        end_of_text = self._vocabulary.end_of_text
        tokens = [token for token in attempt.generated if token != end_of_text]
        if not attempt.looped:
            return tokens
        places = [place for place, token in enumerate(tokens) if token < end_of_text]
        period = loop_period([tokens[place] for place in places]) or 1
        while len(places) > period and tokens[places[-1]] == tokens[places[-1 - period]]:
            places.pop()
        return tokens[: places[-1] + 1]
