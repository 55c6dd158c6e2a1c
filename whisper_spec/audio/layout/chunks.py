"""WAV and its relatives: one chunk of sound, whose size a recorder that stops suddenly never corrects."""

import re
from dataclasses import dataclass

from whisper_spec.audio.layout.mp3_frames import starts_run
from whisper_spec.audio.layout.part import ByteOrder, FileBytes, Part, Piece
from whisper_spec.audio.layout.signatures import find_next, kind_at, skip_tags, skip_zeros

_UNKNOWN_SIZES = (0, 0x7F000000, 0x7FFFF000, 0x7FFFFFFF, 0xFFFFFFFF, 2**63, 2**64)  # left by writing to a pipe
_RF64_SIZE_OFFSET = 28  # of the sound's size, which lies in the ds64 chunk
_MAX_SLACK_BYTES = 32  # fewer stray bytes than this are a writer's miscount
_MAX_CHUNKS = 1000
_MAX_TRAILER_BYTES = 1 << 22  # room for cover art
_NOT_ERASED = re.compile(rb"[^\xff]")
_CHUNK_NAME = re.compile(rb"[A-Za-z_][ -~]{3}")
_TRAILER_START = re.compile(rb"LIST|list|[iI][dD]3[ \x02-\x04]|APETAGEX|TAG|cue |bext|iXML|_PMX|ANNO|NAME|MARK|info")


@dataclass(frozen=True)
class ChunkFormat:
    order: ByteOrder
    header_bytes: int = 12
    sound_name: bytes = b"data"
    name_bytes: int = 4
    size_bytes: int = 4
    alignment: int = 2
    counts_header: bool = False  # whether a chunk's size includes its name and size
    has_file_size: bool = True  # whether the whole file is itself a chunk
    has_ds64: bool = False


CHUNK_FORMATS = {
    "wav": ChunkFormat("little"),
    "rifx": ChunkFormat("big"),
    "rf64": ChunkFormat("little", has_file_size=False, has_ds64=True),
    "bw64": ChunkFormat("little", has_file_size=False, has_ds64=True),
    "w64": ChunkFormat("little", header_bytes=40, name_bytes=16, size_bytes=8, alignment=8, counts_header=True),
    "aiff": ChunkFormat("big", sound_name=b"SSND"),
    "caf": ChunkFormat("big", header_bytes=8, size_bytes=8, alignment=1, has_file_size=False),
}


@dataclass(frozen=True)
class _Chunk:
    name: bytes
    size_field: range
    counted_from: int
    body: int
    end: int
    padded_end: int


def chunked_part(file: FileBytes, start: int, kind: str) -> Part:
    form = CHUNK_FORMATS[kind]
    sound = _find_sound(file, start, form)
    if sound is None:
        return Part([range(start, file.size)], file.size)

    end = _end_of_trailer(file, sound, form)
    if end is not None:
        is_cut_short = kind == "wav" and _overruns(file.number(start + 4, 4, form.order), file.size - start)
        return Part([range(start, end)], end, is_cut_short)

    end = find_next(file, kind, sound.body)
    stated_size = sound.end - sound.counted_from
    if _overruns(stated_size, end - sound.counted_from):
        return Part([range(start, end)], end, is_cut_short=True)

    sound_end = _start_of_trailer(file, sound.body, end, form)
    sizes = {}
    if form.has_file_size:
        outer = _chunk_at(file, start, form)
        sizes[outer.size_field] = sound_end - outer.counted_from
    sizes[sound.size_field] = sound_end - sound.counted_from
    pieces = _with_sizes(range(start, sound_end), sizes, form.order)
    return Part(pieces, end, sound_bytes=sound_end - sound.body)


def au_part(file: FileBytes, start: int) -> Part:
    """Sun's format has no chunks: all that follows its header is sound."""
    end = find_next(file, "au", start + 1)
    body = start + file.number(start + 4, 4, "big")
    size_field = range(start + 8, start + 12)
    stated_size = file.number(size_field.start, len(size_field), "big")
    if body + stated_size >= end:
        return Part([range(start, end)], end)
    return Part(_with_sizes(range(start, end), {size_field: end - body}, "big"), end)


def wav_ends_with_sound(head: FileBytes) -> bool:
    """Whether a WAV's header promises no chunk after its sound. Whatever follows is then more sound."""
    form = CHUNK_FORMATS["wav"]
    sound = _find_sound(head, 0, form)
    return sound is not None and _chunk_at(head, 0, form).end <= sound.padded_end


def _overruns(stated: int, present: int) -> bool:
    is_unknown = any(abs(stated - unknown) <= 256 for unknown in _UNKNOWN_SIZES)
    return stated > present and not is_unknown


def _chunk_at(file: FileBytes, position: int, form: ChunkFormat, size_field: range | None = None) -> _Chunk:
    body = position + form.name_bytes + form.size_bytes
    size_field = size_field or range(position + form.name_bytes, body)
    size = file.number(size_field.start, len(size_field), form.order)
    counted_from = position if form.counts_header else body
    end = max(counted_from + size, body)
    padding = -size % form.alignment
    return _Chunk(file.read(position, 4), size_field, counted_from, body, end, end + padding)


def _find_sound(file: FileBytes, start: int, form: ChunkFormat) -> _Chunk | None:
    position = start + form.header_bytes
    for _ in range(_MAX_CHUNKS):
        chunk = _chunk_at(file, position, form)
        if chunk.body > file.size:
            return None
        if chunk.name == form.sound_name and form.has_ds64:
            size_start = start + _RF64_SIZE_OFFSET
            return _chunk_at(file, position, form, range(size_start, size_start + 8))
        if chunk.name == form.sound_name:
            return chunk
        position = chunk.padded_end
    return None


def _end_of_trailer(file: FileBytes, sound: _Chunk, form: ChunkFormat) -> int | None:
    """Where the recording ends, if the sound's size is right."""
    if sound.end > file.size:
        return None
    for position in (sound.end, sound.padded_end):  # writers leave the padding out, or fill it with anything
        end = _skip_trailer(file, position, form)
        if end is None:
            continue
        is_more_sound = starts_run(file, end) and starts_run(file, sound.body)  # a WAV may hold MP3
        return None if is_more_sound else end
    return None


def _skip_trailer(file: FileBytes, position: int, form: ChunkFormat) -> int | None:
    """Past chunks, tags and padding, to the next recording or the end. None if anything else lies between."""
    has_trailer = False
    for _ in range(_MAX_CHUNKS):
        if kind_at(file, position):  # an MP4 opens with zeros, so this comes before skipping any
            return position
        after_zeros = skip_zeros(file, position)
        after_tags = skip_tags(file, after_zeros)
        if file.size - after_tags < _MAX_SLACK_BYTES:
            return file.size
        if kind_at(file, after_zeros - 3) == "mp4":
            return after_zeros - 3
        if after_tags > position:
            position = after_tags
            continue
        if starts_run(file, position):
            return position
        if _is_erased(file, position):
            return file.size

        chunk = _chunk_at(file, position, form)
        is_known = bool(_TRAILER_START.match(chunk.name))
        if is_known and chunk.end > file.size:  # tags that were cut short
            return file.size
        if chunk.end > file.size or not _CHUNK_NAME.match(chunk.name):
            return file.size if has_trailer else None
        has_trailer = has_trailer or is_known
        position = chunk.end
    return file.size


def _is_erased(file: FileBytes, position: int) -> bool:
    """Whether the rest is 0xFF, as flash memory that a recorder reserved and never used."""
    if file.read(position, 1) != b"\xff":
        return False
    return next(file.find_all(_NOT_ERASED, position, file.size), None) is None


def _start_of_trailer(file: FileBytes, start: int, end: int, form: ChunkFormat) -> int:
    """Where sound of unknown length gives way to tags."""
    for position in file.find_all(_TRAILER_START, max(start, end - _MAX_TRAILER_BYTES), end):
        first_end = skip_tags(file, position)
        if first_end == position:
            first_end = _chunk_at(file, position, form).end
        # Loud sound spells a name now and then, but is not followed by a size that leads to the end.
        if first_end <= end and _skip_trailer(file, first_end, form) == end:
            return position
    return end


def _with_sizes(whole: range, sizes: dict[range, int], order: ByteOrder) -> list[Piece]:
    """sizes: the number to show in each field, in the file's order."""
    pieces: list[Piece] = []
    position = whole.start
    for field, size in sizes.items():
        largest = 256 ** len(field) - 1  # which FFmpeg takes to mean "to the end"
        pieces.append(range(position, field.start))
        pieces.append(min(size, largest).to_bytes(len(field), order))
        position = field.stop
    pieces.append(range(position, whole.stop))
    return pieces
