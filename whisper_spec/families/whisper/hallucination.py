"""openai-whisper's rule for text that was made up in a pause, which `--hallucination-silence-threshold` turns on."""

from whisper_spec.audio.excerpt import Excerpt
from whisper_spec.families.whisper.words import timings
from whisper_spec.times import moment
from whisper_spec.transcript.decoded import DecodedSegment
from whisper_spec.window import Result

# These figures are openai-whisper's.
_UNLIKELY_PROBABILITY = 0.15
_SHORT_SECONDS, _SHORTNESS_WEIGHT = 0.133, 15
_LONG_SECONDS = 2.0
_WORDS_JUDGED = 8
_MAX_ODDNESS = 3
_EDGE_SECONDS = 2.0  # this near to the window's edge, a segment counts as having silence on that side


def leave_out_hallucinations(result: Result, audio: Excerpt, threshold: float) -> None:
    kept: list[DecodedSegment] = []
    for segment, following in zip(result.segments, [*result.segments[1:], None], strict=False):
        start, end = _span(segment)
        pause_before = start - (_span(kept[-1])[1] if kept else audio.start_seconds)
        pause_after = (_span(following)[0] if following else audio.end_seconds) - end
        is_silent_before = pause_before > threshold or start - audio.start_seconds < _EDGE_SECONDS
        is_silent_after = pause_after > threshold or audio.end_seconds - end < _EDGE_SECONDS
        if _is_odd(segment) and is_silent_before and (is_silent_after or _is_odd(following)):
            when = moment(audio.recording_seconds(start))
            result.warnings.append(f'At {when}, "{segment.text.strip()}" was left out as a likely hallucination.')
        else:
            kept.append(segment)
    result.segments = kept


def _span(segment: DecodedSegment) -> tuple[float, float]:
    spans = timings(segment.words)
    return spans[0].start, spans[-1].end


def _is_odd(segment: DecodedSegment | None) -> bool:
    """Whether its first words are unlikely, very short or very long."""
    judged = timings([word for word in segment.words if word.spelling])[:_WORDS_JUDGED] if segment else []
    oddness = 0.0
    for start, end, probability in judged:
        oddness += probability < _UNLIKELY_PROBABILITY
        oddness += _SHORTNESS_WEIGHT * max(_SHORT_SECONDS - (end - start), 0)
        oddness += max(end - start - _LONG_SECONDS, 0)
    return bool(judged) and oddness >= min(_MAX_ODDNESS, len(judged) - 0.01)
