"""Splitting a file into the recordings that were joined end to end to make it. Most files hold one."""

from collections.abc import Callable, Iterator

from whisper_spec.audio.layout.chunks import CHUNK_FORMATS, au_part, chunked_part
from whisper_spec.audio.layout.endings import find_end
from whisper_spec.audio.layout.file_bytes import FileBytes
from whisper_spec.audio.layout.mp3 import mp3_part
from whisper_spec.audio.layout.mp3_frames import starts_run
from whisper_spec.audio.layout.part import Part
from whisper_spec.audio.layout.signatures import kind_at, skip_tags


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
