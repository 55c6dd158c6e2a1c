"""One recording in the pipeline: the parts that a window passes on its way in and out, and its warnings."""

import copy
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from whisper_spec.errors import WhisperSpecError, warn
from whisper_spec.pipeline.assembler import Assembler
from whisper_spec.pipeline.language import LanguageVote
from whisper_spec.pipeline.resuming import Journal
from whisper_spec.pipeline.source import Cut, Source
from whisper_spec.transcript.segments import Segment
from whisper_spec.transcript.stats import Stats, timed
from whisper_spec.transcript.transcript import Transcript
from whisper_spec.window import Purpose, Request, Window


class Update(NamedTuple):
    recording: "Recording"
    segments: list[Segment]  # new since the last update
    done: bool


class WarningLog:
    """Raises each distinct warning once, and keeps it for the transcript."""

    def __init__(self, recording_name: str) -> None:
        self.on_new: Callable[[str], None] = lambda _: None  # the server sends them on as they come
        self.max_kept = math.inf  # a session that lasts for days must forget the oldest
        self._name = recording_name
        self._messages: dict[str, None] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(self._messages)

    def extend(self, messages: Iterable[str]) -> None:
        for message in messages:
            if message not in self._messages:
                self._messages[message] = None
                self.on_new(message)
                if len(self._messages) > self.max_kept:
                    del self._messages[next(iter(self._messages))]
                warn(f"{self._name}: {message}")


class Recording:
    def __init__(
        self, name: str, source: Source, request: Request, stats: Stats, journal: Journal | None = None
    ) -> None:
        self.name = name
        self.source = source
        self.stats = stats
        self.warnings = WarningLog(name)
        self.vote = LanguageVote()
        self.assembler = Assembler(journal, request.replacements, self.warnings.extend)
        self.speaker_stage: Callable[[Transcript], Transcript] | None = None
        self.trace: list[Window] | None = None  # given a list, it keeps every decoded window there
        own_inputs = {kind: copy.copy(prepared) for kind, prepared in request.draft_inputs.items()}
        self._request = replace(request, draft_inputs=own_inputs)
        self._failure: WhisperSpecError | None = None
        self._n_reported = 0  # segments

    @property
    def is_live(self) -> bool:
        """Whether someone waits for each utterance, so that its windows go first."""
        return False

    @property
    def error(self) -> WhisperSpecError | None:
        return self._failure or self.source.error or self.assembler.error

    @property
    def done(self) -> bool:
        return self._failure is not None or (self.source.has_ended() and not self.assembler.open_windows)

    @property
    def windows(self) -> list[Window]:
        """Its unfinished windows, with their descendants."""
        return [each for window in self.assembler.open_windows for each in window.with_descendants()]

    def next_window(self) -> Window | None:
        """A window that is ready for the batch. None at the end, and while it has to wait for audio or for text."""
        while not self._failure and not self._waits_for_text():
            if self.vote.released:
                window = self.vote.released.popleft()
            elif (cut := self._take_cut()) is not None:
                window = self._new_window(cut)
            elif self._has_last_vote():
                self.vote.close()
                continue
            else:
                return None
            if not window.decoded:
                window.previous_tokens = self.assembler.previous_tokens[window.audio.channel]
                return window
        return None

    def take_back(self, window: Window) -> None:
        """Receives one of its windows, once that is decoded."""
        if self.trace is not None:
            self.trace.append(window)
        self.assembler.collect()

    def fail(self, error: WhisperSpecError) -> None:
        self._failure = error
        self.source.close()

    def update(self) -> Update:
        if self.assembler.error:
            self.fail(self.assembler.error)
        done = self.done
        self.warnings.extend(self.source.notices)
        if self.source.only_channel is not None and not done:  # whether its text gets labels is still open
            return Update(self, [], done)
        if done:
            self.assembler.release()
        new = self.assembler.segments[self._n_reported :]
        self._n_reported += len(new)
        return Update(self, self._as_heard_once(new), done)

    def transcript(self, warns_of_unused_replacements: bool = True) -> Transcript:
        return self.with_speakers(self.unlabelled_transcript(warns_of_unused_replacements))

    def with_speakers(self, transcript: Transcript) -> Transcript:
        """`transcript` is of the whole recording, in the model's words or in a script's."""
        if self.speaker_stage:
            transcript = self.speaker_stage(transcript)
            self.warnings.extend(transcript.warnings)
        return transcript

    def unlabelled_transcript(self, warns_of_unused_replacements: bool) -> Transcript:
        if warns_of_unused_replacements and self.done:
            self.warnings.extend(self._request.replacements.unused_warnings(self.assembler.used_replacements))
        segments = self._as_heard_once(self.assembler.segments)
        n_tokens: Counter[str | None] = Counter()
        for segment in segments:
            n_tokens[segment.language] += len(segment.tokens)
        asked_for = self._request.options.languages
        language = asked_for[0] if len(asked_for) == 1 else None
        if n_tokens:
            ((language, _),) = n_tokens.most_common(1)
        probability = 1.0 if len(asked_for) == 1 else self.vote.share_of(language)
        duration, name = self.source.duration, Path(self.name).name
        return Transcript(language, duration, segments, self.stats, sorted(self.warnings), probability, audio_name=name)

    def _as_heard_once(self, segments: list[Segment]) -> list[Segment]:
        """Where split channels are one sound, one channel's text, with no labels."""
        if self.source.only_channel is None:
            return segments
        kept = [segment for segment in segments if segment.channel == self.source.only_channel]
        return [replace(segment, id=number, channel=None) for number, segment in enumerate(kept)]

    def _take_cut(self) -> Cut | None:
        with timed(self.stats, "read_seconds"):
            cut = self.source.take()
        self.warnings.extend(self.source.notices)
        return cut

    def _new_window(self, cut: Cut) -> Window:
        is_single_pass = cut.is_whole and not self._request.options.fallback
        purpose = Purpose.SINGLE_PASS if is_single_pass else Purpose.TRANSCRIPT
        window = Window(cut.audio, self._request, self.stats, purpose, cut.settled_seconds)
        self._request = self._request.after_first_window()
        if restored := self.assembler.expect(window):
            self.vote.restore(cut.audio.channel, restored)
        return window

    def _waits_for_text(self) -> bool:
        """Whether the next window is to be shown the text of one that is still being decoded."""
        if not self._request.options.condition_on_previous_text:
            return False
        return any(not window.done and not self.vote.holds(window) for window in self.assembler.open_windows)

    def _has_last_vote(self) -> bool:
        """Whether windows wait for a vote to which nothing can be added."""
        if not self.vote.waiting or not self.source.has_ended():
            return False
        return all(window.detection.language_shares or window.decoded for window in self.assembler.open_windows)
