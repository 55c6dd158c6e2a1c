"""What to do with a finished attempt: keep it, try again hotter, split the window, or call it silence."""

from dataclasses import dataclass
from statistics import fmean

from whisper_spec.audio.window import Window
from whisper_spec.options import DecodeOptions
from whisper_spec.pipeline import timing
from whisper_spec.pipeline.task import Task
from whisper_spec.whisper.passages import Passage, Scores, compression_ratio, split_passages
from whisper_spec.whisper.row import WhisperRow, loop_period
from whisper_spec.whisper.vocabulary import Vocabulary

_MAX_DEPTH = 8
_MIN_SPLIT_SECONDS = 4.0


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

    def _is_silence(self, attempt: Attempt) -> bool:
        limit = self._options.no_speech_threshold
        improbable = self._options.logprob_threshold is None or self._is_improbable(attempt)
        return not self._verbatim and limit is not None and attempt.scores.no_speech_prob > limit and improbable

    def _can_split(self, task: Task) -> bool:
        return not self._verbatim and task.depth < _MAX_DEPTH and task.window.seconds >= _MIN_SPLIT_SECONDS

    def next_temperature(self, task: Task, attempts: list[Attempt]) -> float | None:
        """None when the window needs no further attempt."""
        last, ladder = attempts[-1], self._options.temperatures
        overflowed = last.row.hit_limit and self._can_split(task)  # no temperature makes the text shorter
        doubtful = self._is_repetitive(last) or self._is_improbable(last)
        if doubtful and not overflowed and not self._is_silence(last) and len(attempts) < len(ladder):
            return ladder[len(attempts)]
        return None

    def settle(self, task: Task, attempts: list[Attempt]) -> str | None:
        """Gives the task its passages and its children. Returns a warning, if one is due."""
        task.decoded, window = True, task.window
        if self._is_silence(attempts[-1]):
            return None
        best = max(attempts, key=self._merit)
        if (best.row.hit_limit or best.row.looped) and self._can_split(task):
            for half in window.halves():
                task.add_child(half)
            return None

        tokens = self._kept_tokens(best.row)
        passages = split_passages(tokens, self._vocabulary, window.start_seconds, best.scores)
        task.logprobs, warning = best.row.logprobs, None
        if best.row.hit_limit:
            warning = (
                f"The window at {window.start_seconds:.0f} s reached the token limit, and its text may be cut off."
            )
        if not passages:
            return warning
        if not best.row.timestamps or not timing.has_usable_times(passages, window):
            task.passages = [timing.as_one_passage(passages, window)]
            untimed = "The model gave no usable timestamps, so some segments have their window's bounds."
            return warning or (untimed if best.row.timestamps else None)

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
