"""A file's bytes, one recording among them, and that recording shown to a decoder as a file of its own."""

import io
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import BinaryIO, Literal

Piece = range | bytes  # a stretch of the file, or bytes that replace one
ByteOrder = Literal["little", "big"]

_BLOCK_BYTES = 1 << 18
_OVERLAP_BYTES = 64  # more than any pattern, so that none is split between two blocks


class FileBytes:
    """Every read says where, so several readers can share the file."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        file.seek(0, io.SEEK_END)
        self.size = file.tell()

    def read(self, position: int, n_bytes: int) -> bytes:
        if not 0 <= position < self.size:
            return b""
        self._file.seek(position)
        return self._file.read(n_bytes)

    def number(self, position: int, n_bytes: int, order: ByteOrder) -> int:
        return int.from_bytes(self.read(position, n_bytes), order)

    def find_all(self, pattern: re.Pattern[bytes], start: int, end: int) -> Iterator[int]:
        """Where each match starts, in order."""
        for block_start in range(start, end, _BLOCK_BYTES):
            n_bytes = min(_BLOCK_BYTES, end - block_start)
            block = self.read(block_start, n_bytes + _OVERLAP_BYTES)
            for match in pattern.finditer(block):
                if match.start() < n_bytes:
                    yield block_start + match.start()


@dataclass(frozen=True)
class Hole:
    """Damaged bytes that were left out of a part."""

    position: int  # among the part's bytes
    seconds: float
    is_exact: bool


@dataclass(frozen=True)
class Part:
    pieces: Sequence[Piece]
    end: int  # in the file: where the next part starts
    is_cut_short: bool = False
    sound_bytes: int | None = None  # given where the header had it wrong
    holes: Sequence[Hole] = ()


class PartFile:
    """A part as a file of its own. It has no name, so FFmpeg goes by the content alone."""

    def __init__(self, file: FileBytes, part: Part) -> None:
        self._file = file
        self._pieces = part.pieces
        self._starts = list(accumulate(map(len, part.pieces), initial=0))
        self._size = self._starts[-1]
        self._position = 0

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}
        position = origins[whence] + offset
        if not 0 <= position < 2**63:  # a damaged header sent FFmpeg there
            return -1
        self._position = position
        return position

    def read(self, n_bytes: int) -> bytes:
        result = b""
        while more := self._read_from_one_piece(n_bytes - len(result)):
            result += more
            self._position += len(more)
        return result

    def _read_from_one_piece(self, n_bytes: int) -> bytes:
        if n_bytes <= 0 or self._position >= self._size:
            return b""
        index = bisect_right(self._starts, self._position) - 1
        offset = self._position - self._starts[index]
        wanted = self._pieces[index][offset : offset + n_bytes]
        if isinstance(wanted, bytes):
            return wanted
        return self._file.read(wanted.start, len(wanted))
