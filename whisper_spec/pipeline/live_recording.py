"""A recording whose sound is still coming in."""

from dataclasses import replace
from os.path import commonprefix

from whisper_spec.audio.excerpt import Excerpt, join
from whisper_spec.pipeline.language import CLEAR_SECONDS, LanguageVote
from whisper_spec.pipeline.live_source import LiveSource
from whisper_spec.pipeline.recording import Recording
from whisper_spec.pipeline.source import Cut
from whisper_spec.transcript.live_update import LiveUpdate
from whisper_spec.transcript.segments import Segment
from whisper_spec.transcript.stats import Stats
from whisper_spec.window import Purpose, Request, Window

_MAX_LIVE_WAITING_SECONDS = 35.0  # more than one whole window
_MAX_WARNINGS = 100

_NEW_SPEECH_SECONDS = 0.4  # between two partials; about a word
_NEAR_FINAL_SHARE = 0.5  # of the pause; a partial that began later would hold the final up

# For the language of the first window.
_SURE_SHARE = 0.95  # on 0.9 s of German, tiny and small have given English 0.91
_MAX_WAIT_SECONDS = 2.0  # for more speech to begin
_ENOUGH_SPEECH_SECONDS = 2.0  # of that speech; with one second, half of the wrong openings stayed wrong


class LiveRecording(Recording):
    """Its final windows are cut and decoded as a file's are. It hands their text on, and keeps none."""

    source: LiveSource
    vote: "LiveVote"

    def __init__(self, source: LiveSource, request: Request, stats: Stats, partial_stats: Stats) -> None:
        super().__init__("live", source, request, stats)
        self.warnings.max_kept = _MAX_WARNINGS
        self.vote = LiveVote()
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
            for final, segments in self.assembler.collect():
                self._add_final(final, segments)
            self.assembler.segments.clear()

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


class Partials:
    """The text of an utterance so far. Each is one greedy pass with no timestamps, drafted by the one before it."""

    def __init__(self, request: Request, stats: Stats) -> None:
        greedy = replace(request.options, temperature=0.0, fallback=False, beam_size=None, patience=None)
        options = replace(greedy, timestamps=False, word_timestamps=False, prefix=None)
        self.stats = stats
        self._request = replace(request, options=options)
        self._pause_seconds = options.pause or 0.0
        self._last: Excerpt | None = None
        self._words: list[str] = []  # of the last one's text

    def hypothesis(self, audio: Excerpt) -> str:
        """The last partial's text, if it was of this utterance."""
        return "".join(self._words) if self._continues(audio) else ""

    def window(self, audio: Excerpt) -> Window | None:
        """None unless one is due: after more speech, and as a pause begins, when it is the final's draft."""
        heard_until = self._last.end_seconds if self._last and self._continues(audio) else 0.0
        new_seconds = audio.speech_seconds(heard_until)
        silent_seconds = audio.end_seconds - audio.speech_spans[-1][1]
        is_due = new_seconds >= _NEW_SPEECH_SECONDS or (new_seconds > 0 and silent_seconds > 0 and heard_until > 0)
        if not is_due or silent_seconds > _NEAR_FINAL_SHARE * self._pause_seconds:
            return None
        return Window(audio, self._request, self.stats, Purpose.PARTIAL, hypothesis=self.hypothesis(audio))

    def update(self, window: Window) -> LiveUpdate:
        """Of a decoded partial window."""
        audio = window.audio
        before = self._words if self._continues(audio) else []
        self._words = [word.text for segment in window.result.segments for word in segment.words]
        self._last = audio
        same = commonprefix([before, self._words])  # noqa: RUF071 (not paths)
        corrected = self._request.replacements.in_text
        text = corrected("".join(self._words))
        same_text = corrected("".join(same))
        stable = len(commonprefix([same_text, corrected("".join(before)), text]))  # noqa: RUF071 (not paths)
        start, end = audio.speech_spans[0][0], audio.speech_spans[-1][1]
        return LiveUpdate(False, text, start, end, stable, window.language)

    def _continues(self, audio: Excerpt) -> bool:
        return self._last is not None and self._last.first_sample == audio.first_sample


class LiveVote(LanguageVote):
    """Live text cannot wait for half a minute of speech, so each window takes the leader so far.
    Only a short first one of doubtful language waits for more speech."""

    def __init__(self) -> None:
        super().__init__()
        self._n_cast = 0
        self._has_asked = False

    def cast(self, window: Window) -> None:
        self._n_cast += 1
        super().cast(window)

    def more_evidence(self, source: LiveSource) -> Window | None:
        """While the opening waits: a window of it and the speech since, once there is enough. That window only votes.
        If no speech begins in time, the opening is released as it is."""
        if self._has_asked:  # on a GPU, several windows are taken before any has voted
            return None
        (opening,) = self.waiting
        has_stalled = source.idle_seconds >= _MAX_WAIT_SECONDS  # the client may be waiting for the text
        if unfinished := source.unfinished:
            if unfinished.speech_seconds() < _ENOUGH_SPEECH_SECONDS and not has_stalled:
                return None
            self._has_asked = True
            audio = join(opening.audio, unfinished) or unfinished
            return Window(audio, opening.request, opening.stats, Purpose.LANGUAGE_VOTE)

        cut_seconds = opening.audio.speech_spans[-1][1] + (opening.options.pause or 0.0)
        if has_stalled or source.searched_seconds >= cut_seconds + _MAX_WAIT_SECONDS:
            self.release()
        return None

    def _has_waited_enough(self) -> bool:
        if self._n_cast > 1:
            return True
        (opening,) = self.waiting
        is_sure = max(opening.detection.language_shares.values()) >= _SURE_SHARE
        return is_sure or opening.audio.speech_seconds() >= CLEAR_SECONDS
