"""A recording whose sound is still coming in."""

from dataclasses import replace

from whisper_spec.pipeline.assembler import Assembler
from whisper_spec.pipeline.live_source import LiveSource
from whisper_spec.pipeline.live_vote import LiveVote
from whisper_spec.pipeline.partials import Partials
from whisper_spec.pipeline.recording import Recording
from whisper_spec.pipeline.source import Cut
from whisper_spec.pipeline.warning_log import WarningLog
from whisper_spec.transcript.live_update import LiveUpdate
from whisper_spec.transcript.segments import Segment
from whisper_spec.transcript.stats import Stats
from whisper_spec.window import Purpose, Request, Window

_MAX_LIVE_WAITING_SECONDS = 35.0  # more than one whole window
_MAX_WARNINGS = 100


class LiveRecording(Recording):
    """Its final windows are cut and decoded as a file's are. It hands their text on, and keeps none."""

    source: LiveSource
    vote: LiveVote

    def __init__(self, source: LiveSource, request: Request, stats: Stats, partial_stats: Stats) -> None:
        super().__init__("live", source, request, stats)
        self.warnings = WarningLog(self.name, _MAX_WARNINGS)
        self.vote = LiveVote()
        self.assembler = Assembler(None, self.warnings, self._add_final, request.replacements)
        self.partials = Partials(self._request, partial_stats)
        self.wants_partials = False
        self._partial: Window | None = None  # being decoded
        self._updates: list[LiveUpdate] = []
        self._space: str | None = None  # that ended the last final; None before any text

    @property
    def is_live(self) -> bool:
        """A stream that is this far ahead of the model is a file in all but name, and must not hold speakers up."""
        return self.source.waiting_seconds <= _MAX_LIVE_WAITING_SECONDS

    @property
    def windows(self) -> list[Window]:
        return super().windows + ([self._partial] if self._partial else [])

    def next_window(self) -> Window | None:
        return super().next_window() or self._next_for_opening() or self._next_partial()

    def take_back(self, window: Window) -> None:
        if window.purpose is Purpose.PARTIAL:
            self._partial = None
            update = self.partials.update(window)
            text = self.assembler.script.in_text(update.text, window.language, window.options.script)
            self._add(replace(update, text=text))
        else:
            super().take_back(window)

    def take_updates(self) -> list[LiveUpdate]:
        """Those since the last call. An utterance's final update comes even if it has no text."""
        updates, self._updates = self._updates, []
        return updates

    def _new_window(self, cut: Cut) -> Window:
        if cut.request:
            self._request = cut.request.after_first_window()
        window = super()._new_window(cut)
        window.hypothesis = self.partials.hypothesis(cut.audio)
        return window

    def _next_for_opening(self) -> Window | None:
        """While the first window waits for its language: more evidence, or that window once its time is up."""
        if not self.vote.waiting:
            return None
        if any(window.language for window in self.assembler.open_windows):  # one that was given it, and cannot vote
            self.vote.release()
            return super().next_window()
        if len(self.windows) > 1:  # a second window is about to vote
            return None
        return self.vote.more_evidence(self.source) or super().next_window()

    def _next_partial(self) -> Window | None:
        is_free = self.wants_partials and not self.windows and not self.error
        if not is_free or not (audio := self.source.unfinished):
            return None
        self._partial = self.partials.window(audio)
        if self._partial:
            self._partial.language = self.vote.decided.get(None)
        return self._partial

    def _add_final(self, window: Window, segments: list[Segment]) -> None:
        text = "".join(segment.text for segment in segments)
        spans = [(segment.start, segment.end) for segment in segments] or window.audio.speech_spans
        language = segments[-1].language if segments else window.language
        self._add(LiveUpdate(True, text, spans[0][0], spans[-1][1], len(text), language, segments))

    def _add(self, update: LiveUpdate) -> None:
        """The finals add up to a transcript's text, which has no space at either end."""
        spaced = update.text.lstrip() if self._space is None else self._space + update.text
        text = spaced.rstrip()
        if update.final and text:
            self._space = spaced[len(text) :]
        stable = update.stable + len(spaced) - len(update.text) if update.stable else 0
        self._updates.append(replace(update, text=text, stable=min(max(stable, 0), len(text))))
