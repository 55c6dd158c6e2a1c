"""A stretch of a file's bytes, which FFmpeg can open as a file of its own."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO, Literal

import av

from whisper_spec.errors import AudioError, first_line

# Before version 19, PyAV refuses a file whose tags are not UTF-8 unless it is given this. From 19 on it refuses this.
_LENIENT_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
_BLOCK_BYTES = 1 << 18
HEAD_BYTES = 64  # more than any pattern that is searched for
ID3V2 = re.compile(rb"ID3[\x02-\x04]\0.[\0-\x7f]{4}", re.DOTALL)

ByteOrder = Literal["little", "big"]


@dataclass(frozen=True)
class Part:
    """Positions count from its start. Every read says where, so several readers can share the file."""

    file: BinaryIO
    start: int
    size: int
    is_cut_short: bool = False
    header: bytes = b""  # replaces its first bytes, where those state a wrong size
    sound_bytes: int | None = None  # the right size, in that case

    def cut(self, start: int, n_bytes: int | None = None, **facts: Any) -> "Part":
        n_left = self.size - start
        return Part(self.file, self.start + start, n_left if n_bytes is None else min(n_bytes, n_left), **facts)

    def read(self, position: int, n_bytes: int) -> bytes:
        if not 0 <= position < self.size:
            return b""
        self.file.seek(self.start + position)
        stored = self.file.read(min(n_bytes, self.size - position))
        corrected = self.header[position : position + n_bytes]
        return corrected + stored[len(corrected) :]

    def number(self, position: int, n_bytes: int, order: ByteOrder = "big") -> int:
        return int.from_bytes(self.read(position, n_bytes), order)

    def find_all(self, pattern: re.Pattern[bytes], start: int) -> Iterator[int]:
        """Where each match starts, in order."""
        for block_start in range(start, self.size, _BLOCK_BYTES):
            for match in pattern.finditer(self.read(block_start, _BLOCK_BYTES + HEAD_BYTES)):
                if match.start() < _BLOCK_BYTES:
                    yield block_start + match.start()

    def find(self, pattern: re.Pattern[bytes], start: int) -> int:
        """Where the first match starts, or else the end."""
        return next(self.find_all(pattern, start), self.size)

    def skip_tags(self, position: int) -> int:
        """Past the ID3 and APE tags that start here."""
        while n_bytes := _tag_bytes(self.read(position, HEAD_BYTES)):
            position = min(position + n_bytes, self.size)
        return position

    def skip_padding(self, position: int) -> int:
        """Past a run of zeros, or of the 0xFF that fills flash memory which a recorder reserved and never used."""
        filler = self.read(position, 2)
        if not filler.startswith((b"\0", b"\xff\xff")):
            return position
        return self.find(re.compile(b"[^%c]" % filler[0]), position)


def _tag_bytes(head: bytes) -> int:
    if ID3V2.match(head):
        body = head[6] << 21 | head[7] << 14 | head[8] << 7 | head[9]
        footer = 10 if head[5] & 0x10 else 0
        return 10 + body + footer
    if head.startswith(b"APETAGEX"):
        return 32 + int.from_bytes(head[12:16], "little")
    return 128 if head.startswith(b"TAG") else 0


class PartFile:
    """A part as an open file. It has no name, so FFmpeg goes by the content alone."""

    def __init__(self, part: Part) -> None:
        self._part = part
        self._position = 0

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._part.size}
        position = origins[whence] + offset
        if not 0 <= position < 2**63:  # a damaged header sent FFmpeg there
            return -1
        self._position = position
        return position

    def read(self, n_bytes: int) -> bytes:
        data = self._part.read(self._position, n_bytes)
        self._position += len(data)
        return data


def open_container(file: Any, **options: str) -> Any:
    """file: a `PartFile`, or a stream that has only `read`. options: FFmpeg's own."""
    options["protocol_whitelist"] = "none"  # so a playlist cannot open another file or a connection
    try:
        return av.open(file, "r", container_options=options, **_LENIENT_TAGS)
    except av.FFmpegError as error:
        raise AudioError(
            f"it is not audio or video, or its index is missing ({first_line(error)}). "
            "Give a whole recording, such as WAV, MP3 or MP4"
        ) from error
