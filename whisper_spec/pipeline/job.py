"""One recording on its way through the pipeline."""

import math
import warnings
from collections import Counter, deque
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from time import perf_counter
from typing import NamedTuple

from whisper_spec.audio.ahead import read_ahead
from whisper_spec.audio.source import Audio, name_of, open_audio
from whisper_spec.audio.window import Window
from whisper_spec.audio.windows import WindowStream
from whisper_spec.drafts.text import TextIndex
from whisper_spec.errors import WhisperSpecError, WhisperSpecWarning
from whisper_spec.options import DecodeOptions
from whisper_spec.pipeline.ordering import SegmentOrder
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
        self.name = name_of(audio)
        self.request = request
        self.options = request.options
        self.stats = stats
        self.error: WhisperSpecError | None = None
        self.languages: dict[int | None, str] = {}  # by channel, once detected with confidence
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
        self._source = read_ahead(self._read(audio), request.read_ahead) if request.read_ahead else self._read(audio)
        self._fully_read = False

    @property
    def has_more_windows(self) -> bool:
        return bool(self._ahead) or not self._fully_read

    @property
    def done(self) -> bool:
        return not self.has_more_windows and not self._open

    @property
    def is_verbatim(self) -> bool:
        """One window, with the VAD and the fallback off: the case that equals transformers' greedy decoding."""
        return not self.options.vad and not self.options.fallback and self._fully_read and self._n_windows == 1

    def next_task(self) -> Task | None:
        """None at the end, and while the next window has to wait for the text before it."""
        if self.options.condition_on_previous_text and self._open:
            return None
        with self.timed("read_seconds"):
            wanted = 2 if not self._n_windows and not self.options.vad else 1  # for `is_verbatim`
            while len(self._ahead) < wanted and not self._fully_read:
                self._read_one()
        if not self._ahead:
            return None
        self._open.append(self._ahead.popleft())
        return self._open[-1][0]

    def context_for(self, task: Task, limit: int) -> list[int]:
        fixed = self.request.context
        room, previous = limit - len(fixed), self._previous_tokens.get(task.window.channel, [])
        return fixed + previous[max(len(previous) - room, 0) :]

    def collect(self) -> None:
        """Turns the finished windows at the front into segments, and lets go of their audio."""
        while self._open and self._open[0][0].done:
            task, settled_seconds = self._open.popleft()
            self._remember_text(task)
            self._order.add(task)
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

    def close(self) -> None:
        self._source.close()

    def _read_one(self) -> None:
        try:
            self._ahead.append(next(self._source))
            self._n_windows += 1
        except StopIteration:
            self._fully_read = True
        except WhisperSpecError as error:
            self._fully_read, self.error = True, error
        for notice in self._reader_notices:
            self.warn(notice)

    def _read(self, audio: Audio) -> Generator[tuple[Task, float], None, None]:
        with open_audio(audio, self.request.sample_rate, self.options.audio_track) as reader:
            self.declared_seconds, self._reader_notices = reader.declared_seconds, reader.notices
            stream = WindowStream(reader, self.options)
            for window in stream:
                yield Task(window), stream.settled_seconds
            self._duration = stream.duration

    def _remember_text(self, task: Task) -> None:
        if self.options.condition_on_previous_text:
            passages = sorted((p for member in task.family() for p in member.passages), key=lambda p: p.start)
            tokens = self._previous_tokens.get(task.window.channel, [])[-512:]
            tokens += [token for passage in passages for token in passage.tokens]
            doubtful = any(passage.scores.temperature > 0.5 for passage in passages)  # would mislead the next
            self._previous_tokens[task.window.channel] = [] if doubtful else tokens
