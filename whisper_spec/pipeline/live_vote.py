"""The language of live input, whose text cannot wait for half a minute of speech."""

from whisper_spec.audio.joiner import join
from whisper_spec.pipeline.language_vote import CLEAR_SECONDS, LanguageVote
from whisper_spec.pipeline.live_source import LiveSource
from whisper_spec.window import Purpose, Window

_SURE_SHARE = 0.95  # on 0.9 s of German, tiny and small have given English 0.91
_MAX_WAIT_SECONDS = 2.0  # for more speech to begin
_ENOUGH_SPEECH_SECONDS = 2.0  # of that speech; with one second, half of the wrong openings stayed wrong


class LiveVote(LanguageVote):
    """Each window takes the leader so far. Only a short first one of doubtful language waits for more speech."""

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
