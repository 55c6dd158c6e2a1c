"""Opening a container with FFmpeg, choosing its track, and what it says of its own length."""

from typing import Any

import av

from whisper_spec.audio.layout.part import PartFile
from whisper_spec.errors import AudioError, first_line

# Before version 19, PyAV refuses a file whose tags are not UTF-8 unless it is given this. From 19 on it refuses this.
_LENIENT_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
_DEFAULT_DISPOSITION = 1


def open_container(file: Any, probing: dict[str, str] | None = None) -> Any:
    """file: a `PartFile`, or a stream that has only `read`. probing: FFmpeg's limits on what it reads first."""
    # With no protocol allowed, a playlist cannot open another file or a connection.
    options = {**(probing or {}), "protocol_whitelist": "none"}
    try:
        return av.open(file, "r", container_options=options, **_LENIENT_TAGS)
    except av.FFmpegError as error:
        raise AudioError(
            f"it is not audio or video, or its index is missing ({first_line(error)}). "
            "Give a whole recording, such as WAV, MP3 or MP4"
        ) from error


def format_name(file: PartFile) -> str | None:
    try:
        with open_container(file) as container:
            return container.format.name
    except AudioError:
        return None


def check_track(track: int, n_tracks: int) -> None:
    if not n_tracks:
        raise AudioError("it has no audio track. Give a recording with sound")
    if track >= n_tracks:
        raise AudioError(f"it has no audio track {track}. Give --audio-track a number from 0 to {n_tracks - 1}")


def default_track(container: Any) -> int:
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


def declared_seconds(container: Any, stream: Any) -> float | None:
    """None where FFmpeg only guesses the length, from the bit rate or from another stream."""
    name = container.format.name
    is_alone = len(container.streams) == 1
    if name in ("aac", "ac3", "eac3", "amr") or (name == "asf" and not is_alone):
        return None
    if name == "mp3" and not stream.start_time:  # one with a header that counts its frames also states a delay
        return None

    if is_alone or _has_own_duration(container, stream):
        seconds = float(stream.duration * stream.time_base) if stream.duration else None
    else:
        seconds = None
    if seconds is None and is_alone and container.duration:
        seconds = container.duration / av.time_base
    if seconds is None:
        seconds = _tagged_seconds(stream)

    if seconds is not None and (name == "ogg" or "matroska" in name):  # these state the end, not the length
        return seconds - start_seconds(container)
    return seconds


def start_seconds(container: Any) -> float:
    return max(container.start_time or 0, 0) / av.time_base


def _has_own_duration(container: Any, stream: Any) -> bool:
    """FFmpeg gives the whole file's duration to a stream that starts too late for it to see on opening."""
    name = container.format.name
    if "matroska" in name:
        return False
    if name in ("mpegts", "mpeg", "flv", "nut") and stream.duration and container.duration:
        return abs(stream.duration * stream.time_base - container.duration / av.time_base) > 0.001
    return True


def _tagged_seconds(stream: Any) -> float | None:
    try:
        hours, minutes, seconds = map(float, stream.metadata.get("DURATION", "").split(":"))
    except ValueError:
        return None
    return 3600 * hours + 60 * minutes + seconds
