"""The frames of MPEG audio, layers 1 to 3."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import islice, product

from whisper_spec.audio.layout.part import FileBytes

_MPEG_1 = 3
_SAMPLE_RATES = {_MPEG_1: (44_100, 48_000, 32_000), 2: (22_050, 24_000, 16_000), 0: (11_025, 12_000, 8_000)}
_MPEG_1_KBITS = {
    1: (32, 64, 96, 128, 160, 192, 224, 256, 288, 320, 352, 384, 416, 448),
    2: (32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384),
    3: (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320),
}
_MPEG_2_KBITS = {
    1: (32, 48, 56, 64, 80, 96, 112, 128, 144, 160, 176, 192, 224, 256),
    2: (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160),
    3: (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160),
}
_HEADER_BYTES = 3  # the fourth does not bear on a frame's size
_SYNC = re.compile(rb"\xff(?=[\xe2-\xff][\x10-\xef])")
_RUN_FRAMES = 5  # noise often holds one header, and never this many in step
_BLOCK_BYTES = 1 << 14
_XING_OFFSETS = (13, 21, 36)  # by version and channel count
_XING_HAS_COUNTS = 0b11
_VBRI_OFFSET = 36


@dataclass(frozen=True)
class Frame:
    n_bytes: int
    seconds: float
    bit_rate: int


@dataclass(frozen=True)
class Totals:
    """What a Xing, Info or VBRI frame says of the recording that it opens. Zero where it says nothing."""

    n_frames: int
    n_bytes: int


@cache
def _frames_by_header() -> dict[bytes, Frame]:
    frames = {}
    for version, layer, bit_rate_index, rate_index in product(_SAMPLE_RATES, (1, 2, 3), range(14), range(3)):
        kbits = _MPEG_1_KBITS if version == _MPEG_1 else _MPEG_2_KBITS
        bit_rate = 1000 * kbits[layer][bit_rate_index]
        sample_rate = _SAMPLE_RATES[version][rate_index]
        n_samples = {1: 384, 2: 1152, 3: 1152 if version == _MPEG_1 else 576}[layer]
        slot_bytes = 4 if layer == 1 else 1
        n_slots = n_samples * bit_rate // (8 * slot_bytes * sample_rate)
        for no_checksum, padding, private in product((0, 1), repeat=3):
            second = 0xE0 | version << 3 | (4 - layer) << 1 | no_checksum
            third = (bit_rate_index + 1) << 4 | rate_index << 2 | padding << 1 | private
            n_bytes = (n_slots + padding) * slot_bytes
            frames[bytes((0xFF, second, third))] = Frame(n_bytes, n_samples / sample_rate, bit_rate)
    return frames


def frames_from(file: FileBytes, position: int) -> Iterator[Frame]:
    """The frames that follow one another from here with nothing between."""
    frames = _frames_by_header()
    while True:
        block = file.read(position, _BLOCK_BYTES)
        offset = 0
        while frame := frames.get(block[offset : offset + _HEADER_BYTES]):
            yield frame
            offset += frame.n_bytes
        if not offset:
            return
        position += offset


def starts_run(file: FileBytes, position: int) -> bool:
    if not _SYNC.match(file.read(position, _HEADER_BYTES)):
        return False
    run = list(islice(frames_from(file, position), _RUN_FRAMES))
    lengths = {frame.seconds for frame in run}
    return len(run) == _RUN_FRAMES and len(lengths) == 1


def find_run(file: FileBytes, start: int) -> int | None:
    for position in file.find_all(_SYNC, start, file.size):
        if starts_run(file, position):
            return position
    return None


def totals_at(file: FileBytes, position: int) -> Totals | None:
    """None unless the frame here is one that opens a recording."""
    for offset in _XING_OFFSETS:
        tag = position + offset
        if file.read(tag, 4) not in (b"Xing", b"Info"):
            continue
        flags = file.number(tag + 4, 4, "big")
        if flags & _XING_HAS_COUNTS != _XING_HAS_COUNTS:
            return Totals(0, 0)
        return Totals(n_frames=file.number(tag + 8, 4, "big"), n_bytes=file.number(tag + 12, 4, "big"))
    tag = position + _VBRI_OFFSET
    if file.read(tag, 4) == b"VBRI":
        return Totals(n_frames=file.number(tag + 14, 4, "big"), n_bytes=file.number(tag + 10, 4, "big"))
    return None
