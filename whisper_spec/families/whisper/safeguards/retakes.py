"""When a sentence is said several times, Whisper often writes it once, with times that cover every take. So the
utterances of a segment that has too little text for its speech are decoded alone."""

from functools import partial

from whisper_spec.audio.excerpt import Excerpt
from whisper_spec.families.whisper.attempt import Attempt
from whisper_spec.families.whisper.safeguards.safeguard import MIN_UTTERANCE_SECONDS, Safeguard
from whisper_spec.transcript.decoded import DecodedSegment
from whisper_spec.window import Result, Window

_MIN_JUDGED_SECONDS = 1.5
_MIN_BYTES_A_SECOND = 7  # of UTF-8 text, in any script: under half the usual rate
_TWO_TAKES_BYTES_A_SECOND = 12  # half of fast speech, or all of slow
_TAKE_PAUSE_SECONDS = 0.3
_TAKE_SHARE_TOLERANCE = 0.07
_MIN_GROWTH = 1.5  # of the text; a second take doubles it


class Retakes(Safeguard):
    def repair(self, result: Result, kept: Attempt) -> None:
        if not (self.options.fallback and self.may_split):
            return
        for segment in result.segments:
            is_first = segment is result.segments[0]
            takes = [
                self.window.child(audio, opens_text=is_first and index == 0)
                for index, audio in enumerate(_possible_takes(segment, self.audio))
            ]
            if takes:
                result.children += takes
                result.after_children.append(partial(keep_segment_or_takes, result, segment, takes))


def keep_segment_or_takes(result: Result, segment: DecodedSegment, takes: list[Window]) -> None:
    """The takes' text replaces the segment only if it is much longer."""
    n_characters = sum(len(heard.text) for take in takes for heard in take.all_segments())
    if n_characters >= _MIN_GROWTH * len(segment.text):
        result.segments = [other for other in result.segments if other is not segment]  # a review may have dropped it
    else:
        result.children = [child for child in result.children if child not in takes]


def _possible_takes(segment: DecodedSegment, audio: Excerpt) -> list[Excerpt]:
    spoken_seconds = audio.speech_seconds(segment.start, segment.end)
    if spoken_seconds < _MIN_JUDGED_SECONDS:
        return []
    rate = len(segment.text.encode()) / spoken_seconds
    is_sparse = rate < _MIN_BYTES_A_SECOND or (rate < _TWO_TAKES_BYTES_A_SECOND and _has_even_halves(segment, audio))
    if not is_sparse:
        return []
    utterances = audio.between(segment.start, segment.end).utterances(MIN_UTTERANCE_SECONDS)
    return utterances if len(utterances) > 1 else []


def _has_even_halves(segment: DecodedSegment, audio: Excerpt) -> bool:
    """Whether a pause divides its speech in the middle, as it does two takes."""
    spoken_seconds = audio.speech_seconds(segment.start, segment.end)
    for _, pause_start in audio.stretches(_TAKE_PAUSE_SECONDS):
        share_before = audio.speech_seconds(segment.start, min(pause_start, segment.end)) / spoken_seconds
        if abs(share_before - 0.5) < _TAKE_SHARE_TOLERANCE:
            return True
    return False
