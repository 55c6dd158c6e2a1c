"""One recording's audio track, decoded into frames, each with the time at which a player sounds it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import av

from whisper_spec.audio.mp3 import Damage, frames_and_damage, stated_totals
from whisper_spec.audio.part import Part, PartFile, open_container
from whisper_spec.errors import AudioError

_UNTIMED_FORMATS = ("aac", "ac3", "eac3", "mp3")  # FFmpeg makes up their times, by counting frames
_BARE_FORMATS = (*_UNTIMED_FORMATS, "flac")  # frames one after another, in no container
_MAX_SKIPPED_BYTES = 512  # a stream of AAC may have small tags between its frames
_MIN_RATE, _MAX_RATE = 1_000, 3_072_000  # DSD512 decodes to 2.8 MHz
_DEFAULT_DISPOSITION = 1


class TimedFrame(NamedTuple):
    frame: av.AudioFrame
    shown_at: float | None = None  # in seconds from the recording's start


class Stop(NamedTuple):
    """Damage that FFmpeg cannot get past."""

    n_bytes_left: int


Event = TimedFrame | Damage | Stop


class Track(NamedTuple):
    number: int
    n_tracks: int
    declared_seconds: float | None
    events: Iterator[Event]
    stores_floats: bool  # so its values may be anything
    has_timestamps: bool = True
    may_end_early: bool = False  # its declared length counts pauses that the decoder leaves out
    gaps_are_damage: bool = False  # the format has no way to say "silence"


@contextmanager
def open_track(part: Part, number: int | None) -> Iterator[Track]:
    """number: None for the default track."""
    if part.read(0, 4) != b"RIFX":
        with open_container(PartFile(part)) as container:
            yield ffmpeg_track(container, part, number)
        return

    import soundfile  # FFmpeg refuses some big-endian WAV files, and turns others into noise

    try:
        sound = soundfile.SoundFile(PartFile(part), "r")
    except soundfile.LibsndfileError as error:
        raise AudioError(f"it is a damaged WAV file ({error.error_string.rstrip('.')})") from error
    with sound:
        _check_track(number or 0, 1)
        _check_rate(sound.samplerate)
        stores_floats = sound.subtype in ("FLOAT", "DOUBLE")
        yield Track(0, 1, sound.frames / sound.samplerate, _libsndfile_frames(sound), stores_floats)


def ffmpeg_track(container: Any, part: Part | None, number: int | None) -> Track:
    """part: None for a pipe."""
    streams = container.streams.audio
    if number is None:
        number = _default_track(container)
    _check_track(number, len(streams))
    stream = streams[number]
    codec = stream.codec_context
    if codec is None:
        raise AudioError("FFmpeg has no decoder for its audio. Convert it to WAV or FLAC")
    if codec.sample_rate:  # some streams tell theirs only with the first frame
        _check_rate(codec.sample_rate)

    if part is None or part.sound_bytes is None:
        declared_seconds = _declared_seconds(container, stream, part)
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


def _decode(container: Any, stream: Any, part: Part | None) -> Iterator[av.AudioFrame | Damage | Stop]:
    name = container.format.name
    packets = container.demux(stream)
    if name == "mp3" and part:
        packets = frames_and_damage(packets, part)
    shifts_times = name in _UNTIMED_FORMATS and name != "mp3"
    position = 0  # where the last packet ended
    try:
        for packet in packets:
            if isinstance(packet, Damage):
                yield packet
                continue
            start = packet.pos or position
            if shifts_times and position and start - position > _MAX_SKIPPED_BYTES:
                yield Damage(shifts_times=True)
            position = start + packet.size
            try:
                yield from packet.decode()
            except av.FFmpegError:
                lost_seconds = float((packet.duration or 0) * stream.time_base) if name == "mp3" else 0.0
                yield Damage(lost_seconds, shifts_times)
    except (av.FFmpegError, IndexError) as error:  # PyAV raises IndexError when a stream appears in mid-file
        if part is None:  # a pipe would go on unread
            raise AudioError(
                "it is damaged, or its format needs seeking, as MP4 does. Pipe in WAV, Ogg, MP3 or FLAC"
            ) from error
        yield Stop(max(part.size - position, 0))


def _with_times(decoded: Iterator[av.AudioFrame | Damage | Stop], container: Any) -> Iterator[Event]:
    """Sound beside a picture keeps the container's clock. Sound alone starts at its first sample."""
    origin = _start_seconds(container) if len(container.streams) > 1 else None
    name = container.format.name
    untimed_seconds = 0.0
    rates = set()
    for item in decoded:
        if not isinstance(item, av.AudioFrame):
            yield item
            continue
        _check_rate(item.sample_rate)
        time = item.time
        rates.add(item.sample_rate)
        # FFmpeg counts an MP3's junk as frames, and goes on counting at a bare stream's first rate when that changes.
        if time is None or name == "mp3" or (name in _BARE_FORMATS and len(rates) > 1):
            untimed_seconds += item.samples / item.sample_rate
            yield TimedFrame(item)
            continue
        if origin is None:
            origin = time - untimed_seconds
        yield TimedFrame(item, time - origin)


def _libsndfile_frames(sound: Any) -> Iterator[Event]:
    for block in sound.blocks(sound.samplerate, dtype="float32"):
        frame = av.AudioFrame.from_ndarray(block.reshape(1, -1), "flt", f"{sound.channels}C")
        frame.sample_rate = sound.samplerate
        yield TimedFrame(frame)


def _check_rate(rate: int) -> None:
    """Believing a damaged header could take hours or gigabytes."""
    if not _MIN_RATE <= rate <= _MAX_RATE:
        raise AudioError(
            f"its header gives a sample rate of {rate:,} Hz, and only {_MIN_RATE:,} to {_MAX_RATE:,} Hz are read. "
            "It is probably damaged: export it again"
        )


def _check_track(track: int, n_tracks: int) -> None:
    if not n_tracks:
        raise AudioError("it has no audio track. Give a recording with sound")
    if track >= n_tracks:
        raise AudioError(f"it has no audio track {track}. Give --audio-track a number from 0 to {n_tracks - 1}")


def _default_track(container: Any) -> int:
    """The one that a player would choose: the first that is flagged default, or else the first."""
    streams = container.streams.audio
    if len(streams) < 2:
        return 0
    if not hasattr(streams[0], "disposition"):  # PyAV 14.0 hides the flag, but FFmpeg's own choice follows it
        best = container.streams.best("audio")
        return streams.index(best) if best in streams else 0
    for track, stream in enumerate(streams):
        if stream.disposition.value & _DEFAULT_DISPOSITION and stream.codec_context is not None:
            return track
    return 0


def _declared_seconds(container: Any, stream: Any, part: Part | None) -> float | None:
    """None where FFmpeg only guesses the length, from the bit rate or from another stream."""
    name = container.format.name
    is_alone = len(container.streams) == 1
    if name in ("aac", "ac3", "eac3", "amr") or (name == "asf" and not is_alone):
        return None
    if name == "mp3" and not stream.start_time:  # one with a header that counts its frames also states a delay
        return None
    if name == "mp3" and part and 0 < stated_totals(part)[1] < part.size - part.skip_tags(0):
        return None  # more follows what its header counts, so FFmpeg guesses from the size

    seconds = float((stream.duration or 0) * stream.time_base)
    file_seconds = (container.duration or 0) / av.time_base
    # FFmpeg gives the whole file's duration to a stream that starts too late for it to see on opening.
    is_borrowed = name in ("mpegts", "mpeg", "flv", "nut") and abs(seconds - file_seconds) <= 0.001
    if is_alone:
        seconds = seconds or file_seconds
    elif is_borrowed or "matroska" in name:
        seconds = 0.0
    seconds = seconds or _tagged_seconds(stream)
    if not seconds:
        return None
    states_end = name == "ogg" or "matroska" in name
    return seconds - _start_seconds(container) if states_end else seconds


def _start_seconds(container: Any) -> float:
    return max(container.start_time or 0, 0) / av.time_base


def _tagged_seconds(stream: Any) -> float:
    try:
        hours, minutes, seconds = map(float, stream.metadata.get("DURATION", "").split(":"))
    except ValueError:
        return 0.0
    return 3600 * hours + 60 * minutes + seconds
