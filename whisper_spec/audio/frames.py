"""Decoding one recording into frames, each with the time at which a player sounds it."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import av

from whisper_spec.audio import containers
from whisper_spec.audio.layout.part import FileBytes, Part, PartFile
from whisper_spec.audio.limits import check_rate
from whisper_spec.errors import AudioError

_UNTIMED_FORMATS = ("aac", "ac3", "eac3", "mp3")  # FFmpeg makes up their times, by counting frames
_BARE_FORMATS = (*_UNTIMED_FORMATS, "flac")  # frames one after another, in no container
_MAX_SKIPPED_BYTES = 512  # a stream of AAC may have small tags between its frames


class TimedFrame(NamedTuple):
    frame: av.AudioFrame
    shown_at: float | None = None  # in seconds from the recording's start


@dataclass(frozen=True)
class Damage:
    """Sound that could not be decoded."""

    seconds: float = 0.0  # how much of it the later frames' times leave out, as far as is known
    shifts_times: bool = False


@dataclass(frozen=True)
class Stop:
    """Damage that FFmpeg cannot get past."""

    n_bytes_left: int


Event = TimedFrame | Damage | Stop


@dataclass(frozen=True)
class Track:
    number: int
    n_tracks: int
    declared_seconds: float | None
    events: Iterator[Event]
    stores_floats: bool = False  # so its values may be anything
    has_timestamps: bool = True
    may_end_early: bool = False  # its declared length counts pauses that the decoder leaves out
    gaps_are_damage: bool = False  # the format has no way to say "silence"


@contextmanager
def open_track(file: FileBytes, part: Part, number: int | None) -> Iterator[Track]:
    """number: None for the default track."""
    part_file = PartFile(file, part)
    is_big_endian_wav = part_file.read(4) == b"RIFX"  # FFmpeg refuses some of these, and turns others into noise
    part_file.seek(0)
    if is_big_endian_wav:
        with _open_with_libsndfile(part_file) as sound:
            containers.check_track(number or 0, 1)
            check_rate(sound.samplerate)
            stores_floats = sound.subtype in ("FLOAT", "DOUBLE")
            yield Track(0, 1, sound.frames / sound.samplerate, _libsndfile_frames(sound), stores_floats)
    else:
        with containers.open_container(part_file) as container:
            yield ffmpeg_track(container, part, number)


def ffmpeg_track(container: Any, part: Part, number: int | None) -> Track:
    streams = container.streams.audio
    if number is None:
        number = containers.default_track(container)
    containers.check_track(number, len(streams))
    stream = streams[number]
    codec = stream.codec_context
    if codec is None:
        raise AudioError("FFmpeg has no decoder for its audio. Convert it to WAV or FLAC")
    if codec.sample_rate:  # some streams tell theirs only with the first frame
        check_rate(codec.sample_rate)

    if part.sound_bytes is None:
        declared_seconds = containers.declared_seconds(container, stream)
    elif codec.name.startswith("pcm_") and codec.bit_rate:
        declared_seconds = 8 * part.sound_bytes / codec.bit_rate
    else:
        declared_seconds = None

    name = container.format.name
    is_float_wavpack = codec.name == "wavpack" and codec.format is not None and codec.format.name == "fltp"
    return Track(
        number,
        len(streams),
        declared_seconds,
        _with_times(_decode(container, stream, part), container),
        stores_floats=codec.name.startswith("pcm_f") or is_float_wavpack,
        has_timestamps=name not in _UNTIMED_FORMATS,
        may_end_early=name == "avi",
        gaps_are_damage=name in _BARE_FORMATS or name == "ogg",
    )


def _decode(container: Any, stream: Any, part: Part) -> Iterator[av.AudioFrame | Damage | Stop]:
    name = container.format.name
    shifts_times = name in _UNTIMED_FORMATS and name != "mp3"  # an MP3's holes have been measured
    holes = deque(part.holes)
    position = 0  # where the last packet ended
    try:
        for packet in container.demux(stream):
            start = packet.pos or position
            while holes and holes[0].position <= start:
                hole = holes.popleft()
                yield Damage(hole.seconds, shifts_times=not hole.is_exact)
            if shifts_times and position and start - position > _MAX_SKIPPED_BYTES:
                yield Damage(shifts_times=True)
            position = start + packet.size
            try:
                yield from packet.decode()
            except av.FFmpegError:
                yield Damage(shifts_times=shifts_times)
    except (av.FFmpegError, IndexError):  # PyAV raises IndexError when a stream appears in mid-file
        n_bytes = sum(map(len, part.pieces))
        yield Stop(max(n_bytes - position, 0))


def _with_times(decoded: Iterator[av.AudioFrame | Damage | Stop], container: Any) -> Iterator[Event]:
    """Sound beside a picture keeps the container's clock. Sound alone starts at its first sample."""
    origin = containers.start_seconds(container) if len(container.streams) > 1 else None
    is_bare = container.format.name in _BARE_FORMATS
    untimed_seconds = 0.0
    rates = set()
    for item in decoded:
        if not isinstance(item, av.AudioFrame):
            yield item
            continue
        time = item.time
        rates.add(item.sample_rate)
        # FFmpeg goes on counting at a bare stream's first rate when that changes.
        if time is None or (is_bare and len(rates) > 1):
            untimed_seconds += item.samples / item.sample_rate
            yield TimedFrame(item)
            continue
        if origin is None:
            origin = time - untimed_seconds
        yield TimedFrame(item, time - origin)


def _open_with_libsndfile(file: PartFile) -> Any:
    import soundfile

    try:
        return soundfile.SoundFile(file, "r")
    except soundfile.LibsndfileError as error:
        raise AudioError(f"it is a damaged WAV file ({error.error_string.rstrip('.')})") from error


def _libsndfile_frames(sound: Any) -> Iterator[Event]:
    for block in sound.blocks(sound.samplerate, dtype="float32"):
        frame = av.AudioFrame.from_ndarray(block.reshape(1, -1), "flt", f"{sound.channels}C")
        frame.sample_rate = sound.samplerate
        yield TimedFrame(frame)
