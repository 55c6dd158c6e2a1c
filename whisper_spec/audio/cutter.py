"""Cutting a recording into excerpts: its clips, each channel, and then its pauses.
The bounds depend on the audio and the options alone."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from whisper_spec.audio.channels import BLOCK, ChannelWatch, downmix, even_blocks, located_downmix, without_bleed
from whisper_spec.audio.excerpt import FRAME_SECONDS, Excerpt, choose_cut, to_frames
from whisper_spec.audio.features import SAMPLE_RATE, Samples
from whisper_spec.audio.source import Reader
from whisper_spec.audio.speech import FRAME, Detection, SpeechDetector, runs
from whisper_spec.options import DecodeOptions

_LOOKAHEAD = to_frames(1)
_STEP_SAMPLES = 3 * FRAME  # about 0.1 s
_ONSET_FRAMES = 4  # of a word, which Silero misses before it is sure
_EARLIEST_CUT_SHARE = 0.6  # of the longest excerpt; later cuts save 1 window in 74, and fall in shorter pauses
_LONG_PAUSE_SECONDS = 3.0
_TURN_PAUSE_SECONDS = 1.3  # with split channels, a shorter one already means that the other side spoke


@dataclass(frozen=True)
class Cutting:
    vad_threshold: float | None  # None without the VAD
    pause_seconds: float  # a pause this long ends an excerpt
    in_steps: bool = False  # it judges each step by the past alone, and cuts as soon as it can, as live input needs
    margin_seconds: float = 0.6  # kept around speech, for the soft sounds that the VAD misses
    min_speech_seconds: float = 0.15
    # With the padding's table, windows of 20 s took 5% less time and those of 14 s 13% less, for 1 and 9% more errors.
    max_seconds: float = 30.0


class Cutter:
    """An excerpt is one unbroken stretch, so its times need no mapping."""

    def __init__(self, first_sample: int, channel: int | None, cutting: Cutting) -> None:
        self.first_sample = first_sample  # of the buffered audio; no later excerpt starts before it
        self._channel = channel
        self._in_steps = cutting.in_steps
        threshold = cutting.vad_threshold
        self._detector = None if threshold is None else SpeechDetector(threshold, cutting.in_steps)
        self.configure(cutting)
        self._samples = np.zeros(0, np.float32)
        self._speech = np.zeros(0, np.bool_)
        self._certain = np.zeros(0, np.bool_)
        self._part_step = np.zeros(0, np.float32)

    def configure(self, cutting: Cutting) -> None:
        """Live input may change these between two utterances, but cannot turn the VAD on or off."""
        if self._detector and cutting.vad_threshold is not None:
            self._detector.set_threshold(cutting.vad_threshold)
        self._long_pause = to_frames(cutting.pause_seconds)
        self._lead = to_frames(cutting.margin_seconds)
        self._tail = min(self._lead, self._long_pause // 2)
        self._max_lead = self._lead if cutting.in_steps else 2 * self._lead
        self._min_speech = max(to_frames(cutting.min_speech_seconds), 1)
        self._max_samples = round(cutting.max_seconds * SAMPLE_RATE)
        self._max_frames = self._max_samples // FRAME

    def feed(self, samples: Samples) -> Iterator[Excerpt]:
        for step in self._steps(samples) if self._in_steps else [samples]:
            self._samples = np.concatenate([self._samples, step])
            self._detect(len(self._samples) // FRAME)
            while self._is_due():
                yield from self._cut(finishing=False)

    def finish(self) -> Iterator[Excerpt]:
        self._samples = np.concatenate([self._samples, self._part_step])
        self._detect(math.ceil(len(self._samples) / FRAME))
        while len(self._samples):
            yield from self._cut(finishing=True)

    def unfinished(self) -> Excerpt | None:
        """When cutting in steps: the next excerpt so far, once it is sure to come."""
        if not self._has_speech(len(self._speech)):
            return None
        return self._held().part(0, self._max_frames)

    def _steps(self, samples: Samples) -> Samples:
        """Returns (steps, samples), so that how the stream was divided makes no difference."""
        samples = np.concatenate([self._part_step, samples])
        n_whole = len(samples) - len(samples) % _STEP_SAMPLES
        self._part_step = samples[n_whole:]
        return samples[:n_whole].reshape(-1, _STEP_SAMPLES)

    def _is_due(self) -> bool:
        n_frames = len(self._speech)
        is_full = n_frames >= self._max_frames + _LOOKAHEAD
        if is_full or not self._in_steps:
            return is_full
        if self._detector and self._detector.is_undecided:
            return False
        spans = runs(self._speech)
        onset = spans[0][0] if spans else n_frames
        return onset > self._max_lead or (bool(spans) and self._first_long_pause(spans, finishing=False) < n_frames)

    def _held(self) -> Excerpt:
        return Excerpt(self.first_sample, self._samples, self._speech if self._detector else None, self._channel)

    def _detect(self, n_frames: int) -> None:
        n_new = n_frames - len(self._speech)
        if not n_new:
            return
        new = self._samples[len(self._speech) * FRAME : n_frames * FRAME]
        frames = np.pad(new, (0, n_new * FRAME - len(new))).reshape(n_new, FRAME)
        found = self._detector(frames) if self._detector else Detection(np.ones(n_new, bool), np.zeros(n_new, bool))
        n_before = len(self._speech)
        self._speech = np.concatenate([self._speech, found.speech])
        self._certain = np.concatenate([self._certain, found.certain])
        if self._detector and self._in_steps:  # a step is too short to be sure of a covered voice
            self._speech[max(n_before - self._detector.n_late_frames, 0) : n_before] = True

    def _cut(self, finishing: bool) -> Iterator[Excerpt]:
        """Removes leading silence, or one excerpt, from the buffered audio."""
        held = self._held()
        spans = runs(self._speech)
        if not spans:
            self._drop(held.n_frames if finishing else held.n_frames - self._lead)
            return
        if spans[0][0] > self._max_lead:
            self._drop(spans[0][0] - self._lead)
            return

        end = resume = min(self._first_long_pause(spans, finishing) + self._tail, held.n_frames)
        if min(end * FRAME, len(self._samples)) > self._max_samples:
            earliest = round(_EARLIEST_CUT_SHARE * self._max_frames)
            end, resume = choose_cut(held.samples, held.speech, earliest, self._max_frames)
        has_speech = self._detector is None or self._has_speech(end)
        certain_seconds = tuple(held.start_seconds + frame * FRAME_SECONDS for frame, _ in runs(self._certain[:end]))
        talker_level = self._detector.talker_level if self._detector else 0.0
        excerpt = replace(held.part(0, end), certain_seconds=certain_seconds, talker_level=talker_level)
        self._drop(resume)
        if has_speech:
            yield excerpt

    def _has_speech(self, end: int) -> bool:
        """Whether the frames before `end` hold enough. Of a word such as "no", Silero may flag only one."""
        n_missed = _ONSET_FRAMES if self._certain[:end].any() else 0
        return bool(self._speech[:end].sum() + n_missed >= self._min_speech)

    def _first_long_pause(self, spans: list[tuple[int, int]], finishing: bool) -> int:
        """The frame at which the pause starts, or the end of the buffered audio if there is none."""
        next_starts = [start for start, _ in spans[1:]] + [math.inf if finishing else len(self._speech)]
        for (_, end), next_start in zip(spans, next_starts, strict=True):
            if next_start - end >= self._long_pause:
                return end
        return len(self._speech)

    def _drop(self, n_frames: int) -> None:
        self.first_sample += min(n_frames * FRAME, len(self._samples))
        self._samples = self._samples[n_frames * FRAME :]
        self._speech = self._speech[n_frames:]
        self._certain = self._certain[n_frames:]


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
    """Also hears each clip, pauses included, as `located_downmix` gives it."""

    def feed(self, sound: Samples, first_sample: int) -> None: ...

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
        if self._tap:
            return located_downmix(self._reader.blocks())
        return (mixed[None] for mixed in downmix(self._reader.blocks()))

    def _feed(self, channels: Samples, first_sample: int) -> Iterator[Excerpt]:
        if self._tap:
            self._tap.feed(channels, first_sample)
            channels = channels[:1]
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
