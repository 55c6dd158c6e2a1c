"""Checking the model's timestamps against the window's speech, and finding speech that they leave out."""

import math

import numpy as np

from whisper_spec.audio.excerpt import FRAME_SECONDS, Excerpt, frame_levels, to_frames
from whisper_spec.families.whisper.vocabulary import SECONDS_PER_TIMESTAMP
from whisper_spec.transcript.passages import Passage

_MAX_CHARACTERS_A_SECOND = 45  # about twice the fastest speech
_MIN_BYTES_A_SECOND = 7  # of UTF-8 text, in any script: under half the usual rate
_TWO_TAKES_BYTES_A_SECOND = 12  # half of fast speech, or all of slow
_TAKE_PAUSE_SECONDS = 0.3
_TAKE_SHARE_TOLERANCE = 0.07
MIN_TAKE_SECONDS = 0.6
_MIN_JUDGED_SECONDS = 1.5
_LEAD_SECONDS = 0.2  # kept around speech when a passage is drawn in to it
_SKIPPED_SPEECH_SECONDS = 1.5  # less than this outside every passage is the imprecision of timestamps
_UNFINISHED_SPEECH_SECONDS = 0.25
_SURE_SPEECH_SECONDS = 1.0  # less than this after a timestamp may be the end of the word before it
_LOUD_SHARE = 0.2  # of the level of a window's loud frames
_REWIND_SECONDS = 0.6


def _least_seconds(passage: Passage) -> float:
    return len(passage.text) / _MAX_CHARACTERS_A_SECOND


def has_usable_times(passages: list[Passage], audio: Excerpt) -> bool:
    """A model fine-tuned without timestamps closes no passage, or gives times that its text cannot fit in."""
    if passages[0].end == math.inf:
        return False
    spoken = sum(max(min(passage.end, audio.end_seconds) - passage.start, 0) for passage in passages)
    return spoken >= min(sum(map(_least_seconds, passages)), audio.seconds / 2)


def possible_takes(passage: Passage, audio: Excerpt) -> list[Excerpt]:
    """The utterances of a passage that has too little text for them, or none. Whisper often writes a sentence once,
    with times that cover every take of it."""
    spoken_seconds = audio.speech_seconds(passage.start, passage.end)
    if spoken_seconds < _MIN_JUDGED_SECONDS:
        return []
    rate = len(passage.text.encode()) / spoken_seconds
    is_sparse = rate < _MIN_BYTES_A_SECOND or (rate < _TWO_TAKES_BYTES_A_SECOND and _has_even_halves(passage, audio))
    if not is_sparse:
        return []
    start, end = (to_frames(seconds - audio.start_seconds) for seconds in (passage.start, passage.end))
    utterances = audio.part(start, end).utterances(MIN_TAKE_SECONDS)
    return utterances if len(utterances) > 1 else []


def _has_even_halves(passage: Passage, audio: Excerpt) -> bool:
    """Whether a pause divides its speech in the middle, as it does two takes."""
    spoken_seconds = audio.speech_seconds(passage.start, passage.end)
    for _, pause_start in audio.stretches(_TAKE_PAUSE_SECONDS):
        share_before = audio.speech_seconds(passage.start, min(pause_start, passage.end)) / spoken_seconds
        if abs(share_before - 0.5) < _TAKE_SHARE_TOLERANCE:
            return True
    return False


def as_one_passage(passages: list[Passage], audio: Excerpt) -> Passage:
    """With the window's own bounds."""
    first = passages[0]
    for passage in passages[1:]:
        first.pieces[-1].tokens += first.closing + passage.opening
        first.pieces, first.closing = first.pieces + passage.pieces, passage.closing
    first.start, first.end = audio.start_seconds, audio.end_seconds
    return first


def fit_to_speech(passages: list[Passage], audio: Excerpt) -> None:
    """Keeps passages inside the window, and draws in their ends where those lie in a pause."""
    for passage in passages:
        passage.end = min(passage.end, audio.end_seconds)
        passage.start = min(passage.start, passage.end)
        spans = [(a, b) for a, b in audio.speech_spans if b > passage.start + 0.1 and a < passage.end - 0.1]
        if spans:
            passage.start = max(passage.start, spans[0][0] - _LEAD_SECONDS)
            passage.end = min(passage.end, spans[-1][1] + _LEAD_SECONDS)


def last_sure_speech(audio: Excerpt) -> int:
    """The last timestamp, counted from the window's first, after which the VAD is sure of more words.

    Whisper opens a segment and stops when it takes the speech for cut off. Ours ends in a pause, so making it
    go on gives that text for a few more steps, where a child window would cost a whole encoder pass.
    On long recordings that saves a sixth of those passes, at the same WER."""
    if audio.speech is None:
        return 0
    frames, needed = np.flatnonzero(audio.speech), to_frames(_SURE_SPEECH_SECONDS)
    return int(frames[-needed] * FRAME_SECONDS / SECONDS_PER_TIMESTAMP) if len(frames) >= needed else 0


def skipped_parts(passages: list[Passage], audio: Excerpt, unfinished: bool) -> list[Excerpt]:
    """The parts of a window that hold speech and no text. `unfinished`: the model opened one more
    passage and stopped, which is how it asks for the rest to be decoded again."""
    starts = [audio.start_seconds, *(max(p.end, p.start + _least_seconds(p)) for p in passages)]
    ends = [*(passage.start for passage in passages), audio.end_seconds]
    parts = []
    for index, (start, end) in enumerate(zip(starts, ends, strict=True)):
        if _holds_words(audio, start, end, asked_for=unfinished and index == len(passages)):
            part = audio.part(*(to_frames(time - audio.start_seconds) for time in _whole_words(audio, start, end)))
            if part.seconds < audio.seconds - 0.5:
                parts.append(part)
    return parts


def _holds_words(audio: Excerpt, start: float, end: float, asked_for: bool) -> bool:
    if audio.speech is not None:
        least = _UNFINISHED_SPEECH_SECONDS if asked_for else _SKIPPED_SPEECH_SECONDS
        return audio.speech_seconds(start, end) >= least
    # Without the VAD only the model's asking counts, for a second of anything or a moment as loud as its speech.
    levels = frame_levels(audio.samples)
    is_loud = levels[to_frames(start - audio.start_seconds) :] > _LOUD_SHARE * np.percentile(levels, 90)
    loud_seconds = int(is_loud.sum()) * FRAME_SECONDS
    return asked_for and (end - start >= _SURE_SPEECH_SECONDS or loud_seconds >= _UNFINISHED_SPEECH_SECONDS)


def _whole_words(audio: Excerpt, start: float, end: float) -> tuple[float, float]:
    """Widens a stretch that begins or ends inside speech. The words that it then repeats are matched up later."""
    spans = audio.speech_spans
    onset = next(a for a, b in spans if b > start + 0.15)
    offset = next(b for a, b in reversed(spans) if a < end - 0.15 or a == onset)
    return max(onset - _LEAD_SECONDS, start - _REWIND_SECONDS), min(offset + _LEAD_SECONDS, end + _REWIND_SECONDS)
