"""Holes in an MP3. Its frames carry no times, so skipping a hole would make every later time early.

FFmpeg splits the bytes into packets, and puts whatever is not a frame at the front of the next one. So a hole is a run
of packets that do not start as a frame does, and their positions give its size."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import av

from whisper_spec.audio.part import HEAD_BYTES, Part, PartFile, open_container
from whisper_spec.errors import AudioError

_FRAME_START = re.compile(rb"\xff[\xe2-\xff][\x10-\xef]")
_MAX_FRAME_BYTES = 2881
_MAX_PADDING_BYTES = 4  # by which frames of one bit rate differ
_RUN_FRAMES = 5  # noise often holds one frame's header, and never this many in step
_GRID_TOLERANCE_BYTES = 1.5  # padding keeps constant-rate frames within a byte of their places
_XING = re.compile(rb"(?:Xing|Info)\0\0\0[\x03\x07\x0b\x0f](?P<frames>....)(?P<bytes>....)", re.DOTALL)
_VBRI = re.compile(rb"VBRI......(?P<bytes>....)(?P<frames>....)", re.DOTALL)


class Damage(NamedTuple):
    """Sound that could not be decoded, in any format."""

    seconds: float = 0.0  # how much of it the later frames' times leave out, as far as is known
    shifts_times: bool = False


def starts_with_frames(part: Part, position: int) -> bool:
    if not _FRAME_START.match(part.read(position, 3)):
        return False
    try:
        with open_container(PartFile(part.cut(position, 8 * _MAX_FRAME_BYTES)), format_whitelist="mp3") as container:
            return sum(map(_is_frame, islice(container.demux(audio=0), _RUN_FRAMES))) == _RUN_FRAMES
    except (AudioError, av.FFmpegError):
        return False


def stated_totals(part: Part) -> tuple[int, int]:
    """The numbers of frames and bytes in a Xing, Info or VBRI header, or zeros. FFmpeg tells only a rounded length."""
    head = part.read(part.skip_tags(0), HEAD_BYTES)
    totals = _XING.search(head) or _VBRI.search(head)
    return (int.from_bytes(totals["frames"]), int.from_bytes(totals["bytes"])) if totals else (0, 0)


def frames_and_damage(packets: Iterator[Any], part: Part) -> Iterator[Any]:
    """The packets that are whole frames, with a `Damage` for each hole. Only a file with a hole gets a second pass."""
    holes: dict[range, Damage] = {}
    for item in _frames_and_holes(packets, part):
        if isinstance(item, range):
            holes = holes or _measure_holes(part)
            yield holes.get(item, Damage())
        else:
            yield item


def _is_frame(packet: Any) -> bool:
    return 0 < packet.size <= _MAX_FRAME_BYTES and bool(_FRAME_START.match(packet))


def _frames_and_holes(packets: Iterator[Any], part: Part) -> Iterator[Any]:
    """A hole is a range of bytes. It is empty for damage before the first frame or after the last."""
    held, held_start = None, 0  # a frame is known to be whole only when the next one follows it
    is_in_hole = False
    for start, packet in _without_tags(packets, part):
        if not _is_frame(packet):
            is_in_hole = True
            continue
        if is_in_hole:
            yield range(held_start, start) if held else range(0)
        elif held:
            yield held
        held, held_start, is_in_hole = packet, start, False
    if held:
        yield held
    if is_in_hole:
        yield range(0)


def _without_tags(packets: Iterator[Any], part: Part) -> Iterator[tuple[int, Any]]:
    """Each packet, after its position. Radio streams and joined files have tags between their frames."""
    end = tags_end = 0
    for packet in packets:
        start = packet.pos or end
        end = start + packet.size
        if start >= tags_end and not _is_frame(packet):
            tags_end = _end_of_tags(part, start)
        if start < tags_end < end:
            frame = av.Packet(bytes(packet)[tags_end - start :])
            frame.stream, frame.duration = packet.stream, packet.duration
            yield tags_end, frame
        elif tags_end <= start < end:
            yield start, packet


def _end_of_tags(part: Part, position: int) -> int:
    """With the padding around them, or 0 if none start here. More zeros before them than a frame holds are a hole."""
    start = position + part.cut(position, _MAX_FRAME_BYTES).skip_padding(0)
    end = part.skip_tags(start)
    return part.skip_padding(end) if end > start else 0


def _measure_holes(part: Part) -> dict[range, Damage]:
    holes, sizes, seconds = [], [], 0.0
    with open_container(PartFile(part)) as container:
        stream = container.streams.audio[0]
        for item in _frames_and_holes(container.demux(stream), part):
            if not isinstance(item, range):
                sizes.append(item.size)
                seconds += float((item.duration or 0) * stream.time_base)
            elif item:
                holes.append(item)
    if not seconds:
        return {}

    frame_seconds = seconds / len(sizes)
    whole_sizes = sizes[:-1] or sizes  # the last frame may be cut short
    frame_bytes = sum(whole_sizes) / len(whole_sizes)
    is_constant = max(whole_sizes) - min(whole_sizes) <= _MAX_PADDING_BYTES
    if is_constant:  # a bit rate is a whole number of kbit/s
        frame_bytes = max(round(8 * frame_bytes / frame_seconds, -3), 1000) * frame_seconds / 8

    stated_frames, stated_bytes = stated_totals(part)
    n_missing_bytes = stated_bytes - (part.size - part.skip_tags(0))
    if len(holes) == 1 and n_missing_bytes <= 0 and stated_frames >= len(sizes):  # it holds every missing frame
        return {holes[0]: Damage((stated_frames - len(sizes)) * frame_seconds)}

    measured = {}
    for hole in holes:
        n_frames = round(len(hole) / frame_bytes)
        is_on_grid = is_constant and abs(len(hole) - n_frames * frame_bytes) < _GRID_TOLERANCE_BYTES
        # Removing whole frames leaves the rest on the grid.
        is_exact = is_on_grid and n_missing_bytes <= frame_bytes
        measured[hole] = Damage(n_frames * frame_seconds, shifts_times=not is_exact)
    return measured
