"""Joining short excerpts into one, so that they share a window: its fixed costs, and each other as context."""

from dataclasses import replace

import numpy as np

from whisper_spec.audio.excerpt import Excerpt, Seam, to_frames
from whisper_spec.audio.features import SAMPLE_RATE, WINDOW_SAMPLES
from whisper_spec.audio.speech import FRAME

_MAX_PART_SECONDS = 17.5  # a longer one may have been cut inside speech, and overlap the next
_MAX_GAP_SECONDS = 30.0  # after a longer pause the topic has probably changed
# How much silence is kept on each side of a seam. The VAD is late both to detect speech and to detect its end.
_LEAD_FRAMES = to_frames(0.35)
_TAIL_FRAMES = to_frames(0.2)


def join(first: Excerpt, second: Excerpt) -> Excerpt | None:
    """None if they do not belong in one window. Both must have been cut with the VAD."""
    gap_seconds = second.start_seconds - first.recording_seconds(first.end_seconds)
    if second.seconds >= _MAX_PART_SECONDS or not 0 < gap_seconds <= _MAX_GAP_SECONDS:
        return None
    first = first.part(0, _speech_frames(first)[-1] + 1 + _TAIL_FRAMES)
    second = second.part(_speech_frames(second)[0] - _LEAD_FRAMES, second.n_frames)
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
