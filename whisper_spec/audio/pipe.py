"""Sound from a pipe, as it comes: raw PCM, or a container that is read with no seeking."""

import io
import os
from collections.abc import Iterator

import av
import numpy as np

from whisper_spec.audio.features import Samples
from whisper_spec.audio.files import Timeline
from whisper_spec.audio.layout import wav_ends_with_sound
from whisper_spec.audio.part import Part, open_container
from whisper_spec.audio.resampler import Resampler
from whisper_spec.audio.tracks import ffmpeg_track
from whisper_spec.errors import AudioError, first_line

_READ_BYTES = 2**16
_HEAD_BYTES = 4
_WAV_HEADER_BYTES = 2**13
_CONTAINER_HEADS = (b"RIFF", b"RF64", b"OggS", b"fLaC", b"ID3\x03", b"ID3\x04", b"\x1aE\xdf\xa3")
# Left to itself, FFmpeg reads seconds of a stream before it gives the first frame.
_BRIEF_PROBING = {"analyzeduration": "500000", "max_probe_packets": "1"}
_FORMAT_PROBE_BYTES = 2**15
# FFmpeg takes some raw PCM for one of its rarer formats, and makes noise of it.
_FORMATS = ("wav", "w64", "aiff", "au", "caf", "ogg", "mp3", "flac", "aac", "matroska", "mov", "mpegts", "flv", "nut")
_NOT_A_STREAM = (
    "it is not a stream that FFmpeg can decode. Raw PCM has no header, so give its --rate, such as --rate 16000. "
    "Otherwise pipe in WAV, Ogg, MP3 or FLAC"
)


class _Pipe:
    """It has no `seek`, so FFmpeg tries none. It has no buffer either, whose lock would hold up Python's exit."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._unread = b""
        self.n_bytes_read = 0

    def head(self, n_bytes: int) -> bytes:
        """The first bytes, which `read` will still give."""
        while len(self._unread) < n_bytes and (more := os.read(self._descriptor, _READ_BYTES)):
            self._unread += more
        return self._unread[:n_bytes]

    def read(self, size: int) -> bytes:
        """Waits only for the first byte."""
        data = self._unread or os.read(self._descriptor, size)
        self._unread = data[size:]
        self.n_bytes_read += min(len(data), size)
        return data[:size]


class PipeReader:
    name = "standard input"

    def __init__(self, descriptor: int, rate: int | None, n_channels: int) -> None:
        """With a rate, it reads 16-bit little-endian PCM. Without, a container."""
        self.notices: list[str] = []
        self._pipe = _Pipe(descriptor)
        self._rate = rate
        self._n_channels = n_channels

    def blocks(self) -> Iterator[Samples]:
        """(channels, samples) at 16 kHz."""
        try:
            head = self._pipe.head(_HEAD_BYTES)
            if not head:
                raise AudioError("it ended with no sound. Check the program that writes to it")
            if self._rate and head in _CONTAINER_HEADS:
                raise AudioError("it has a header, so it is not raw PCM. Leave out --rate")
            yield from self._pcm_blocks(self._rate) if self._rate else self._container_blocks(head)
        except (AudioError, OSError, av.FFmpegError) as error:
            raise AudioError(f"{self.name}: {first_line(error)}.") from error

    def _pcm_blocks(self, rate: int) -> Iterator[Samples]:
        resampler = Resampler()
        frame_bytes = 2 * self._n_channels
        data = b""
        while more := self._pipe.read(_READ_BYTES):
            data += more
            n_whole = len(data) - len(data) % frame_bytes
            pcm = np.frombuffer(data[:n_whole], "<i2").reshape(-1, self._n_channels)
            data = data[n_whole:]
            block = (pcm.T / 2**15).astype(np.float32)
            yield from resampler.feed_samples(block, rate)
        yield from resampler.flush()

    def _container_blocks(self, head: bytes) -> Iterator[Samples]:
        probing = {**_BRIEF_PROBING, "format_whitelist": ",".join(_FORMATS)}
        if not head.startswith(b"ID3"):  # a tag may hold a picture, which FFmpeg has to see past
            probing["formatprobesize"] = str(_FORMAT_PROBE_BYTES)
        if head == b"RIFF":
            header = self._pipe.head(_WAV_HEADER_BYTES)
            if wav_ends_with_sound(Part(io.BytesIO(header), 0, len(header))):  # a streaming writer guesses its length
                probing["ignore_length"] = "1"
        try:
            container = open_container(self._pipe, **probing)
        except AudioError as error:
            raise AudioError(_NOT_A_STREAM) from error

        timeline = Timeline(self.notices, lambda: self._pipe.n_bytes_read)
        with container:
            yield from timeline.append(ffmpeg_track(container, part=None, number=None), full_scale=1.0)
        if not timeline.seconds:
            raise AudioError(_NOT_A_STREAM)
