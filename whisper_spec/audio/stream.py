"""A whole recording as windows: its clips, its channels, and how far it has been read."""

from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np

from whisper_spec.audio.channels import BLOCK, downmix, even_blocks, without_bleed
from whisper_spec.audio.cutter import Cutter, Cutting
from whisper_spec.audio.excerpt import Excerpt
from whisper_spec.audio.features import SAMPLE_RATE, Samples
from whisper_spec.audio.same_sound import ChannelWatch
from whisper_spec.audio.source import Reader
from whisper_spec.options import DecodeOptions

_LONG_PAUSE_SECONDS = 3.0
_TURN_PAUSE_SECONDS = 1.3  # with split channels, a shorter one already means that the other side spoke


def cutting_for(options: DecodeOptions) -> Cutting:
    usual_pause = _TURN_PAUSE_SECONDS if options.split_channels else _LONG_PAUSE_SECONDS
    return Cutting(
        vad_threshold=options.vad_threshold if options.vad else None,
        pause_seconds=options.pause or options.min_silence or usual_pause,
        in_steps=options.pause is not None,
        margin_seconds=options.speech_pad,
        min_speech_seconds=options.min_speech,
        max_seconds=options.max_speech,
    )


class Tap(Protocol):
    """Also hears each clip of the downmix, pauses included."""

    def feed(self, samples: Samples, first_sample: int) -> None: ...

    def finish(self) -> None: ...


class ExcerptStream:
    def __init__(
        self,
        reader: Reader,
        options: DecodeOptions,
        is_wanted: Callable[[], bool] = lambda: True,
        tap: Tap | None = None,
    ) -> None:
        """`is_wanted` lets another thread end a search through hours of silence."""
        self._tap = tap
        self._is_wanted = is_wanted
        self._reader = reader
        self._options = options
        self._cutting = cutting_for(options)
        self._cutters: list[Cutter] = []
        self._samples_read = 0
        self.channels = ChannelWatch()
        self.duration = 0.0  # final once the windows are used up

    @property
    def settled_seconds(self) -> float:
        """No window still to come starts before this."""
        return min((cutter.first_sample for cutter in self._cutters), default=self._samples_read) / SAMPLE_RATE

    def __iter__(self) -> Iterator[Excerpt]:
        clips = [(round(start * SAMPLE_RATE), round(min(end, 1e9) * SAMPLE_RATE)) for start, end in self._options.clips]
        for block in self._blocks():
            if not self._is_wanted():
                return
            first, last = self._samples_read, self._samples_read + block.shape[1]
            channels = np.pad(block, ((0, max(len(self._cutters) - len(block), 0)), (0, 0)))
            while clips and clips[0][0] < last:
                start, end = max(clips[0][0], first), clips[0][1]
                yield from self._feed(channels[:, start - first : end - first], start)
                if end > last:
                    break
                yield from self._finish_clip()
                del clips[0]
            self._samples_read, self.duration = last, last / SAMPLE_RATE
            if not clips and self._reader.declared_seconds:
                self.duration = max(self.duration, self._reader.declared_seconds)
                return
        yield from self._finish_clip()
        if self._options.clip_timestamps and clips and clips[0][0] >= self._samples_read:
            self._reader.notices.append(f"A clip starts after the recording's end, at {self.duration:.1f} s.")

    def _blocks(self) -> Iterator[Samples]:
        if self._options.split_channels:
            return without_bleed(self.channels.watched(even_blocks(self._reader.blocks(), BLOCK)))
        return (mixed[None] for mixed in downmix(self._reader.blocks()))

    def _feed(self, channels: Samples, first_sample: int) -> Iterator[Excerpt]:
        if self._tap:
            self._tap.feed(channels[0], first_sample)
        split = self._options.split_channels
        for channel in range(len(self._cutters), len(channels)):
            self._cutters.append(Cutter(first_sample, channel if split else None, self._cutting))
        for cutter, samples in zip(self._cutters, channels, strict=True):
            yield from cutter.feed(samples)

    def _finish_clip(self) -> Iterator[Excerpt]:
        for cutter in self._cutters:
            yield from cutter.finish()
        if self._tap:
            self._tap.finish()
        self._cutters = []
