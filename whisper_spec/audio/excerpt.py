"""A stretch of one channel that the model hears at once, and where such a stretch is best cut."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from whisper_spec.audio.features import SAMPLE_RATE, WINDOW_SAMPLES, Samples
from whisper_spec.audio.speech import FRAME, Flags, runs

FRAME_SECONDS = FRAME / SAMPLE_RATE
_MIN_PAUSE = 3  # frames; the closure of a stop consonant is shorter
_UTTERANCE_PAUSE = 6
_AMPLE_PAUSE = 16
_LATENESS_PER_FRAME = 0.04  # a cut one second later is worth a pause 40 ms shorter
_QUIET_PEAK, _RAISED_PEAK = 0.03, 0.3
_FAINT_SHARE = 0.04  # of the window's peak: 28 dB down
_LEVEL_PAUSE_SECONDS, _MIN_RAISED_SECONDS = 0.15, 0.4
_STRAY_SECONDS = 0.2  # an inexact timestamp may take this much speech from the next segment
_SURE_SPEECH_SECONDS = 0.5  # shorter sound is taken for a cough or a drum, unless the VAD is certain
_LEAD_SECONDS = 0.2
_SOUNDING_SHARE = 0.1  # of the loudest frame's level: 20 dB down
_ONSET_SAMPLES = 80  # 5 ms
_SOFT_ONSET_SHARE = 0.3  # of the loudest frame's level: 10 dB down
OVERLAP = 110  # frames that two windows share where speech has no pause
_MAX_PART_SECONDS = 17.5  # a longer one may have been cut inside speech, and overlap the next
_MAX_GAP_SECONDS = 30.0  # after a longer pause the topic has probably changed
# How much silence is kept on each side of a seam. The VAD is late both to detect speech and to detect its end.
_SEAM_LEAD_SECONDS, _SEAM_TAIL_SECONDS = 0.35, 0.2


def to_frames(seconds: float) -> int:
    return round(seconds / FRAME_SECONDS)


def frame_levels(samples: Samples) -> Samples:
    return np.pad(samples, (0, -len(samples) % FRAME)).reshape(-1, FRAME).std(axis=1)


def choose_cut(samples: Samples, speech: Flags | None, earliest: int, latest: int) -> tuple[int, int]:
    """The frame at which a window ends, and that at which the next begins: in a long, late pause, or,
    where there is none, overlapping, so that every word is whole in one of the two."""
    levels = frame_levels(samples)
    quiet = levels <= 0.05 * np.percentile(levels[earliest:latest], 90)
    pause_flags = quiet if speech is None else ~speech
    pauses = [
        (max(start, earliest), min(end, latest), min(end - start, _AMPLE_PAUSE))
        for start, end in runs(pause_flags)
        if end - start >= _MIN_PAUSE + (speech is None) and start + 1 < latest and end > earliest
    ]
    if not pauses:
        return latest, latest - min(OVERLAP, latest // 2)
    start, end, _ = max(pauses, key=lambda pause: pause[2] + _LATENESS_PER_FRAME * pause[1])
    # Silero is late both to detect speech and to detect its end, so the real pause lies a little earlier.
    cut = max((start + end - 1) // 2, end - _AMPLE_PAUSE)
    return cut, cut


class Seam(NamedTuple):
    seconds: float  # on the excerpt's clock
    shift_seconds: float  # from there on, the recording's clock is this much later


@dataclass(frozen=True, eq=False)
class Excerpt:
    """Its clock is the recording's, up to its first seam."""

    first_sample: int  # in the recording
    samples: Samples  # at most 30 s
    speech: Flags | None  # by frame; None without the VAD
    channel: int | None = None  # None for the downmix
    seams: tuple[Seam, ...] = ()  # where it was joined across a pause
    certain_seconds: tuple[float, ...] = ()  # where the VAD becomes sure of a word
    talker_level: float = 0.0  # of the louder speech in it and around it; 0 if that is not known

    @property
    def is_certain(self) -> bool:
        return bool(self.certain_seconds)

    @property
    def surely_has_speech(self) -> bool:
        return self.speech is not None and (self.is_certain or self.speech_seconds() >= _SURE_SPEECH_SECONDS)

    def recording_seconds(self, seconds: float) -> float:
        shifts = [seam.shift_seconds for seam in self.seams if seam.seconds < seconds]
        return seconds + (shifts[-1] if shifts else 0.0)

    @property
    def recording_start_seconds(self) -> float:
        """A part of a joined excerpt may start at a seam, or after one."""
        shifts = [seam.shift_seconds for seam in self.seams if seam.seconds <= self.start_seconds]
        return self.start_seconds + (shifts[-1] if shifts else 0.0)

    def seams_in_speech(self, start: float, end: float) -> list[Seam]:
        """Those with some of that span's speech on either side."""
        return [
            seam
            for seam in self.seams
            if min(self.speech_seconds(start, seam.seconds), self.speech_seconds(seam.seconds, end)) >= _STRAY_SECONDS
        ]

    @property
    def start_seconds(self) -> float:
        return self.first_sample / SAMPLE_RATE

    @property
    def end_seconds(self) -> float:
        return (self.first_sample + len(self.samples)) / SAMPLE_RATE

    @property
    def seconds(self) -> float:
        return len(self.samples) / SAMPLE_RATE

    @cached_property
    def lead_seconds(self) -> float:
        """Of silence that the model hears first, when the recording starts with a word. Whisper takes such a word for
        the end of another. That is right where the sound starts abruptly, so then nothing is put before it."""
        if self.first_sample or not self.is_certain:
            return 0.0
        levels = frame_levels(self.samples)
        starts_at_once = levels[: to_frames(_LEAD_SECONDS)].max() > _SOUNDING_SHARE * levels.max()
        has_room = len(self.samples) + _LEAD_SECONDS * SAMPLE_RATE <= WINDOW_SAMPLES
        starts_softly = self.samples[:_ONSET_SAMPLES].std() < _SOFT_ONSET_SHARE * levels.max()
        return _LEAD_SECONDS if starts_at_once and starts_softly and has_room else 0.0

    @property
    def heard_start_seconds(self) -> float:
        """What the model's own times count from."""
        return self.start_seconds - self.lead_seconds

    @property
    def heard_seconds(self) -> float:
        return self.seconds + self.lead_seconds

    @property
    def n_frames(self) -> int:
        return -(-len(self.samples) // FRAME)

    @cached_property
    def speech_spans(self) -> list[tuple[float, float]]:
        """In the recording's seconds. Without the VAD, the whole window."""
        spans = [(0, self.n_frames)] if self.speech is None else runs(self.speech)
        origin = self.start_seconds
        return [(origin + a * FRAME_SECONDS, min(origin + b * FRAME_SECONDS, self.end_seconds)) for a, b in spans]

    def speech_seconds(self, start: float = 0.0, end: float = np.inf) -> float:
        return sum(max(min(b, end) - max(a, start), 0.0) for a, b in self.speech_spans)

    @cached_property
    def sounding(self) -> Flags:
        """The frames of speech or, without the VAD, those within 40 dB of the loudest."""
        if self.speech is not None:
            return self.speech
        levels = frame_levels(self.samples)
        return levels > 0.01 * levels.max(initial=0)

    def stretches(self, min_pause_seconds: float) -> list[tuple[float, float]]:
        """Speech with no pause as long as that inside, in the recording's seconds."""
        merged: list[tuple[float, float]] = []
        for start, end in replace(self, speech=self.sounding).speech_spans:
            merged.append((merged.pop()[0] if merged and start - merged[-1][1] < min_pause_seconds else start, end))
        return merged

    def part(self, first_frame: int, end_frame: int) -> "Excerpt":
        first_frame = max(first_frame, 0)
        speech = None if self.speech is None else self.speech[first_frame:end_frame]
        samples = self.samples[first_frame * FRAME : end_frame * FRAME]
        part = replace(self, first_sample=self.first_sample + first_frame * FRAME, samples=samples, speech=speech)
        certain = (seconds for seconds in self.certain_seconds if part.start_seconds <= seconds < part.end_seconds)
        return replace(part, certain_seconds=tuple(certain))

    def between(self, start_seconds: float, end_seconds: float) -> "Excerpt":
        return self.part(to_frames(start_seconds - self.start_seconds), to_frames(end_seconds - self.start_seconds))

    def utterance_bounds(self, min_speech_seconds: float) -> list[int]:
        """Frames, from 0 to the end, in the longest pauses that leave that much speech between them.
        Half as much is enough beside a long pause."""
        bounds = [0, self.n_frames]
        longest_first = sorted(runs(~self.sounding), key=lambda pause: pause[0] - pause[1])
        for start, end in longest_first:
            cut = (start + end) // 2
            spoken = min(self.sounding[min(cut, bound) : max(cut, bound)].sum() for bound in bounds)
            needed = to_frames(min_speech_seconds) * (0.5 if end - start > 4 * _UTTERANCE_PAUSE else 1)
            if end - start >= _UTTERANCE_PAUSE and spoken >= needed:
                bounds.append(cut)
        return sorted(bounds)

    def utterances(self, min_speech_seconds: float) -> list["Excerpt"]:
        return [self.part(start, end) for start, end in pairwise(self.utterance_bounds(min_speech_seconds))]

    def joined_parts(self) -> list["Excerpt"]:
        """Those between its seams. None if it has no seam."""
        inner = [seam.seconds for seam in self.seams if self.start_seconds < seam.seconds < self.end_seconds]
        return [self.between(*part) for part in pairwise([self.start_seconds, *inner, self.end_seconds]) if inner]

    def halves(self) -> list["Excerpt"]:
        middle, reach = self.n_frames // 2, self.n_frames // 5
        end, start = choose_cut(self.samples, self.speech, middle - reach, middle + reach)
        if end != start:
            end, start = middle + min(reach, OVERLAP // 2), middle - min(reach, OVERLAP // 2)
        return [self.part(0, end), self.part(start, self.n_frames)]

    def audible(self) -> Samples:
        """What the model hears: the lead, and then the samples. Whisper passes over speech that is very quiet, or far
        quieter than its neighbours, so that is brought up. Without the VAD, the samples are left as they are."""
        if self.speech is None or not self.samples.any():
            return self.samples
        peaks = np.pad(np.abs(self.samples), (0, -len(self.samples) % FRAME)).reshape(-1, FRAME).max(axis=1)
        loudest = float(peaks.max())
        gains = np.full(len(peaks), _RAISED_PEAK / loudest if loudest < _QUIET_PEAK else 1, np.float32)
        for start, end in self.stretches(_LEVEL_PAUSE_SECONDS):
            first, last = (to_frames(time - self.start_seconds) for time in (start, end))
            # Not the peak: the first and last frames may hold a loud neighbour's edge.
            if (
                end - start >= _MIN_RAISED_SECONDS
                and 0 < (level := np.percentile(peaks[first:last], 90)) < _FAINT_SHARE * loudest
            ):
                around = slice(max(first - _MIN_PAUSE, 0), last + _MIN_PAUSE)
                gains[around] *= loudest / np.maximum(3 * level, peaks[around])
        raised = self.samples * gains.repeat(FRAME)[: len(self.samples)]
        return np.pad(raised, (round(self.lead_seconds * SAMPLE_RATE), 0))


def join(first: Excerpt, second: Excerpt) -> Excerpt | None:
    """Short excerpts share a window: its fixed costs, and each other as context. None if these do not belong in one.
    Both must have been cut with the VAD."""
    gap_seconds = second.start_seconds - first.recording_seconds(first.end_seconds)
    if second.seconds >= _MAX_PART_SECONDS or not 0 < gap_seconds <= _MAX_GAP_SECONDS:
        return None
    first = first.part(0, _speech_frames(first)[-1] + 1 + to_frames(_SEAM_TAIL_SECONDS))
    second = second.part(_speech_frames(second)[0] - to_frames(_SEAM_LEAD_SECONDS), second.n_frames)
    whole_frames = np.pad(first.samples, (0, -len(first.samples) % FRAME))
    if len(whole_frames) + len(second.samples) > WINDOW_SAMPLES:
        return None

    assert first.speech is not None and second.speech is not None
    seam_seconds = (first.first_sample + len(whole_frames)) / SAMPLE_RATE
    shift_seconds = second.start_seconds - seam_seconds
    return replace(
        first,
        samples=np.concatenate([whole_frames, second.samples]),
        speech=np.concatenate([first.speech, second.speech]),
        seams=(*first.seams, Seam(seam_seconds, shift_seconds)),
        certain_seconds=(*first.certain_seconds, *(seconds - shift_seconds for seconds in second.certain_seconds)),
        talker_level=max(first.talker_level, second.talker_level),
    )


def _speech_frames(excerpt: Excerpt) -> list[int]:
    assert excerpt.speech is not None
    return np.flatnonzero(excerpt.speech).tolist()
