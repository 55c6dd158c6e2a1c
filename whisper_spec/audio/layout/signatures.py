"""How files and tags begin."""

import re

from whisper_spec.audio.layout.part import FileBytes

# Each is long enough not to turn up by chance in hours of sound, and opens with fixed bytes, which search fast.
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
}
SIGNATURES = {kind: re.compile(pattern, re.DOTALL) for kind, pattern in _PATTERNS.items()}

ID3V2 = re.compile(rb"ID3[\x02-\x04]\0.[\0-\x7f]{4}", re.DOTALL)
_ID3V2_HEADER_BYTES = 10
_ID3V2_HAS_FOOTER = 0x10
_ID3V1_BYTES = 128
_APE_HEADER_BYTES = 32
_NOT_ZERO = re.compile(rb"[^\0]")


def kind_at(file: FileBytes, position: int) -> str | None:
    """The kind of file that starts here. MP3 and other bare streams have no signature."""
    head = file.read(position, 64)
    for kind, signature in SIGNATURES.items():
        if signature.match(head):
            return kind
    return None


def find_next(file: FileBytes, kind: str, start: int) -> int:
    """Where the next file of this kind starts, or else the end."""
    return next(file.find_all(SIGNATURES[kind], start, file.size), file.size)


def skip_zeros(file: FileBytes, position: int) -> int:
    if file.read(position, 1) != b"\0":
        return position
    return next(file.find_all(_NOT_ZERO, position, file.size), file.size)


def skip_tags(file: FileBytes, position: int) -> int:
    """Past the ID3 and APE tags that start here."""
    while n_bytes := _tag_bytes(file.read(position, _APE_HEADER_BYTES)):
        position = min(position + n_bytes, file.size)
    return position


def _tag_bytes(head: bytes) -> int:
    if ID3V2.match(head):
        body = head[6] << 21 | head[7] << 14 | head[8] << 7 | head[9]
        footer = _ID3V2_HEADER_BYTES if head[5] & _ID3V2_HAS_FOOTER else 0
        return _ID3V2_HEADER_BYTES + body + footer
    if head.startswith(b"APETAGEX"):
        return _APE_HEADER_BYTES + int.from_bytes(head[12:16], "little")
    if head.startswith(b"TAG"):
        return _ID3V1_BYTES
    return 0
