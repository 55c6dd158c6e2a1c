"""Reading a media file as a stream: its parts, their frames, and then samples on one clock."""

from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack
from typing import BinaryIO

from whisper_spec.audio.containers import format_name
from whisper_spec.audio.features import Samples
from whisper_spec.audio.frames import TimedFrame, Track, open_track
from whisper_spec.audio.layout.part import FileBytes, Part, PartFile
from whisper_spec.audio.layout.split import split_into_parts
from whisper_spec.audio.levels import measure_full_scale
from whisper_spec.audio.timeline import Timeline
from whisper_spec.errors import AudioError
from whisper_spec.times import moment

_MAX_MISSING_SECONDS = 0.5  # declared lengths are rounded, and may count an encoder's padding
_SUSPECT_SECONDS = 30.0
_SUSPECT_BYTES_A_SECOND = 500  # AMR, the leanest common codec for speech, takes 600


class FileReader:
    def __init__(self, file: BinaryIO, track: int | None) -> None:
        self.notices: list[str] = []
        self._file = FileBytes(file)
        self._track_number = track
        self._open_track = ExitStack()
        if not self._file.size:
            raise AudioError("the file is empty. Record or download it again")
        self._parts = list(split_into_parts(self._file, self._is_mp3))

        with open_track(self._file, self._parts[0], track) as first:
            lengths = [first.declared_seconds]
        if first.n_tracks > 1 and track is None:
            self.notices.append(
                f"There are {first.n_tracks} audio tracks. Using track {first.number}; --audio-track chooses another."
            )
        lengths += map(self._declared_seconds, self._parts[1:])
        self.declared_seconds: float | None = None if None in lengths else sum(filter(None, lengths))

    def blocks(self) -> Iterator[Samples]:
        timeline = Timeline(self.notices, lambda: self._file.size)
        is_measured = False
        for block in self._read(timeline):
            is_suspect = timeline.gap_seconds > _SUSPECT_SECONDS or (
                timeline.seconds > _SUSPECT_SECONDS + self._file.size / _SUSPECT_BYTES_A_SECOND
            )
            if is_suspect and not is_measured:
                self._measure()
                is_measured = True
            yield block

    def close(self) -> None:
        """Frees the decoder of a file that was not read to its end."""
        self._open_track.close()

    def _measure(self) -> None:
        """Raises now if the file is too long for its size, where the VAD would first search an hour of silence."""
        timeline = Timeline([], lambda: self._file.size, fills_gaps=False)
        for part in self._parts:
            with ExitStack() as stack:
                try:
                    track = stack.enter_context(open_track(self._file, part, self._track_number))
                except AudioError:  # reading reports it
                    continue
                deque(timeline.append(track, full_scale=1.0), maxlen=0)

    def _read(self, timeline: Timeline) -> Iterator[Samples]:
        for part in self._parts:
            with self._open_track:
                try:
                    track = self._open_track.enter_context(open_track(self._file, part, self._track_number))
                except AudioError as error:
                    self._report_unreadable(part, timeline.seconds, error)
                    continue
                start_seconds = timeline.seconds
                full_scale = self._full_scale(part) if track.stores_floats else 1.0
                yield from timeline.append(track, full_scale)
            self._report_ending(part, track, start_seconds, timeline.seconds)
        if timeline.is_damaged and not timeline.seconds:
            raise AudioError("none of its audio can be decoded. It is damaged, encrypted or not audio")

    def _is_mp3(self, part: Part) -> bool:
        return format_name(PartFile(self._file, part)) == "mp3"

    def _declared_seconds(self, part: Part) -> float | None:
        try:
            with open_track(self._file, part, self._track_number) as track:
                return track.declared_seconds
        except AudioError:
            return 0.0

    def _full_scale(self, part: Part) -> float:
        """Takes a pass of its own: one factor must serve from the first sample on."""
        with open_track(self._file, part, self._track_number) as track:
            frames = (event.frame for event in track.events if isinstance(event, TimedFrame))
            return measure_full_scale(frame.to_ndarray() for frame in frames)

    def _report_unreadable(self, part: Part, seconds: float, error: AudioError) -> None:
        n_bytes = sum(map(len, part.pieces))
        self.notices.append(
            f"Another file is joined on at {moment(seconds)}, and its {n_bytes:,} bytes "
            f"({n_bytes / self._file.size:.0%} of the whole) are not transcribed: {error}."
        )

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
