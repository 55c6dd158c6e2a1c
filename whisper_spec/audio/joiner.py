"""Joining short excerpts into one, for an encoder that costs the same whatever a window holds."""

from dataclasses import replace

import numpy as np

from whisper_spec.audio.excerpt import Excerpt, Seam
from whisper_spec.audio.features import SAMPLE_RATE, WINDOW_SAMPLES
from whisper_spec.audio.speech import FRAME

_MAX_PART_SECONDS = 17.5  # a longer one may have been cut inside speech, and overlap the next
_MAX_GAP_SECONDS = 30.0  # the model may write one segment across a gap


def can_join(first: Excerpt, second: Excerpt) -> bool:
    gap_seconds = second.start_seconds - first.recording_seconds(first.end_seconds)
    fits = first.n_frames * FRAME + len(second.samples) <= WINDOW_SAMPLES
    return fits and second.seconds < _MAX_PART_SECONDS and 0 < gap_seconds <= _MAX_GAP_SECONDS


def join(first: Excerpt, second: Excerpt) -> Excerpt:
    assert first.speech is not None and second.speech is not None
    whole_frames = np.pad(first.samples, (0, -len(first.samples) % FRAME))
    seam_seconds = (first.first_sample + len(whole_frames)) / SAMPLE_RATE
    return replace(
        first,
        samples=np.concatenate([whole_frames, second.samples]),
        speech=np.concatenate([first.speech, second.speech]),
        seams=(*first.seams, Seam(seam_seconds, second.start_seconds - seam_seconds)),
    )
