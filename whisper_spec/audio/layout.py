"""Where each recording in a file ends: files may be joined end to end, and a header may state too little sound.

FFmpeg cannot say. Given joined files, its demuxers either stop with no error, or decode the second file with the
first one's parameters, or mistake the first one's length. So each recording is handed to it alone."""

import re
import sys
from collections.abc import Callable, Iterator
from typing import NamedTuple

import av

from whisper_spec.audio import mp3
from whisper_spec.audio.part import HEAD_BYTES, ID3V2, ByteOrder, Part, PartFile, open_container
from whisper_spec.errors import AudioError

# Each is long enough not to turn up by chance in hours of sound, and opens with a fixed byte, which searches fast.
_PATTERNS = {
    "wav": rb"RIFF....WAVE",
    "rifx": rb"RIFX....WAVE",
    "rf64": rb"RF64....WAVE",
    "bw64": rb"BW64....WAVE",
    "w64": rb"riff\x2e\x91\xcf\x11\xa5\xd6\x28\xdb",
    "aiff": rb"FORM....AIF[FC]",
    "caf": rb"caff\0\x01\0\0desc",
    "au": rb"\.snd\0\0......\0\0\0",
    "sphere": rb"NIST_1A\n",
    "flac": rb"fLaC[\0\x80]\0\0\x22",
    "ogg": rb"OggS\0\x02\0\0\0\0\0\0\0\0",
    "amr": rb"#!AMR(?:-WB)?\n",
    "asf": rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11\xa6\xd9",
    "avi": rb"RIFF....AVI ",
    "flv": rb"FLV\x01.\0\0\0\x09\0\0\0\0",
    "nut": rb"nut/multimedia container\0",
    "tta": rb"TTA1\x01\0.\0[\x08\x10\x18]\0",
    "matroska": rb"\x1a\x45\xdf\xa3.{1,40}?\x42\x82.{1,8}?(?:matroska|webm)",
    "mp4": rb"\0\0\0.ftyp",
    "mp3": rb"\xff[\xe2-\xff].{11,34}?(?:Xing\0\0\0|Info\0\0\0|VBRI\0\x01)",
}
_SIGNATURES = {kind: re.compile(pattern, re.DOTALL) for kind, pattern in _PATTERNS.items()}
_ANY_START = re.compile(b"|".join([*_PATTERNS.values(), ID3V2.pattern]), re.DOTALL)
_LATER_OGG_PAGE = re.compile(rb"OggS\0[^\x02]")  # each stream of one file opens with a first page
_MAX_PACKET_BYTES = 65_536
_OGG_LAST_PAGE_FLAG = 4

_UNKNOWN_SIZES = (0, 0x7F000000, 0x7FFFF000, 0x7FFFFFFF, 0xFFFFFFFF, 2**63, 2**64)  # left by writing to a pipe
_MAX_SLACK_BYTES = 32  # fewer stray bytes than this are a writer's miscount
_MAX_CHUNKS = 1000
_MAX_TRAILER_BYTES = 1 << 22  # room for cover art
_CHUNK_NAME = re.compile(rb"[A-Za-z_][ -~]{3}")
_TRAILER_START = re.compile(rb"LIST|list|[iI][dD]3[ \x02-\x04]|APETAGEX|TAG|cue |bext|iXML|_PMX|ANNO|NAME|MARK|info")


class _ChunkFormat(NamedTuple):
    order: ByteOrder
    header_bytes: int = 12
    name_bytes: int = 4
    size_bytes: int = 4
    alignment: int = 2
    counts_header: bool = False  # whether a chunk's size includes its name and size
    has_file_size: bool = True  # whether the whole file is itself a chunk
    sound_size_field: slice | None = None  # where that is not in the sound's own chunk


_CHUNK_FORMATS = {
    "wav": _ChunkFormat("little"),
    "rifx": _ChunkFormat("big"),
    "rf64": _ChunkFormat("little", has_file_size=False, sound_size_field=slice(28, 36)),
    "bw64": _ChunkFormat("little", has_file_size=False, sound_size_field=slice(28, 36)),
    "w64": _ChunkFormat("little", header_bytes=40, name_bytes=16, size_bytes=8, alignment=8, counts_header=True),
    "aiff": _ChunkFormat("big"),
    "caf": _ChunkFormat("big", header_bytes=8, size_bytes=8, alignment=1, has_file_size=False),
}


class _Chunk(NamedTuple):
    name: bytes
    size_field: slice
    counted_from: int
    body: int
    end: int
    padded_end: int


def split_into_parts(file: Part) -> Iterator[Part]:
    """The recordings that were joined to make the file. Most files hold one."""
    while file.size:
        content = file.cut(file.skip_tags(0))
        kind = _kind_at(content, 0)
        if kind in _CHUNK_FORMATS:
            part = _chunked_part(content, kind)
        elif kind == "au":
            part = _au_part(content)
        else:
            part = _first_part(file, kind)
        yield part
        file = file.cut(file.skip_tags(part.start + part.size - file.start))


def _kind_at(file: Part, position: int) -> str | None:
    head = file.read(position, HEAD_BYTES)
    return next((kind for kind, signature in _SIGNATURES.items() if signature.match(head)), None)


def _starts_file(file: Part, position: int, after: str | None = None) -> bool:
    """after: the kind of file that comes before. More frames after an MP3 are more of it."""
    return bool(_kind_at(file, position)) or (after != "mp3" and mp3.starts_with_frames(file, position))


def _first_part(file: Part, kind: str | None) -> Part:
    start = file.skip_tags(0)
    stated_end = _STATED_ENDS[kind](file, start) if kind in _STATED_ENDS else 0
    if start < stated_end <= file.size:
        following = file.skip_tags(stated_end)
        if following == file.size or _starts_file(file, following, after=kind):
            return file.cut(0, stated_end)

    if kind not in (None, "mp3", "flac", "ogg"):  # these may hold files of other kinds
        end = file.find(_SIGNATURES[kind], start + 1)
        return file.cut(0, end, is_cut_short=stated_end > end)
    part = file.cut(0, _find_any_file(file, start, kind))
    # FFmpeg takes an Ogg's length from whatever page comes last, and so misses truncation.
    return part.cut(0, is_cut_short=kind == "ogg" and not _ogg_end(part, start))


def _find_any_file(file: Part, start: int, kind: str | None) -> int:
    """The search is slow. It starts after the header, which may quote another, as a FLAC's does that of its WAV."""
    if kind == "ogg":
        start = file.find(_LATER_OGG_PAGE, start)
    else:
        try:
            with open_container(PartFile(file), fflags="+noparse+nofillin", probesize="32") as container:
                kind = container.format.name
                start = next(container.demux(audio=0)).pos or start
        except (AudioError, av.FFmpegError, IndexError):  # opening it for its sound reports this
            pass
    if kind not in ("mp3", "flac", "ogg"):
        return file.size
    for position in file.find_all(_ANY_START, start + HEAD_BYTES):
        if _starts_file(file, file.skip_tags(position), after=kind):
            return position
    return file.size


def _mp4_end(file: Part, start: int) -> int:
    end = start
    while end == start or not _kind_at(file, end):
        name = file.read(end + 4, 4)
        size = file.number(end + 8, 8) if file.number(end, 4) == 1 else file.number(end, 4)
        is_junk = end + size > file.size and name not in (b"ftyp", b"mdat")
        if is_junk or not name.isalnum() or file.skip_tags(end) > end:
            break
        if size < 8:  # zero means "to the end"
            return 0
        end += size
    return end


def _avi_end(file: Part, start: int) -> int:
    end = start
    while end == start or file.read(end + 8, 4) == b"AVIX":
        size = file.number(end + 4, 4, "little")
        if size in (0, 0xFFFFFFFF):
            return 0
        end += 8 + size
    return end


def _matroska_end(file: Part, start: int) -> int:
    end = start
    for name in (b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"):  # the header, and then the segment
        n_size_bytes = 9 - file.number(end + 4, 1).bit_length()
        unknown = (1 << 7 * n_size_bytes) - 1
        size = file.number(end + 4, n_size_bytes) & unknown
        if size in (0, unknown) or file.read(end, 4) != name:
            return 0
        end += 4 + n_size_bytes + size
    return end


def _ogg_end(file: Part, start: int) -> int:
    end = file.find(_SIGNATURES["ogg"], file.find(_LATER_OGG_PAGE, start))
    pages = list(file.cut(0, end).find_all(_LATER_OGG_PAGE, max(end - _MAX_PACKET_BYTES, start)))
    if not pages or not file.number(pages[-1] + 5, 1) & _OGG_LAST_PAGE_FLAG:
        return 0
    sizes = file.read(pages[-1] + 27, file.number(pages[-1] + 26, 1))
    return pages[-1] + 27 + len(sizes) + sum(sizes)


def _flac_end(file: Part, start: int) -> int:
    """The next FLAC or the end of the file, if the last frame lies just before that."""
    end = file.find(_SIGNATURES["flac"], start + 1)
    block_samples = file.number(start + 10, 2) or 1
    max_frame_bytes = file.number(start + 15, 3) or _MAX_PACKET_BYTES
    last_frame = (file.number(start + 21, 5) % 2**36 - 1) // block_samples
    if not 0 <= last_frame <= sys.maxunicode:
        return 0
    number = chr(last_frame).encode(errors="surrogatepass")  # FLAC codes it as UTF-8 does
    header = re.compile(rb"\xff\xf8.." + re.escape(number), re.DOTALL)
    return end if file.cut(0, end).find(header, max(end - max_frame_bytes, start)) < end else 0


# These save searching a whole film. Each gives 0 for a file that states no end, as when it was written live.
_STATED_ENDS: dict[str | None, Callable[[Part, int], int]] = {
    "mp3": lambda file, start: start + mp3.stated_totals(file)[1],
    "mp4": _mp4_end,
    "avi": _avi_end,
    "matroska": _matroska_end,
    "ogg": _ogg_end,
    "flac": _flac_end,
}


def _au_part(file: Part) -> Part:
    """Sun's format has no chunks: all that follows its header is sound."""
    end = file.find(_SIGNATURES["au"], 1)
    is_stale = file.number(4, 4) + file.number(8, 4) < end
    return file.cut(0, end, header=file.read(0, 8) + b"\xff" * 4 if is_stale else b"")


def _chunked_part(file: Part, kind: str) -> Part:
    """WAV and its relatives have one chunk of sound, whose size a recorder that stops suddenly never corrects.
    FFmpeg's `ignore_length` is for WAV alone, and plays the tags after the sound, so the size is corrected here."""
    form = _CHUNK_FORMATS[kind]
    sound = _find_sound(file, form)
    if sound is None:
        return file
    whole = _chunk_at(file, 0, form)

    for position in (sound.end, sound.padded_end):  # writers leave the padding out, or fill it with anything
        end = _end_of_trailer(file, position, form) if sound.end <= file.size else None
        # A WAV may hold MP3, and then more frames are more of its sound.
        if end and not (mp3.starts_with_frames(file, end) and mp3.starts_with_frames(file, sound.body)):
            lacks_chunks = kind == "wav" and _overruns(whole, file.size + 8)  # some writers count the first 8 bytes
            return file.cut(0, end, is_cut_short=lacks_chunks)

    part = file.cut(0, file.find(_SIGNATURES[kind], sound.body))
    if _overruns(sound, part.size):
        return part.cut(0, is_cut_short=True)
    sound_end = _start_of_trailer(part, sound.body, form)
    header = bytearray(file.read(0, sound.body))
    for chunk in (whole, sound) if form.has_file_size else (sound,):
        n_bytes = len(header[chunk.size_field])
        size = min(sound_end - chunk.counted_from, 256**n_bytes - 1)  # FFmpeg takes the largest for "to the end"
        header[chunk.size_field] = size.to_bytes(n_bytes, form.order)
    return part.cut(0, header=bytes(header), sound_bytes=sound_end - sound.body)


def wav_ends_with_sound(head: Part) -> bool:
    """Whether a WAV's header promises no chunk after its sound. Whatever follows is then more sound."""
    form = _CHUNK_FORMATS["wav"]
    sound = _find_sound(head, form)
    return sound is not None and _chunk_at(head, 0, form).end <= sound.padded_end


def _overruns(chunk: _Chunk, end: int) -> bool:
    is_unknown = any(abs(chunk.end - chunk.counted_from - unknown) <= 256 for unknown in _UNKNOWN_SIZES)
    return chunk.end > end and not is_unknown


def _chunk_at(file: Part, position: int, form: _ChunkFormat, size_field: slice | None = None) -> _Chunk:
    body = position + form.name_bytes + form.size_bytes
    size_field = size_field or slice(position + form.name_bytes, body)
    size = file.number(size_field.start, size_field.stop - size_field.start, form.order)
    counted_from = position if form.counts_header else body
    end = max(counted_from + size, body)
    return _Chunk(file.read(position, 4), size_field, counted_from, body, end, end + -size % form.alignment)


def _find_sound(file: Part, form: _ChunkFormat) -> _Chunk | None:
    position = form.header_bytes
    for _ in range(_MAX_CHUNKS):
        chunk = _chunk_at(file, position, form)
        if chunk.body > file.size:
            break
        if chunk.name in (b"data", b"SSND"):
            return _chunk_at(file, position, form, form.sound_size_field)
        position = chunk.padded_end
    return None


def _end_of_trailer(file: Part, position: int, form: _ChunkFormat) -> int | None:
    """Past chunks, tags and padding, to the next recording or the end. None if anything else lies between."""
    has_trailer = False
    for _ in range(_MAX_CHUNKS):
        if _starts_file(file, position):
            return position
        after_padding = file.skip_padding(position)
        if _kind_at(file, after_padding - 3) == "mp4":  # it opens with zeros
            return after_padding - 3
        after_tags = file.skip_tags(after_padding)
        if file.size - after_tags < _MAX_SLACK_BYTES:
            break
        if after_tags > position:
            position = after_tags
            continue
        chunk = _chunk_at(file, position, form)
        has_trailer = has_trailer or bool(_TRAILER_START.match(chunk.name))
        if chunk.end > file.size or not _CHUNK_NAME.match(chunk.name):  # more sound, or tags that were cut short
            return file.size if has_trailer else None
        position = chunk.end
    return file.size


def _start_of_trailer(part: Part, start: int, form: _ChunkFormat) -> int:
    """Where sound of unknown length gives way to tags."""
    for position in part.find_all(_TRAILER_START, max(start, part.size - _MAX_TRAILER_BYTES)):
        first_end = part.skip_tags(position)
        if first_end == position:
            first_end = _chunk_at(part, position, form).end
        # Loud sound spells a name now and then, but is not followed by a size that leads to the end.
        if first_end <= part.size and _end_of_trailer(part, first_end, form) == part.size:
            return position
    return part.size
