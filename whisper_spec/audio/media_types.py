"""Which files of a folder are taken for recordings. A file that is named outright is always tried."""

from pathlib import Path

_SUFFIXES = """
3g2 3gp aac ac3 aif aifc aiff amr ape asf au avi awb caf dts eac3 flac flv gsm m2ts m4a m4b m4v mka mkv mov mp2 mp3
mp4 mpeg mpg mpga mts mxf oga ogg ogv opus rf64 sph spx ts vob voc w64 wav wave weba webm wma wmv wv
"""
MEDIA_SUFFIXES = frozenset(f".{suffix}" for suffix in _SUFFIXES.split())


def is_media(relative_path: Path) -> bool:
    """Hidden files are not: macOS leaves a `._talk.mp3` beside each recording."""
    hidden = any(part.startswith(".") for part in relative_path.parts)
    return relative_path.suffix.lower() in MEDIA_SUFFIXES and not hidden
