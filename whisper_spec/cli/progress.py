"""What the user sees on standard error while a recording is transcribed, and after."""

import sys
from time import perf_counter
from typing import TYPE_CHECKING, Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

from whisper_spec.cli.output import write_output
from whisper_spec.options import DecodeOptions
from whisper_spec.transcript.transcript import Transcript

if TYPE_CHECKING:  # it imports torch, which a finished folder job does not need
    from whisper_spec.pipeline.recording import Recording


def _clock(seconds: float) -> str:
    minutes, whole_seconds = divmod(int(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{whole_seconds:02}"


def summary(name: str, transcript: Transcript, options: DecodeOptions) -> str:
    stats = transcript.stats
    audio_seconds = options.seconds_in_clips(transcript.duration)
    speed_factor = audio_seconds / max(stats.seconds, 1e-3)
    speed = f"{audio_seconds:.1f} s of audio in {stats.seconds:.1f} s ({speed_factor:.1f}x real time)"
    if not stats.windows:
        return f"{name}: {speed}; no speech found"
    drafting = "no tokens drafted"
    if stats.drafted:
        share = stats.accepted / stats.drafted
        drafting = f"{stats.accepted} of {stats.drafted} tokens drafted by {stats.draft} accepted ({share:.0%})"
    return f"{name}: {speed}; {stats.model}, {stats.precision} on {stats.device}; {drafting}"


class ProgressBar:
    """Shown only on a terminal."""

    def __init__(self, options: DecodeOptions) -> None:
        self._options = options
        self._bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TextColumn("{task.fields[position]}"),
            TimeRemainingColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            refresh_per_second=2,
            speed_estimate_period=120,
            disable=not sys.stderr.isatty(),
        )
        self._task = self._bar.add_task("", total=None, position="")
        self._shown: tuple[str, float] | None = None
        self._started = perf_counter()

    def __enter__(self) -> Self:
        if not self._bar.disable:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def show_recording(self, recording: "Recording") -> None:
        self.show(recording.name, recording.assembler.position_seconds, recording.source.declared_seconds)

    def show(self, name: str, position_seconds: float, total_seconds: float | None) -> None:
        if self._shown == (name, position_seconds):
            return
        if self._shown is None or self._shown[0] != name:
            self._bar.remove_task(self._task)
            self._task = self._bar.add_task(name[-40:], total=total_seconds, position="")
            self._started = perf_counter()
        self._shown = (name, position_seconds)

        position = _clock(position_seconds)
        if total_seconds:
            position += f" of {_clock(total_seconds)}"
        if audio_seconds := self._options.seconds_in_clips(position_seconds):
            elapsed_seconds = perf_counter() - self._started
            position += f", {audio_seconds / elapsed_seconds:.1f}x real time"
        self._bar.update(self._task, completed=position_seconds, position=position)

    def write_output(self, text: str) -> None:
        """To standard output, clear of the bar."""
        shares_terminal = not self._bar.disable and sys.stdout.isatty()
        if shares_terminal:
            self._bar.stop()
        write_output(text)
        if shares_terminal:
            self._bar.start()
