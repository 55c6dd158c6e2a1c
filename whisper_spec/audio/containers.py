"""Opening a container with FFmpeg, and what it says of its own length."""

import io
from typing import Any, BinaryIO

import av

from whisper_spec.errors import AudioError, first_line

_UNKNOWN_WAV_SIZES = (0, 0x7FFFF000, 0x7FFFFFFF, 0xFFFFFFFF)  # what programs that write to a pipe leave there
_OGG_PAGE, _OGG_FIRST_PAGE, _OGG_LAST_PAGE_FLAG = b"OggS\0", b"OggS\0\2", 4
_MAX_OGG_PAGE = 65_536
# Before version 19, PyAV refuses a file whose tags are not UTF-8 unless it is given this. From 19 on it refuses this.
_LENIENT_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}


class _Unnamed:
    """A file from some offset on, without its name, so that FFmpeg goes by the content alone."""

    def __init__(self, file: BinaryIO, start: int) -> None:
        self.read, self._file, self._start = file.read, file, start
        file.seek(start)

    def tell(self) -> int:
        return self._file.tell() - self._start

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        try:
            return self._file.seek(offset + self._start * (whence == io.SEEK_SET), whence) - self._start
        except (OSError, ValueError):  # a damaged header sent FFmpeg before the start
            return -1


def open_container(file: BinaryIO, start: int = 0) -> Any:
    try:
        # With no protocol allowed, a playlist cannot open another file or a connection.
        options = {"protocol_whitelist": "none"}
        return av.open(_Unnamed(file, start), "r", container_options=options, **_LENIENT_TAGS)
    except av.FFmpegError as error:
        raise AudioError(
            f"it is not audio or video, or its index is missing ({first_line(error)}). "
            "Give a whole recording, such as WAV, MP3 or MP4"
        ) from error


def next_ogg_link(file: BinaryIO, after: int) -> int | None:
    """Where the next of several Ogg files joined end to end starts. FFmpeg stops at one with another rate."""
    file.seek(after)
    found = file.read(4 * _MAX_OGG_PAGE).find(_OGG_FIRST_PAGE)
    return None if found < 0 else after + found


def is_cut_short(file: BinaryIO, header: bytes) -> bool:
    """For WAV and Ogg, where FFmpeg takes whatever is there for the whole."""
    size = file.seek(0, io.SEEK_END)
    if header.startswith(b"RIFF"):
        stated = int.from_bytes(header[4:8], "little")
        return stated > size and all(abs(stated - unknown) > 256 for unknown in _UNKNOWN_WAV_SIZES)
    if header.startswith(_OGG_PAGE):
        file.seek(max(size - _MAX_OGG_PAGE, 0))
        last_page = file.read().rpartition(_OGG_PAGE)[2]
        return not (last_page and last_page[0] & _OGG_LAST_PAGE_FLAG)
    return False


def declared_seconds(container: Any, stream: Any) -> float | None:
    """None where FFmpeg only guesses the length, from the bit rate or from another stream."""
    name, alone = container.format.name, len(container.streams) == 1
    if name in ("aac", "ac3", "eac3", "amr") or (name == "asf" and not alone):
        return None
    if name == "mp3" and not stream.start_time:  # one with a header that counts its frames also states a delay
        return None
    # Ogg and Matroska state where the stream ends, not how long it is.
    late = max(container.start_time or 0, 0) / av.time_base if name == "ogg" or "matroska" in name else 0
    if stream.duration:
        return float(stream.duration * stream.time_base) - late
    if container.duration and alone:
        return container.duration / av.time_base - late
    try:
        hours, minutes, seconds = map(float, stream.metadata.get("DURATION", "").split(":"))
    except ValueError:
        return None
    return 3600 * hours + 60 * minutes + seconds - late
