"""What to do with a finished attempt: keep it, try again hotter, split the window, or call it silence."""

from dataclasses import dataclass
from statistics import fmean

from whisper_spec.audio.clock import clock
from whisper_spec.audio.window import Window
from whisper_spec.options import DecodeOptions
from whisper_spec.pipeline import timing
from whisper_spec.pipeline.task import Task
from whisper_spec.whisper.passages import Passage, Scores, compression_ratio, split_passages
from whisper_spec.whisper.row import WhisperRow, loop_period
from whisper_spec.whisper.vocabulary import Vocabulary

_MAX_DEPTH = 8
_MIN_SPLIT_SECONDS = 4.0
_MIN_TAKE_SECONDS = 1.0
_MOMENT_SECONDS = 2.0
_MIN_MISSED_SECONDS = 0.5  # less is a cough or a drum


def _no_text_warning(window: Window) -> str | None:
    if window.speech is None or window.speech_seconds() < _MIN_MISSED_SECONDS:
        return None
    start, end = window.speech_spans[0][0], window.speech_spans[-1][1]
    return f"What sounds like speech from {clock(start)} to {clock(end)} gave no text."


@dataclass(frozen=True)
class Attempt:
    row: WhisperRow
    scores: Scores

    @classmethod
    def of(cls, row: WhisperRow, task: Task, no_speech_prob: float, vocabulary: Vocabulary) -> "Attempt":
        scores = Scores(
            seek=round(task.window.start_seconds * 100),
            language=str(task.language),
            channel=task.window.channel,
            temperature=row.temperature,
            avg_logprob=sum(row.logprobs) / max(len(row.logprobs), 1),
            compression_ratio=compression_ratio(vocabulary.decode(row.generated)),
            no_speech_prob=no_speech_prob,
        )
        return cls(row, scores)


class Safeguards:
    """With `verbatim`, a window gives exactly the tokens of one greedy pass, whatever they are."""

    def __init__(self, options: DecodeOptions, vocabulary: Vocabulary, verbatim: bool) -> None:
        self._options = options
        self._vocabulary = vocabulary
        self._verbatim = verbatim

    @property
    def stops_loops(self) -> bool:
        return not self._verbatim

    def _is_improbable(self, attempt: Attempt) -> bool:
        limit = self._options.logprob_threshold
        return limit is not None and attempt.scores.avg_logprob < limit

    def _is_repetitive(self, attempt: Attempt) -> bool:
        limit = self._options.compression_ratio_threshold
        return attempt.row.looped or (limit is not None and attempt.scores.compression_ratio > limit)

    def _is_silence(self, attempt: Attempt, window: Window) -> bool:
        limit = self._options.no_speech_threshold
        if self._verbatim or limit is None or attempt.scores.no_speech_prob <= limit:
            return False
        if self._options.logprob_threshold is None or self._is_improbable(attempt):
            return True
        # For a moment the VAD may take music for a voice, and the model is then sure of an "Oh".
        return window.speech is not None and window.speech_seconds() < _MOMENT_SECONDS and window.has_background

    def _can_split(self, task: Task) -> bool:
        return not self._verbatim and task.depth < _MAX_DEPTH and task.window.seconds >= _MIN_SPLIT_SECONDS

    def _needs_split(self, task: Task, attempt: Attempt) -> bool:
        """No temperature makes a text shorter. And only the sound can tell a loop from speech that repeats: heard
        in parts, repeated speech gives the same text again, where a hotter attempt would pass by dropping some."""
        repeats = attempt.row.looped or (self._options.fallback and self._is_repetitive(attempt))
        return (attempt.row.hit_limit or repeats) and self._can_split(task)

    def is_usable(self, attempt: Attempt) -> bool:
        """Whether it ran to a natural end."""
        return attempt.row.tokens[-1] in attempt.row.end_tokens

    def next_temperature(self, task: Task, attempts: list[Attempt]) -> float | None:
        """None when the window needs no further attempt."""
        last, ladder = attempts[-1], self._options.temperatures
        if last.row.overflowed or self._needs_split(task, last):
            return None
        doubtful = self._is_repetitive(last) or self._is_improbable(last)
        if doubtful and not self._is_silence(last, task.window) and len(attempts) < len(ladder):
            return ladder[len(attempts)]
        return None

    def settle(self, task: Task, attempts: list[Attempt]) -> str | None:
        """Gives the task its passages and its children. Returns a warning, if one is due."""
        task.decoded, window = True, task.window
        if attempts[-1].row.overflowed:
            return (
                f"The model's numbers overflowed at {clock(window.start_seconds)}, so {window.seconds:.0f} s have no "
                "text. Use --precision bfloat16 or float32."
            )
        if self._is_silence(attempts[-1], window):
            return _no_text_warning(window)
        best = max(attempts, key=self._merit)
        if self._needs_split(task, best):
            utterances = [] if best.row.hit_limit else window.utterances(_MIN_TAKE_SECONDS)
            for part in utterances if len(utterances) > 1 else window.halves():
                task.add_child(part)
            return None

        tokens = self._kept_tokens(best.row)
        passages = split_passages(tokens, self._vocabulary, window.start_seconds, best.scores)
        task.logprobs, warning = best.row.logprobs, None
        if best.row.hit_limit:
            warning = (
                f"The window at {window.start_seconds:.0f} s reached the token limit, and its text may be cut off."
            )
        if not passages:
            return warning or _no_text_warning(window)
        if not best.row.timestamps or not timing.has_usable_times(passages, window):
            task.passages = [timing.as_one_passage(passages, window)]
            untimed = "The model gave no usable timestamps, so some segments have their window's bounds."
            return warning or (untimed if best.row.timestamps else None)

        if self._options.fallback and self._can_split(task) and timing.has_too_little_text(passages, window):
            utterances = window.utterances(_MIN_TAKE_SECONDS)
            if len(utterances) > 1:
                for part in utterances:
                    task.add_child(part)
                return None

        timing.fit_to_speech(passages, window)
        if task.depth == 0 and self._ends_doubtfully(best, passages, window):
            del passages[-1]
        task.passages = passages
        if not self._verbatim and task.depth < _MAX_DEPTH:
            for part in timing.skipped_parts(passages, window, unfinished=len(passages[-1].closing) > 1):
                task.add_child(part)
        return warning

    def _merit(self, attempt: Attempt) -> tuple[bool, bool, float]:
        """A loop is very probable, so it must not win on that. But when the only attempts that do not repeat
        are improbable, the speech itself repeats."""
        repetitive, improbable = self._is_repetitive(attempt), self._is_improbable(attempt)
        return not repetitive and not improbable, not attempt.row.looped, attempt.scores.avg_logprob

    def _ends_doubtfully(self, attempt: Attempt, passages: list[Passage], window: Window) -> bool:
        """Whether the last passage, which the model may have been made to write, is improbable and only the
        rest carries it. Left out, its sound becomes a child window, which is judged alone."""
        row, last, limit = attempt.row, passages[-1], self._options.logprob_threshold
        if limit is None or len(passages) < 2 or self._is_improbable(attempt) or row.tokens[-1] not in row.end_tokens:
            return False
        was_forced = bool(last.opening) and last.opening[-1] < row.speech_until
        own = row.logprobs[len(last.opening) - len(last.tokens) - 1 :]  # up to the end of text
        if not was_forced or fmean(own) >= limit:
            return False
        return any(part.end_seconds > last.start + 1 for part in timing.skipped_parts(passages[:-1], window, False))

    def _kept_tokens(self, row: WhisperRow) -> list[int]:
        end_of_text = self._vocabulary.end_of_text
        tokens = [token for token in row.generated if token != end_of_text]
        if not row.looped:
            return tokens
        places = [place for place, token in enumerate(tokens) if token < end_of_text]
        period = loop_period([tokens[place] for place in places]) or 1
        while len(places) > period and tokens[places[-1]] == tokens[places[-1 - period]]:
            places.pop()
        return tokens[: places[-1] + 1]  # the phrase once
