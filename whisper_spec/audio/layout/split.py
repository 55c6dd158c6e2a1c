"""Splitting a file into the recordings that were joined end to end to make it. Most files hold one."""

import re
import sys
from collections.abc import Callable, Iterator

from whisper_spec.audio.layout.chunks import CHUNK_FORMATS, au_part, chunked_part
from whisper_spec.audio.layout.mp3 import mp3_part
from whisper_spec.audio.layout.mp3_frames import starts_run
from whisper_spec.audio.layout.part import FileBytes, Part
from whisper_spec.audio.layout.signatures import ID3V2, SIGNATURES, find_next, kind_at, skip_tags

_OGG_PAGE = b"OggS\0"
_OGG_HEADER_BYTES = 27
_OGG_LAST_PAGE_FLAG = 4
_MAX_OGG_PAGE_BYTES = 65_536
_MATROSKA_SEGMENT = b"\x18\x53\x80\x67"
_FLAC_STREAMINFO = 8
_MAX_FLAC_FRAME_BYTES = 65_536  # where the header does not say


def split_into_parts(file: FileBytes, is_mp3: Callable[[Part], bool]) -> Iterator[Part]:
    """is_mp3 is asked about bytes with no signature: other formats hold MP3 frames, and an MP3 may open with junk."""
    start = 0
    while start < file.size:
        content = skip_tags(file, start)
        kind = kind_at(file, content)
        rest = Part([range(start, file.size)], file.size)
        if kind in CHUNK_FORMATS:
            part = chunked_part(file, content, kind)
        elif kind == "au":
            part = au_part(file, content)
        elif kind is not None:
            end, is_cut_short = find_end(file, content, kind)
            part = Part([range(start, end)], end, is_cut_short)
        elif starts_run(file, content) or is_mp3(rest):
            part = mp3_part(file, start)
        else:
            part = rest
        yield part
        start = skip_tags(file, part.end)


def find_end(file: FileBytes, start: int, kind: str) -> tuple[int, bool]:
    """Where the recording ends, and whether that is too soon."""
    if kind == "ogg":
        return _ogg_end(file, start)
    if kind == "flac":
        return _flac_end(file, start), False

    stated_end = _STATED_ENDS[kind](file, start) if kind in _STATED_ENDS else None
    if stated_end is not None and stated_end <= file.size:
        following = skip_tags(file, stated_end)
        if following == file.size or kind_at(file, following) or starts_run(file, following):
            return stated_end, False
    end = find_next(file, kind, start + 1)
    return end, stated_end is not None and stated_end > end


def _find_any_file(file: FileBytes, start: int, end: int) -> int:
    """Takes a pass for each signature, so it is kept for a recording that does not end as it should."""
    for signature in SIGNATURES.values():
        end = next(file.find_all(signature, start, end), end)
    for tag in file.find_all(ID3V2, start, end):
        if starts_run(file, skip_tags(file, tag)):
            return tag
    return end


def _flac_end(file: FileBytes, start: int) -> int:
    end = find_next(file, "flac", start + 1)
    if _ends_with_last_frame(file, start, end):
        return end
    return _find_any_file(file, start + 1, end)


def _ends_with_last_frame(file: FileBytes, start: int, end: int) -> bool:
    info = start + _FLAC_STREAMINFO
    block_samples = file.number(info + 2, 2, "big")
    max_frame_bytes = file.number(info + 7, 3, "big") or _MAX_FLAC_FRAME_BYTES
    n_samples = file.number(info + 13, 5, "big") % 2**36
    last_frame = (n_samples - 1) // max(block_samples, 1)
    if not 0 <= last_frame <= sys.maxunicode:
        return False
    number = chr(last_frame).encode(errors="surrogatepass")  # FLAC codes it as UTF-8 does
    header = re.compile(rb"\xff\xf8.." + re.escape(number), re.DOTALL)
    return any(file.find_all(header, max(end - max_frame_bytes, start), end))


def _ogg_end(file: FileBytes, start: int) -> tuple[int, bool]:
    body = start
    while kind_at(file, body) == "ogg":  # each stream of one file has a first page
        body = _ogg_page_end(file, body)
    end = find_next(file, "ogg", body)
    last_page = _last_ogg_page(file, start, end)
    if last_page is None or _ogg_page_end(file, last_page) < end:
        end = _find_any_file(file, body, end)
        last_page = _last_ogg_page(file, start, end)
    if last_page is None:
        return end, True
    flags = file.number(last_page + len(_OGG_PAGE), 1, "big")
    return end, not flags & _OGG_LAST_PAGE_FLAG


def _last_ogg_page(file: FileBytes, start: int, end: int) -> int | None:
    tail_start = max(end - _MAX_OGG_PAGE_BYTES, start)
    offset = file.read(tail_start, end - tail_start).rfind(_OGG_PAGE)
    return None if offset < 0 else tail_start + offset


def _ogg_page_end(file: FileBytes, start: int) -> int:
    table = start + _OGG_HEADER_BYTES
    n_segments = file.number(table - 1, 1, "big")
    return table + n_segments + sum(file.read(table, n_segments))


def _mp4_end(file: FileBytes, start: int) -> int | None:
    position = start
    while position == start or not kind_at(file, position):
        name = file.read(position + 4, 4)
        if not name.isalnum() or skip_tags(file, position) > position:
            break
        size = file.number(position, 4, "big")
        if size == 1:
            size = file.number(position + 8, 8, "big")
        if size < 8:  # zero means "to the end"
            return None
        if position + size > file.size and name not in (b"ftyp", b"mdat"):  # trailing junk: no sound is lost
            break
        position += size
    return position


def _avi_end(file: FileBytes, start: int) -> int | None:
    position = start
    while position == start or file.read(position + 8, 4) == b"AVIX":
        size = file.number(position + 4, 4, "little")
        if size in (0, 0xFFFFFFFF):  # written to a pipe
            return None
        position += 8 + size
    return position


def _matroska_end(file: FileBytes, start: int) -> int | None:
    segment = _ebml_element_end(file, start)
    if segment is None or file.read(segment, 4) != _MATROSKA_SEGMENT:
        return None
    return _ebml_element_end(file, segment)


def _ebml_element_end(file: FileBytes, start: int) -> int | None:
    """For an element with a name of four bytes. None if its size is unknown, as in a live recording."""
    size_start = start + 4
    n_size_bytes = 9 - file.number(size_start, 1, "big").bit_length()
    unknown = (1 << 7 * n_size_bytes) - 1
    size = file.number(size_start, n_size_bytes, "big") & unknown
    if size in (0, unknown):
        return None
    return size_start + n_size_bytes + size


_STATED_ENDS = {"mp4": _mp4_end, "avi": _avi_end, "matroska": _matroska_end}
