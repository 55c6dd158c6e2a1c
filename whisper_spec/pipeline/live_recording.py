"""A recording whose sound is still coming in."""

from collections import deque
from dataclasses import replace

from whisper_spec.pipeline.assembler import Assembler
from whisper_spec.pipeline.language_vote import LanguageVote
from whisper_spec.pipeline.live_source import LiveSource, SpeechEdge
from whisper_spec.pipeline.partials import Partials
from whisper_spec.pipeline.recording import Recording
from whisper_spec.pipeline.source import Cut
from whisper_spec.transcript.live_update import LiveUpdate
from whisper_spec.transcript.segments import Segment
from whisper_spec.transcript.stats import Stats
from whisper_spec.window import Request, Window

LiveEvent = SpeechEdge | LiveUpdate


class LiveRecording(Recording):
    """Its final windows are a file's. It keeps none of their text."""

    is_live = True
    source: LiveSource

    def __init__(self, source: LiveSource, request: Request, stats: Stats, partial_stats: Stats) -> None:
        super().__init__("live", source, request, stats)
        self.vote = LanguageVote(waits=False)
        self.assembler = Assembler(None, self.warnings, self._add_final, request.replacements)
        self.partials = Partials(self._request, partial_stats)
        self.wants_partials = False
        self._partial: Window | None = None  # being decoded
        self._updates: deque[LiveUpdate] = deque()
        self._space: str | None = None  # that ended the last final; None before any text

    @property
    def windows(self) -> list[Window]:
        return super().windows + ([self._partial] if self._partial else [])

    def next_window(self) -> Window | None:
        return super().next_window() or self._next_partial()

    def take_back(self, window: Window) -> None:
        if window.is_partial:
            self._partial = None
            self._add(self.partials.update(window))
        else:
            super().take_back(window)

    def take_events(self) -> list[LiveEvent]:
        """Those since the last call. An utterance's final update comes even if it has no text."""
        self.source.find_speech()
        events: list[LiveEvent] = [*self.source.edges, *self._updates]
        self.source.edges.clear()
        self._updates.clear()
        return events

    def _new_window(self, cut: Cut) -> Window:
        window = super()._new_window(cut)
        window.hypothesis = self.partials.hypothesis(cut.audio)
        return window

    def _next_partial(self) -> Window | None:
        is_free = self.wants_partials and not self.windows and not self.error
        if not is_free or not (audio := self.source.unfinished()):
            return None
        self._partial = self.partials.window(audio)
        if self._partial:
            self._partial.language = self.vote.decided.get(None)
        return self._partial

    def _add_final(self, window: Window, segments: list[Segment]) -> None:
        text = "".join(segment.text for segment in segments)
        spans = [(segment.start, segment.end) for segment in segments] or window.audio.speech_spans
        self._add(LiveUpdate(True, text, spans[0][0], spans[-1][1], len(text), window.language, segments))

    def _add(self, update: LiveUpdate) -> None:
        """The finals add up to a transcript's text, which has no space at either end."""
        spaced = update.text.lstrip() if self._space is None else self._space + update.text
        text = spaced.rstrip()
        if update.final and text:
            self._space = spaced[len(text) :]
        stable = update.stable + len(spaced) - len(update.text) if update.stable else 0
        self._updates.append(replace(update, text=text, stable=min(max(stable, 0), len(text))))
