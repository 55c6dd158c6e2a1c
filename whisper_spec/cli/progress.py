"""What the user sees on standard error while a recording is transcribed, and after."""

from time import perf_counter
from typing import TYPE_CHECKING

from whisper_spec.options import DecodeOptions
from whisper_spec.system.progress import Progress
from whisper_spec.times import clock
from whisper_spec.transcript.transcript import Transcript

if TYPE_CHECKING:  # it imports torch, which a finished folder job does not need
    from whisper_spec.pipeline.recording import Recording


def summary(name: str, transcript: Transcript, options: DecodeOptions) -> str:
    stats = transcript.stats
    audio_seconds = options.seconds_in_clips(transcript.duration)
    speed_factor = audio_seconds / max(stats.seconds, 1e-3)
    speed = f"{audio_seconds:.1f} s of audio in {stats.seconds:.1f} s ({speed_factor:.1f}x real time)"
    if not stats.windows and not transcript.segments:  # a resumed job may have had no window left to decode
        return f"{name}: {speed}; no speech found"
    drafting = "no tokens drafted"
    if stats.drafted:
        share = stats.accepted / stats.drafted
        drafting = f"{stats.accepted} of {stats.drafted} tokens drafted by {stats.draft} accepted ({share:.0%})"
    return f"{name}: {speed}; {stats.model}, {stats.precision} on {stats.device}; {drafting}"


class RecordingProgress(Progress):
    """Shown only on a terminal: in a log, each recording has its summary."""

    def __init__(self, options: DecodeOptions) -> None:
        super().__init__(logs=False)
        self._options = options
        self._shown: tuple[str, float] | None = None
        self._started = perf_counter()

    def show_recording(self, recording: "Recording") -> None:
        position_seconds = recording.assembler.position_seconds
        total_seconds = recording.source.declared_seconds
        if self._shown == (recording.name, position_seconds):
            return
        if self._shown is None or self._shown[0] != recording.name:
            self._started = perf_counter()
        self._shown = (recording.name, position_seconds)

        detail = clock(position_seconds)
        if total_seconds:
            detail += f" of {clock(total_seconds)}"
        if audio_seconds := self._options.seconds_in_clips(position_seconds):
            elapsed_seconds = perf_counter() - self._started
            detail += f", {audio_seconds / elapsed_seconds:.1f}x real time"
        self.advance(recording.name, position_seconds, total_seconds, detail)
