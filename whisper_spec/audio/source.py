"""What a user hands us as audio, checked and opened."""

import io
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Protocol

import av

from whisper_spec.audio.arrays import ArrayReader, check_sample_rate
from whisper_spec.audio.features import SAMPLE_RATE, Samples
from whisper_spec.audio.files import FileReader
from whisper_spec.errors import AudioError, WhisperSpecError, first_line

Audio = Any  # a path, bytes, a binary file, an array or a tensor


class Reader(Protocol):
    declared_seconds: float | None  # what the file says of itself, where it can be believed
    notices: list[str]  # grows as it reads

    def blocks(self) -> Iterator[Samples]:
        """(channels, samples) at 16 kHz, all finite, with no gaps, from the start of the recording's own clock."""


def name_of(audio: Audio) -> str:
    name = audio if isinstance(audio, str | os.PathLike) else getattr(audio, "name", None)
    if not isinstance(name, str | os.PathLike):
        return "audio"
    text = os.fsdecode(name).encode(errors="replace").decode()
    return text if text.isprintable() and text else repr(text)


def is_rereadable(audio: Audio) -> bool:
    """Whether opening it to check it leaves it as it was. A pipe or an open file would be used up."""
    if isinstance(audio, str | os.PathLike):
        return not os.path.exists(audio) or os.path.isfile(audio) or os.path.isdir(audio)  # noqa: PTH110, PTH112, PTH113
    return not hasattr(audio, "read")


def _seekable_file(audio: Audio, stack: ExitStack) -> BinaryIO:
    """FFmpeg gets an open file and never a name, which it might take for a URL or a protocol."""
    if isinstance(audio, bytes | bytearray | memoryview):
        return io.BytesIO(audio)
    if isinstance(audio, io.TextIOBase):
        raise AudioError('it is open in text mode. Open it with "rb"')
    if getattr(audio, "closed", False) or (isinstance(audio, str) and "\0" in audio):
        raise AudioError("it is a closed file, or a name that no file can have")
    file = audio if hasattr(audio, "read") else stack.enter_context(Path(audio).open("rb"))  # noqa: SIM115
    if hasattr(file, "seekable") and file.seekable() and file.tell() == 0:
        return file
    spooled = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(file, spooled)  # an MP4's index may be at its end
    spooled.seek(0)
    return spooled


@contextmanager
def open_audio(audio: Audio, sample_rate: int | None = None, track: int | None = None) -> Iterator[Reader]:
    """An AudioError from opening or reading leaves here with the recording's name in front."""
    is_file = isinstance(audio, str | os.PathLike | bytes | bytearray | memoryview) or hasattr(audio, "read")
    check_sample_rate(sample_rate)
    try:
        with ExitStack() as stack:
            if is_file:
                file_reader = FileReader(_seekable_file(audio, stack), track)
                yield stack.enter_context(closing(file_reader))
            else:
                yield ArrayReader(audio, sample_rate)
    except FileNotFoundError:
        hint = "Download it first: URLs are not opened" if "://" in name_of(audio) else "Check the path"
        raise AudioError(f"{name_of(audio)}: no such file. {hint}.") from None
    except av.FFmpegError as error:
        cause = f"FFmpeg cannot convert its audio ({first_line(error)}). Check its rate and its number of channels"
        raise AudioError(f"{name_of(audio)}: {cause}.") from error
    except (AudioError, OSError) as error:
        raise AudioError(f"{name_of(audio)}: {first_line(error)}.") from error


def check_audio(audio: Audio, sample_rate: int | None = None, track: int | None = None) -> None:
    """Raises what opening it would, where that can be known without using it up."""
    if is_rereadable(audio):
        with open_audio(audio, sample_rate, track):
            pass


class TooLongError(WhisperSpecError):
    """A recording is over its `LengthLimit`."""


@dataclass(frozen=True)
class LengthLimit:
    seconds: float
    counts_channels: bool = False

    def check(self, seconds: float) -> None:
        if seconds > self.seconds:
            counted = ", counting each channel" if self.counts_channels else ""
            raise TooLongError(f"The recording is over the limit of {self.seconds / 60:g} minutes{counted}.")


class LimitedReader:
    """A reader that raises as soon as it is known to be too long. A header may be absent or wrong."""

    def __init__(self, reader: Reader, limit: LengthLimit) -> None:
        self.declared_seconds = reader.declared_seconds
        self.notices = reader.notices
        self._reader = reader
        self._limit = limit

    def blocks(self) -> Iterator[Samples]:
        n_samples = 0
        for block in self._reader.blocks():
            n_channels = len(block) if self._limit.counts_channels else 1
            if not n_samples:
                self._limit.check(n_channels * (self.declared_seconds or 0))
            n_samples += n_channels * block.shape[1]
            self._limit.check(n_samples / SAMPLE_RATE)
            yield block
