"""Speech that a window's text does not account for is decoded again, in child windows."""

from functools import partial
from itertools import pairwise

import numpy as np

from whisper_spec.audio.excerpt import FRAME_SECONDS, Excerpt, frame_levels, to_frames
from whisper_spec.families.whisper.attempt import Attempt
from whisper_spec.families.whisper.judge import Judge
from whisper_spec.families.whisper.segments import MARGIN_SECONDS, least_seconds, span
from whisper_spec.transcript.decoded import DecodedSegment, DecodedWord
from whisper_spec.window import Result, Window

_MAX_DEPTH = 8
_MIN_SPLIT_SECONDS = 4.0
_MIN_UTTERANCE_SECONDS = 0.6  # of speech in a child window that holds one utterance
_SKIPPED_SECONDS = 1.0  # of speech; less than this without text is the imprecision of times
_UNFINISHED_SECONDS = 0.25
_LOUD_SHARE = 0.2  # of the level of a window's loud frames
_REWIND_SECONDS = 0.6
_MIN_SHORTENING_SECONDS = 0.5  # or a child would only repeat its parent
_MARGIN = 1.0  # of worth, for text that is there. New text only has to come this near to being worth its cost.


def may_split(window: Window) -> bool:
    return window.depth < _MAX_DEPTH and window.audio.seconds >= _MIN_SPLIT_SECONDS


def in_parts(window: Window, by_utterance: bool) -> Result:
    """For text that loops, or outgrows the decoder. Only the sound can tell a loop from speech that really repeats,
    which gives the same text again when it is heard in parts."""
    parts = window.audio.utterances(_MIN_UTTERANCE_SECONDS) if by_utterance else []
    return window.split(parts if len(parts) > 1 else window.audio.halves())


def add_repairs(result: Result, kept: Attempt, window: Window, judge: Judge) -> None:
    audio = window.audio
    if window.depth >= _MAX_DEPTH or not window.options.timestamps:
        return
    for part in skipped_parts(kept, audio, judge):
        if part.seconds < audio.seconds - _MIN_SHORTENING_SECONDS:
            _add_repair(result, window, judge, [part], None)
        elif window.options.fallback and len(utterances := part.utterances(_MIN_UTTERANCE_SECONDS)) > 1:
            _add_repair(result, window, judge, utterances, None)
    if not (kept.is_examined and window.options.fallback):
        return
    for segment in filter(judge.is_sparse, kept.segments):
        inside = segment.start + _REWIND_SECONDS, segment.end - _REWIND_SECONDS
        if any(child.audio.speech_seconds(*inside) > FRAME_SECONDS for child in result.children):
            continue  # an utterance in it already has a child, and would be written twice
        take_seconds = max(least_seconds(segment.words), _MIN_UTTERANCE_SECONDS)
        part = audio.between(segment.start - MARGIN_SECONDS, segment.end + MARGIN_SECONDS)
        if len(takes := part.utterances(take_seconds)) > 1:
            _add_repair(result, window, judge, takes, segment)


def skipped_parts(attempt: Attempt, audio: Excerpt, judge: Judge) -> list[Excerpt]:
    """Those that hold speech, and for which the model wrote nothing."""
    spans = [(segment.start, segment.end) for segment in attempt.segments] + list(map(span, attempt.left_out))
    bounds = [(0.0, audio.start_seconds), *sorted(spans), (audio.end_seconds, 0.0)]
    parts = []
    for (_, start), (end, _) in pairwise(bounds):
        is_asked_for = attempt.is_unfinished and end == audio.end_seconds
        if audio.speech is None:
            holds_words = is_asked_for and _may_hold_words(audio, start)
        else:
            least = _UNFINISHED_SECONDS if is_asked_for else _SKIPPED_SECONDS
            holds_words = start < end and judge.speech_seconds(start, end) >= least
        if holds_words:
            parts.append(audio.between(*_whole_words(audio, start, end)))

    # However short, an utterance that stood alone until it was joined to this window is due its text.
    taken = [*map(span, attempt.left_out), *((part.start_seconds, part.end_seconds) for part in parts)]
    taken += [span([word]) for word in attempt.words]
    for utterance in audio.joined_parts():
        is_skipped = not any(utterance.speech_seconds(start - MARGIN_SECONDS, end) for start, end in taken)
        if is_skipped and utterance.surely_has_speech:
            parts.append(utterance)
    return parts


def _add_repair(
    result: Result, window: Window, judge: Judge, parts: list[Excerpt], replaced: DecodedSegment | None
) -> None:
    opens_text = bool(replaced) and replaced is result.segments[0]
    children = [window.child(part, opens_text and part is parts[0]) for part in parts]
    result.children += children
    result.after_children.append(partial(_keep_the_better, result, judge, children, replaced))


def _keep_the_better(result: Result, judge: Judge, children: list[Window], replaced: DecodedSegment | None) -> None:
    repaired = [segment for segment in result.segments if segment is not replaced]
    results = [each.result for child in children for each in child.with_descendants()]
    heard_again = [word for own in results for word in _judged_words(own, own.segments)]
    standing = _judged_words(result, repaired)
    # A child begins inside the text before it. Stitching removes the words that it repeats, so they cost nothing.
    added = [word for word in heard_again if not any(_is_same_word(word, other) for other in standing)]
    gain = judge.worth(standing + added) - judge.worth(_judged_words(result, result.segments))
    if gain > (_MARGIN if replaced else -_MARGIN):
        result.segments = repaired
        return
    result.children = [child for child in result.children if child not in children]
    if not replaced:
        result.left_out += [child.audio for child in children]


def _judged_words(result: Result, segments: list[DecodedSegment]) -> list[DecodedWord]:
    return [word for segment in segments for word in result.judged_words[segment]]


def _is_same_word(word: DecodedWord, other: DecodedWord) -> bool:
    if word.spelling != other.spelling:
        return False
    (start, end), (other_start, other_end) = span([word]), span([other])
    return start < other_end and other_start < end


def _may_hold_words(audio: Excerpt, start: float) -> bool:
    """Without the VAD: whether a second is left after `start`, or a moment as loud as the window's speech."""
    levels = frame_levels(audio.samples)
    is_loud = levels[to_frames(start - audio.start_seconds) :] > _LOUD_SHARE * np.percentile(levels, 90)
    return audio.end_seconds - start >= 1 or int(is_loud.sum()) * FRAME_SECONDS >= _UNFINISHED_SECONDS


def _whole_words(audio: Excerpt, start: float, end: float) -> tuple[float, float]:
    """Widens a stretch that begins or ends inside speech. Stitching later removes the words that it repeats."""
    spans = audio.speech_spans
    onset = next((a for a, b in spans if b > start + 0.15), start)
    offset = next((b for a, b in reversed(spans) if a < end - 0.15 or a == onset), end)
    return max(onset - MARGIN_SECONDS, start - _REWIND_SECONDS), min(offset + MARGIN_SECONDS, end + _REWIND_SECONDS)
