"""Random access to an open file."""

import io
import re
from collections.abc import Iterator
from typing import BinaryIO, Literal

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
