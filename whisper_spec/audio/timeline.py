"""Laying decoded frames on the player's clock, with a notice wherever sound is lost."""

from collections.abc import Callable, Iterator
from typing import Any

import av
import numpy as np

from whisper_spec.audio.features import Samples
from whisper_spec.audio.frames import Damage, Stop, Track
from whisper_spec.audio.levels import MAX_OVERSHOOT
from whisper_spec.audio.limits import check_length, check_rate
from whisper_spec.audio.resampler import Resampler, silence
from whisper_spec.times import moment

_MIN_GAP_SECONDS = 0.06  # containers round their timestamps; less than this is not a gap
_MAX_GAP_SECONDS = 3600.0  # more is a broken or restarted clock
_MAX_NOTICES = 5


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
                self._report_stop(event)
                break
            if isinstance(event, Damage):
                self._report_damage(event)
                origin += event.seconds
                lost_seconds += event.seconds
                continue

            frame, shown_at = event
            check_rate(frame.sample_rate)
            gap = lost_seconds if shown_at is None else origin + shown_at - self.seconds
            if (lost_seconds or gap > _MIN_GAP_SECONDS) and 0 < gap < _MAX_GAP_SECONDS:
                is_late_start = self.seconds == start_seconds
                if track.gaps_are_damage and not lost_seconds and not is_late_start:
                    self._report_damage(Damage())  # the parser passed over it without an error
                yield from resampler.flush()
                self._advance(gap)
                self.gap_seconds += gap
                if self._fills_gaps:
                    yield from silence(gap, len(frame.layout.channels))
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
        check_length(self.seconds, self._n_bytes())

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

    def _report_stop(self, stop: Stop) -> None:
        self._notices.append(
            f"Reading stopped at damage at {moment(self.seconds)}. "
            f"The {stop.n_bytes_left:,} bytes after it are not transcribed."
        )
