"""Where a recording's windows come from."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

from whisper_spec.audio.ahead import ReadAhead
from whisper_spec.audio.channels import ChannelWatch
from whisper_spec.audio.cutter import ExcerptStream, Tap
from whisper_spec.audio.excerpt import Excerpt, join
from whisper_spec.audio.source import Audio, LengthLimit, LimitedReader, name_of, open_audio
from whisper_spec.errors import AudioError, WhisperSpecError, first_line
from whisper_spec.options import DecodeOptions
from whisper_spec.window import Request

_FULL_SECONDS = 24.0


class Cut(NamedTuple):
    audio: Excerpt
    settled_seconds: float  # no later cut starts before this
    is_whole: bool = False  # the recording is known to have no other
    request: Request | None = None  # live input has changed its settings to these


class Source(ABC):
    def __init__(self) -> None:
        self.duration = 0.0  # of what it has been given; final once it has ended
        self.declared_seconds: float | None = None  # its length, where that is known in advance
        self.notices: list[str] = []  # grows as it reads
        self.only_channel: int | None = None  # while split channels have all been one sound, the one to keep
        self.error: WhisperSpecError | None = None  # what ended it early

    @abstractmethod
    def take(self) -> Cut | None:
        """The next cut. None at the end, and while there is nothing yet."""

    @abstractmethod
    def has_ended(self) -> bool:
        """Whether no cut is left to take. Never waits."""

    @abstractmethod
    def close(self) -> None: ...


@dataclass(frozen=True)
class Reading:
    """How a file is read."""

    sample_rate: int | None = None  # of an array
    ahead: int = 0  # cuts, made in a thread of their own; about 4% of the time on two cores
    waits: bool = True  # if not, neither taking nor closing waits for that thread
    limit: LengthLimit | None = None


class FileSource(Source):
    """A file, bytes or an array, read and cut as a stream."""

    def __init__(
        self, audio: Audio, options: DecodeOptions, reading: Reading, joins: bool = False, tap: Tap | None = None
    ) -> None:
        """With `joins`, short utterances share a window."""
        super().__init__()
        self._joins = joins
        self._tap = tap
        self._name = name_of(audio)
        self._waits = reading.waits
        self._next: Cut | None = None
        self._is_closed = False
        self._cuts = ReadAhead(self._read(audio, options, reading), reading.ahead)

    def take(self) -> Cut | None:
        self._fetch(wait=self._waits)
        cut, self._next = self._next, None
        return cut

    def has_ended(self) -> bool:
        if not self._waits:
            self._fetch(wait=False)
        return self._is_closed and self._next is None

    def close(self) -> None:
        self._is_closed = True
        self._next = None
        self._cuts.close(self._waits)

    def _fetch(self, wait: bool) -> None:
        if self._next or self._is_closed or not (wait or self._cuts.is_ready()):
            return
        try:
            self._next = self._cuts.take()
        except WhisperSpecError as error:
            self.error = error
        except Exception as error:  # whatever one file does to a library, the others go on
            self.error = AudioError(f"{self._name}: reading it failed: {first_line(error)}.")
            self.error.__cause__ = error
        if self._next is None:
            self.close()

    def _read(self, audio: Audio, options: DecodeOptions, reading: Reading) -> Generator[Cut, None, None]:
        with open_audio(audio, reading.sample_rate, options.audio_track) as opened:
            reader = LimitedReader(opened, reading.limit) if reading.limit else opened
            self.declared_seconds = reader.declared_seconds
            self.notices = reader.notices
            stream = ExcerptStream(reader, options, lambda: not self._is_closed, self._tap)
            cuts = (Cut(excerpt, stream.settled_seconds) for excerpt in stream)
            # Without the VAD a second cut is never far off, so it costs little to know if there is one.
            first_two = [] if options.vad else list(islice(cuts, 2))
            if len(first_two) == 1:
                yield first_two.pop()._replace(is_whole=True)
            # Hours of digital silence would otherwise wait, with their samples, behind one open window.
            cuts = (cut for cut in chain(first_two, cuts) if cut.audio.samples.any())
            if options.split_channels:
                cuts = self._with_channels_checked(cuts, stream.channels)
            yield from _joined(cuts) if self._joins else cuts
            self.duration = stream.duration

    def _with_channels_checked(self, cuts: Iterator[Cut], watch: ChannelWatch) -> Generator[Cut, None, None]:
        speaking = set()
        for cut in cuts:
            self.only_channel = watch.only_channel()
            speaking.add(cut.audio.channel)
            yield cut
        if self.only_channel is not None:
            self.notices.append(
                "The recording is mono, or has the same sound on each channel, so --split-channels cannot tell "
                "who speaks and the text has no labels. Use --diarize."
            )
        elif len(speaking) == 1:
            self.notices.append(f"Only channel {speaking.pop()} has speech. If several people share it, use --diarize.")


def _joined(cuts: Iterator[Cut]) -> Iterator[Cut]:
    held: Cut | None = None
    for cut in cuts:
        # One that is nearly full goes at once, so that streamed text does not wait for the next.
        is_short = cut.audio.seconds <= _FULL_SECONDS
        if held and is_short and (joined := join(held.audio, cut.audio)):
            held = Cut(joined, cut.settled_seconds)
            continue
        if held:
            yield held
        held = cut if is_short else None
        if not is_short:
            yield cut
    if held:
        yield held
