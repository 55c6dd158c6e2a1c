"""Decoding a media file as a stream, on the player's clock."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import Any, BinaryIO

import av
import numpy as np

from whisper_spec.audio import containers
from whisper_spec.audio.clock import clock
from whisper_spec.audio.features import SAMPLE_RATE, Samples
from whisper_spec.errors import AudioError

_MIN_GAP_SECONDS = 0.06  # containers round their timestamps; less than this is not a gap
_MAX_GAP_SECONDS = 3600.0  # more is a broken or restarted clock
_MAX_DAMAGE_NOTICES = 5
_BARE_FORMATS = ("aac", "ac3", "eac3", "mp3", "flac")  # frames one after another, in no container


class _Resampler:
    """To 16 kHz float, through changes of rate, sample format and channel count."""

    def __init__(self) -> None:
        self._form: tuple[Any, ...] = ()
        self._resampler: Any = None

    def feed(self, frame: av.AudioFrame) -> Iterator[Samples]:
        form = (frame.sample_rate, frame.format.name, frame.layout.name)
        if form != self._form:
            yield from self.flush()
            self._form, self._resampler = form, av.AudioResampler("flt", frame.layout, SAMPLE_RATE)
        frame.pts = None
        yield from self._arrays(frame)

    def flush(self) -> Iterator[Samples]:
        if self._form:
            yield from self._arrays(None)
        self._form = ()

    def _arrays(self, frame: av.AudioFrame | None) -> Iterator[Samples]:
        for converted in self._resampler.resample(frame):
            yield converted.to_ndarray().reshape(converted.samples, -1).T


class FileReader:
    def __init__(self, file: BinaryIO, track: int | None, stack: ExitStack) -> None:
        self.notices: list[str] = []
        self.declared_seconds: float | None = None
        self._seconds = 0.0  # read so far
        self._damage_times: list[float] = []
        header = file.read(12)
        if not header:
            raise AudioError("the file is empty. Record or download it again")
        self._is_ogg = header.startswith(b"OggS")
        self._cut_short = containers.is_cut_short(file, header)
        file.seek(0)
        if header.startswith(b"RIFX"):  # FFmpeg refuses some big-endian WAVs, and turns others into noise
            self._frames = self._open_with_soundfile(file, track, stack)
        else:
            self._frames = self._open_with_ffmpeg(file, track, stack)

    def blocks(self) -> Iterator[Samples]:
        resampler, offset = _Resampler(), 0.0
        for frame, shown_at in self._frames:
            gap = 0.0 if shown_at is None else shown_at - offset - self._seconds
            if _MIN_GAP_SECONDS < gap < _MAX_GAP_SECONDS:
                yield from resampler.flush()
                for missing in range(round(gap * SAMPLE_RATE), 0, -SAMPLE_RATE):
                    yield np.zeros((len(frame.layout.channels), min(missing, SAMPLE_RATE)), np.float32)
                self._seconds += gap
            elif abs(gap) > 1:  # the clock restarted, as in files joined end to end
                offset += gap
            self._seconds += frame.samples / frame.sample_rate
            yield from resampler.feed(frame)
        yield from resampler.flush()
        self._report_ending()

    def _report_ending(self) -> None:
        if self._damage_times and not self._seconds:
            raise AudioError("none of its audio can be decoded. It is damaged, encrypted or not audio")
        missing = (self.declared_seconds or 0) - self._seconds
        if self._cut_short or missing > 0.5:
            self.notices.append(
                f"The file is truncated or has parts missing: its audio ends at {clock(self._seconds)}."
            )

    def _note_damage(self) -> None:
        if not self._damage_times or self._seconds - self._damage_times[-1] > 1:
            self._damage_times.append(self._seconds)
            if len(self._damage_times) <= _MAX_DAMAGE_NOTICES:
                more = " Later damage is not listed." if len(self._damage_times) == _MAX_DAMAGE_NOTICES else ""
                self.notices.append(f"Skipped damaged or truncated audio at {clock(self._seconds)}.{more}")

    def _choose_track(self, count: int, track: int | None) -> int:
        if not count:
            raise AudioError("it has no audio track. Give a recording with sound")
        if (track or 0) >= count:
            raise AudioError(f"it has no audio track {track}. Give --audio-track a number from 0 to {count - 1}")
        if count > 1 and track is None:
            self.notices.append(f"There are {count} audio tracks. Using track 0; --audio-track chooses another.")
        return track or 0

    def _open_with_ffmpeg(
        self, file: BinaryIO, track: int | None, stack: ExitStack
    ) -> Iterator[tuple[av.AudioFrame, float | None]]:
        container = stack.enter_context(containers.open_container(file))
        stream = container.streams.audio[self._choose_track(len(container.streams.audio), track)]
        if stream.codec_context is None:
            raise AudioError("FFmpeg has no decoder for its audio. Convert it to WAV or FLAC")
        self.declared_seconds = containers.declared_seconds(container, stream)
        return self._timed_frames(container, stream, file)

    def _timed_frames(
        self, container: Any, stream: Any, file: BinaryIO
    ) -> Iterator[tuple[av.AudioFrame, float | None]]:
        """Sound beside a picture keeps the container's clock. Sound alone starts at its first sample."""
        origin = max(container.start_time or 0, 0) / av.time_base if len(container.streams) > 1 else None
        is_bare, rates = container.format.name in _BARE_FORMATS, set()
        for frame in self._decode(container, stream, file):
            rates.add(frame.sample_rate)
            if origin is None and frame.time is not None:
                origin = frame.time - self._seconds
            # FFmpeg makes up a bare stream's times, and goes on at the first rate when that changes.
            shown_at = None if frame.time is None or (is_bare and len(rates) > 1) else frame.time - (origin or 0)
            if (is_bare or self._is_ogg) and shown_at is not None and shown_at - self._seconds > _MIN_GAP_SECONDS:
                self._note_damage()  # the parser passed over it without an error
            yield frame, shown_at

    def _decode(self, container: Any, stream: Any, file: BinaryIO) -> Iterator[av.AudioFrame]:
        link_start = 0
        while True:
            position = 1
            try:
                with container:
                    for packet in container.demux(stream):
                        position = max((packet.pos or 0) + 1, position)
                        try:
                            yield from packet.decode()
                        except av.FFmpegError:
                            self._note_damage()
                return
            except (av.FFmpegError, IndexError):  # PyAV raises IndexError when a stream appears in mid-file
                next_link = containers.next_ogg_link(file, link_start + position) if self._is_ogg else None
            with suppress(AudioError, IndexError):
                if next_link:
                    container = containers.open_container(file, link_start := next_link)
                    stream = container.streams.audio[0]
                    continue
            self.notices.append(
                f"Reading stopped at damage at {clock(self._seconds)}. Anything later is not transcribed."
            )
            return

    def _open_with_soundfile(
        self, file: BinaryIO, track: int | None, stack: ExitStack
    ) -> Iterator[tuple[av.AudioFrame, float | None]]:
        import soundfile

        try:
            sound = stack.enter_context(soundfile.SoundFile(file))
        except soundfile.LibsndfileError as error:
            raise AudioError(f"it is a damaged WAV file ({error.error_string.rstrip('.')})") from error
        self._choose_track(1, track)
        self.declared_seconds = sound.frames / sound.samplerate

        def as_frame(block: Samples) -> av.AudioFrame:
            frame = av.AudioFrame.from_ndarray(block.reshape(1, -1), "flt", f"{sound.channels}C")
            frame.sample_rate = sound.samplerate
            return frame

        return ((as_frame(block), None) for block in sound.blocks(sound.samplerate, dtype="float32"))
