"""One recording on its way through the pipeline."""

import math
import warnings
from collections import Counter, deque
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from time import perf_counter
from typing import NamedTuple

from whisper_spec.audio.ahead import ReadAhead
from whisper_spec.audio.source import Audio, name_of, open_audio
from whisper_spec.audio.window import Window
from whisper_spec.audio.windows import WindowStream
from whisper_spec.drafts.text import TextIndex
from whisper_spec.errors import AudioError, WhisperSpecError, WhisperSpecWarning, first_line
from whisper_spec.options import DecodeOptions
from whisper_spec.pipeline.language_vote import LanguageVote
from whisper_spec.pipeline.ordering import SegmentOrder, family_passages
from whisper_spec.pipeline.resuming import Journal, Resumable, Settled
from whisper_spec.pipeline.task import Task
from whisper_spec.speculation.row import Row
from whisper_spec.transcript import Segment, Stats, Transcript
from whisper_spec.whisper.row import WhisperRow


@dataclass(frozen=True)
class Request:
    """What the recordings of one call have in common."""

    options: DecodeOptions
    context: list[int]  # the initial prompt and the glossary
    draft_text: TextIndex | None = None
    sample_rate: int | None = None
    trace: bool = False
    read_ahead: int = 0  # windows, in a thread of their own


class Traced(NamedTuple):
    window: Window
    row: WhisperRow


class Job:
    def __init__(self, audio: Audio, request: Request, stats: Stats) -> None:
        self._journal: Journal | None = None
        if isinstance(audio, Resumable):
            audio, self._journal = audio
        self.name = name_of(audio)
        self.request = request
        self.options = request.options
        self.stats = stats
        self.error: WhisperSpecError | None = None
        self.vote = LanguageVote()
        self.position_seconds = 0.0
        self.declared_seconds: float | None = None
        self.draft_text_place = 0  # where the latest match was
        self.trace: list[Traced] = []
        self._duration = 0.0
        self._segments: list[Segment] = []
        self._notices: list[str] = []
        self._previous_tokens: dict[int | None, list[int]] = {}
        self._order = SegmentOrder()
        self._open: deque[tuple[Task, float]] = deque()  # each with the earliest start of any later window
        self._ahead: deque[tuple[Task, float]] = deque()  # read, not yet handed out
        self._n_windows = self._n_taken = 0
        self._reader_notices: list[str] = []
        self._source = ReadAhead(self._read(audio), request.read_ahead)
        self._fully_read = False

    @property
    def has_more_windows(self) -> bool:
        return bool(self._ahead or self.vote.waiting or self.vote.released) or not self._fully_read

    @property
    def done(self) -> bool:
        return not self.has_more_windows and not self._open

    @property
    def is_verbatim(self) -> bool:
        """One window, with the VAD and the fallback off: the case that equals transformers' greedy decoding."""
        return not self.options.vad and not self.options.fallback and self._fully_read and self._n_windows == 1

    @property
    def _waits_for_text(self) -> bool:
        if not self.options.condition_on_previous_text:
            return False
        queued = [*self.vote.waiting, *self.vote.released]
        return any(not task.done and task not in queued for task, _ in self._open)

    @property
    def notices(self) -> list[str]:
        return self._notices

    def _end_vote_with_the_recording(self) -> None:
        is_last = self.vote.waiting and self._fully_read and not self._ahead
        if is_last and all(task.encoding or task.language or task.decoded for task, _ in self._open):
            self.vote.release()

    def look_ahead(self) -> None:
        """Takes the next window, or the end, if the reading thread has it. Never waits."""
        if not self._ahead and not self._fully_read and self._source.is_ready():
            self._read_one()

    def has_window_ready(self) -> bool:
        self.look_ahead()
        self._end_vote_with_the_recording()
        return bool(self._ahead or self.vote.released) and not self._waits_for_text

    def next_task(self) -> Task | None:
        """None at the end, and while the next window has to wait for the text before it."""
        while not self._waits_for_text:
            if self.vote.released:
                return self.vote.released.popleft()
            with self.timed("read_seconds"):
                wanted = 2 if self._n_windows == len(self._ahead) and not self.options.vad else 1  # for `is_verbatim`
                while len(self._ahead) < wanted and not self._fully_read:
                    self._read_one()
            self._end_vote_with_the_recording()
            if not self._ahead:
                return self.vote.released.popleft() if self.vote.released else None
            self._open.append(self._ahead.popleft())
            if not self._restore(task := self._open[-1][0]):
                return task
            self.collect()
        return None

    def _restore(self, task: Task) -> bool:
        """Finishes a window from the journal, if it is there."""
        if not self._journal or not (settled := self._journal.find(task.window)):
            return False
        task.decoded, task.restored = True, settled
        if settled.fixed_language:
            self.vote.decided.setdefault(task.window.channel, settled.fixed_language)
        for notice in settled.warnings:
            self.warn(notice)
        return True

    def previous_tokens(self, task: Task, limit: int) -> list[int]:
        previous = self._previous_tokens.get(task.window.channel, [])
        return previous[max(len(previous) - limit, 0) :]

    def collect(self) -> None:
        """Turns the finished windows at the front into segments, and lets go of their audio."""
        while self._open and self._open[0][0].done:
            task, settled_seconds = self._open.popleft()
            settled = task.restored or self._settle(task)
            self._previous_tokens[task.window.channel] = settled.previous_tokens
            self._order.add(task.window, settled.passages)
            self._segments += self._order.release(settled_seconds)
            self.position_seconds = max(self.position_seconds, min(task.window.end_seconds, settled_seconds))

    def take_segments(self) -> list[Segment]:
        """Those that have become final since the last call."""
        if self.done:
            self._segments += self._order.release(math.inf)
        new, self._n_taken = self._segments[self._n_taken :], len(self._segments)
        return new

    def transcript(self) -> Transcript:
        spoken: Counter[str | None] = Counter()
        for segment in self._segments:
            spoken[segment.language] += len(segment.tokens)
        given = self.options.languages[0] if len(self.options.languages) == 1 else None
        language = spoken.most_common(1)[0][0] if spoken else given
        return Transcript(language, self._duration, self._segments, self.stats, sorted(self._notices))

    def warn(self, notice: str) -> None:
        if notice not in self._notices:
            self._notices.append(notice)
            warnings.warn(f"{self.name}: {notice}", WhisperSpecWarning, stacklevel=2)

    @contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        started = perf_counter()
        yield
        self.spend(stage, perf_counter() - started)

    def spend(self, stage: str, seconds: float) -> None:
        setattr(self.stats, stage, getattr(self.stats, stage) + seconds)
        self.stats.seconds += seconds

    def count(self, row: Row) -> None:
        self.stats.tokens += len(row.logprobs)
        self.stats.drafted += row.work.drafted
        self.stats.accepted += row.work.accepted
        self.stats.target_passes += row.work.target_passes
        self.spend("draft_seconds", row.work.draft_seconds)
        self.spend("verify_seconds", row.work.verify_seconds)

    def fail(self, error: WhisperSpecError) -> None:
        self.error = error
        self.vote = LanguageVote()
        self._open.clear()
        self._ahead.clear()
        self.close()

    def close(self) -> None:
        self._fully_read = True
        self._source.close()

    def _read_one(self) -> None:
        try:
            window = self._source.take()
        except WhisperSpecError as error:
            window, self.error = None, error
        except Exception as error:  # whatever one file does to a library, the others go on
            window, self.error = None, AudioError(f"{self.name}: reading it failed: {first_line(error)}.")
            self.error.__cause__ = error
        if window:
            self._ahead.append(window)
            self._n_windows += 1
        else:
            self.close()
        for notice in self._reader_notices:
            self.warn(notice)

    def _read(self, audio: Audio) -> Generator[tuple[Task, float], None, None]:
        with open_audio(audio, self.request.sample_rate, self.options.audio_track) as reader:
            self.declared_seconds, self._reader_notices = reader.declared_seconds, reader.notices
            stream = WindowStream(reader, self.options, lambda: not self._fully_read)
            for window in stream:
                yield Task(window), stream.settled_seconds
            self._duration = stream.duration

    def _settle(self, task: Task) -> Settled:
        previous_tokens = self._text_so_far(task) if self.options.condition_on_previous_text else []
        settled = Settled(family_passages(task), task.fixed_language, previous_tokens, list(self._notices))
        if self._journal:
            self._journal.add(task.window, settled)
        return settled

    def _text_so_far(self, task: Task) -> list[int]:
        passages = sorted((p for member in task.family() for p in member.passages), key=lambda p: p.start)
        if any(passage.scores.temperature > 0.5 for passage in passages):  # doubtful text would mislead the next
            return []
        earlier = self._previous_tokens.get(task.window.channel, [])[-512:]
        return earlier + [token for passage in passages for token in passage.tokens]
