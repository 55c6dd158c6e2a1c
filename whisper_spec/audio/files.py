"""Reading a media file as a stream: its parts, their frames, and then samples on one clock."""

import io
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any, BinaryIO

import av
import numpy as np

from whisper_spec.audio.features import SAMPLE_RATE, Samples
from whisper_spec.audio.layout import split_into_parts
from whisper_spec.audio.levels import MAX_OVERSHOOT, measure_full_scale
from whisper_spec.audio.mp3 import Damage
from whisper_spec.audio.part import Part
from whisper_spec.audio.resampler import Resampler
from whisper_spec.audio.tracks import Stop, TimedFrame, Track, open_track
from whisper_spec.errors import AudioError
from whisper_spec.times import moment

_MAX_MISSING_SECONDS = 0.5  # declared lengths are rounded, and may count an encoder's padding
_SUSPECT_SECONDS = 30.0
_SUSPECT_BYTES_A_SECOND = 500  # AMR, the leanest common codec for speech, takes 600
_MIN_BYTES_A_SECOND = 10  # FLAC takes about 30 for digital silence
_FREE_SECONDS = 3600  # a short clip's sound may start this late
_MIN_GAP_SECONDS = 0.06  # containers round their timestamps; less than this is not a gap
_MAX_GAP_SECONDS = 3600.0  # more is a broken or restarted clock
_MAX_NOTICES = 5


class FileReader:
    def __init__(self, file: BinaryIO, track: int | None) -> None:
        self.notices: list[str] = []
        self._track_number = track
        self._open_track = ExitStack()
        file.seek(0, io.SEEK_END)
        self._size = file.tell()
        if not self._size:
            raise AudioError("the file is empty. Record or download it again")
        self._parts = list(split_into_parts(Part(file, 0, self._size)))
        self._errors: dict[int, AudioError] = {}  # of the parts that cannot be opened, by where they start

        tracks = []
        for part in self._parts:
            try:
                with open_track(part, track) as opened:
                    tracks.append(opened)
            except AudioError as error:
                self._errors[part.start] = error
        if not tracks:
            raise self._errors[self._parts[0].start]
        first = tracks[0]
        if first.n_tracks > 1 and track is None:
            self.notices.append(
                f"There are {first.n_tracks} audio tracks. Using track {first.number}; --audio-track chooses another."
            )
        lengths = [each.declared_seconds for each in tracks]
        self.declared_seconds: float | None = None if None in lengths else sum(filter(None, lengths))

    def blocks(self) -> Iterator[Samples]:
        timeline = Timeline(self.notices, lambda: self._size)
        plausible_seconds = _SUSPECT_SECONDS + self._size / _SUSPECT_BYTES_A_SECOND
        is_measured = False
        for block in self._read(timeline):
            if not is_measured and (timeline.gap_seconds > _SUSPECT_SECONDS or timeline.seconds > plausible_seconds):
                self._measure()
                is_measured = True
            yield block

    def close(self) -> None:
        """Frees the decoder of a file that was not read to its end."""
        self._open_track.close()

    def _read(self, timeline: "Timeline") -> Iterator[Samples]:
        for part in self._parts:
            start_seconds = timeline.seconds
            if error := self._errors.get(part.start):
                subject = "Another file is joined on" if start_seconds else "There is damage or another file"
                self.notices.append(
                    f"{subject} at {moment(start_seconds)}, and its {part.size:,} bytes "
                    f"({part.size / self._size:.0%} of the whole) are not transcribed: {error}."
                )
                continue
            with self._open_track:
                track = self._open_track.enter_context(open_track(part, self._track_number))
                full_scale = self._full_scale(part) if track.stores_floats else 1.0
                yield from timeline.append(track, full_scale)
            self._report_ending(part, track, start_seconds, timeline.seconds)
        if timeline.is_damaged and not timeline.seconds:
            raise AudioError("none of its audio can be decoded. It is damaged, encrypted or not audio")

    def _measure(self) -> None:
        """Raises now if the file is too long for its size, where the VAD would first search an hour of silence."""
        timeline = Timeline([], lambda: self._size, fills_gaps=False)
        for part in self._parts:
            if part.start not in self._errors:
                with open_track(part, self._track_number) as track:
                    deque(timeline.append(track, full_scale=1.0), maxlen=0)

    def _full_scale(self, part: Part) -> float:
        """Takes a pass of its own: one factor must serve from the first sample on."""
        with open_track(part, self._track_number) as track:
            frames = (event.frame for event in track.events if isinstance(event, TimedFrame))
            return measure_full_scale(frame.to_ndarray() for frame in frames)

    def _report_ending(self, part: Part, track: Track, start_seconds: float, end_seconds: float) -> None:
        missing_seconds = start_seconds + (track.declared_seconds or 0) - end_seconds
        ends_early = missing_seconds > _MAX_MISSING_SECONDS and not track.may_end_early
        if not (part.is_cut_short or ends_early):
            return
        subject = "The file" if len(self._parts) == 1 else "One of the files joined in this one"
        notice = f"{subject} is truncated or has parts missing: its audio ends at {moment(end_seconds)}."
        if not track.has_timestamps:
            notice += f" Times after a missing part are early, by up to {missing_seconds:.1f} s."
        self.notices.append(notice)


class _RecurringNotice:
    """Reports a fault once for each stretch that has it, and only the first few times."""

    def __init__(self, notices: list[str], text: str) -> None:
        self._notices = notices
        self._text = text
        self._last_seconds = -np.inf
        self._count = 0

    def report(self, seconds: float) -> None:
        is_same_stretch = seconds - self._last_seconds <= 1
        self._last_seconds = seconds
        if is_same_stretch:
            return
        self._count += 1
        notice = self._text.format(moment(seconds))
        if self._count < _MAX_NOTICES:
            self._notices.append(notice)
        elif self._count == _MAX_NOTICES:
            self._notices.append(f"{notice} Later damage is not listed.")


class Timeline:
    """Lays decoded frames on the player's clock, with a notice wherever sound is lost."""

    def __init__(self, notices: list[str], n_bytes: Callable[[], int], fills_gaps: bool = True) -> None:
        """`n_bytes`: the size of the input, so far. Without `fills_gaps`, it only serves to find the length."""
        self.seconds = 0.0  # laid so far
        self.gap_seconds = 0.0  # of those
        self._n_bytes = n_bytes
        self._fills_gaps = fills_gaps
        self.is_damaged = False
        self._notices = notices
        self._skipped = _RecurringNotice(notices, "Skipped damaged or truncated audio at {}.")
        self._shifted = _RecurringNotice(
            notices,
            "Skipped damaged audio of unknown length at {}. Later times may be shifted from the player's clock.",
        )
        self._not_numbers = _RecurringNotice(
            notices, "Replaced samples that are NaN, infinite or far out of range with silence at {}."
        )

    def append(self, track: Track, full_scale: float) -> Iterator[Samples]:
        """The track's samples, divided by full_scale, with silence for its gaps."""
        for block in self._resample(track, full_scale):
            if not np.isfinite(block).all():  # a lossy decoder can make these of damage
                self._not_numbers.report(self.seconds)
                block = np.nan_to_num(block, nan=0.0, posinf=0.0, neginf=0.0)
            yield block

    def _resample(self, track: Track, full_scale: float) -> Iterator[Samples]:
        resampler = Resampler()
        start_seconds = self.seconds
        origin = start_seconds  # where the track's own clock has its zero
        lost_seconds = 0.0
        for event in track.events:
            if isinstance(event, Stop):
                self._notices.append(
                    f"Reading stopped at damage at {moment(self.seconds)}. "
                    f"The {event.n_bytes_left:,} bytes after it are not transcribed."
                )
                break
            if isinstance(event, Damage):
                self._report_damage(event)
                origin += event.seconds
                lost_seconds += event.seconds
                continue

            frame, shown_at = event
            gap = lost_seconds if shown_at is None else origin + shown_at - self.seconds
            if (lost_seconds or gap > _MIN_GAP_SECONDS) and 0 < gap < _MAX_GAP_SECONDS:
                is_late_start = self.seconds == start_seconds
                if track.gaps_are_damage and not lost_seconds and not is_late_start:
                    self._report_damage(Damage())  # the parser passed over it without an error
                yield from resampler.flush()
                self._advance(gap)
                self.gap_seconds += gap
                if self._fills_gaps:
                    yield from _silence(gap, len(frame.layout.channels))
            elif abs(gap) > 1:  # the clock restarted, as in streams joined end to end
                origin -= gap
            lost_seconds = 0.0

            if track.stores_floats:
                frame = self._in_range(frame, full_scale)
            self._advance(frame.samples / frame.sample_rate)
            yield from resampler.feed(frame)
        yield from resampler.flush()

    def _advance(self, seconds: float) -> None:
        self.seconds += seconds
        n_bytes = self._n_bytes()
        max_seconds = _FREE_SECONDS + n_bytes / _MIN_BYTES_A_SECOND
        if self.seconds > max_seconds:
            raise AudioError(
                f"it decodes to over {max_seconds / 3600:.1f} hours, more than its {n_bytes:,} bytes can hold. "
                "Its header or its timestamps are damaged: export it again"
            )

    def _in_range(self, frame: av.AudioFrame, full_scale: float) -> av.AudioFrame:
        """This comes before resampling, which would spread one bad value over its neighbours."""
        samples: Any = frame.to_ndarray()
        largest_float = float(np.finfo(samples.dtype).max)
        limit = min(MAX_OVERSHOOT * full_scale, largest_float)
        is_sound = np.abs(samples) <= limit
        if not is_sound.all():
            share_before = is_sound.all(axis=0).argmin() / samples.shape[1]
            self._not_numbers.report(self.seconds + share_before * frame.samples / frame.sample_rate)
        elif full_scale == 1:
            return frame
        scaled = np.where(is_sound, samples, 0) / full_scale
        repaired = av.AudioFrame.from_ndarray(scaled, frame.format.name, frame.layout.name)
        repaired.sample_rate = frame.sample_rate
        if frame.time_base is not None:  # PyAV's resampler holds every frame to its first one's
            repaired.time_base = frame.time_base
        return repaired

    def _report_damage(self, damage: Damage) -> None:
        self.is_damaged = True
        notice = self._shifted if damage.shifts_times else self._skipped
        notice.report(self.seconds)


def _silence(seconds: float, n_channels: int) -> Iterator[Samples]:
    """A second at a time, so that a long gap takes no more memory than a short one."""
    for n_left in range(round(seconds * SAMPLE_RATE), 0, -SAMPLE_RATE):
        yield np.zeros((n_channels, min(n_left, SAMPLE_RATE)), np.float32)
