"""A stored transcript holds its text three times and its times twice. After an edit, the segment's fields win."""

from collections import Counter
from dataclasses import replace

from whisper_spec.transcript.boundaries import has_unspaced_script
from whisper_spec.transcript.corrections import spelled, with_text, with_words_fitted, words_spell_text
from whisper_spec.transcript.segments import Segment, Turn
from whisper_spec.transcript.speakers import Talk, renamed, split_by_speaker, talk_by_speaker, turns_of, with_speakers

_MAX_PLACES_NAMED = 3


def reconciled(segments: list[Segment], whole_text: str | None) -> list[Segment]:
    """Each segment's words brought into line with its `text`, `start` and `end`."""
    is_edited = whole_text is not None and not _spell(whole_text, [segment.text for segment in segments])
    result = []
    for segment in segments:
        if _has_other_times(segment):
            segment = with_words_fitted(segment)
        if _has_other_text(segment):
            segment = with_text(segment, segment.text)
        elif is_edited and _lost_its_space(segment):
            segment = replace(segment, text=f" {segment.text}")
        result.append(segment)
    return result


def with_edited_speakers(segments: list[Segment], turns: list[Turn] | None) -> tuple[list[Segment], list[Turn] | None]:
    """Segments divided where their words' speaker changes, and turns that agree with them."""
    talks = talk_by_speaker(turns or [])
    trimmed = {name: name.strip() for name in _speakers(segments) if name}
    segments = split_by_speaker([_with_its_speaker(renamed(segment, trimmed), talks) for segment in segments])
    if turns and _speakers(with_speakers(segments, turns)) != _speakers(segments):
        turns = turns_of(segments)
    return segments, turns


def _speakers(segments: list[Segment]) -> list[str | None]:
    spoken = [segment for segment in segments if segment.text.strip()]
    return [segment.speaker for segment in spoken] + [word.speaker for segment in spoken for word in segment.words]


def _with_its_speaker(segment: Segment, talks: dict[str, Talk]) -> Segment:
    """A segment whose speaker is none of its words' was edited, and they follow it. But if the stored turns bear the
    segment out, it was all the words that were edited."""
    counts = Counter(word.speaker for word in segment.words)
    if not segment.speaker or not counts or counts.keys() & {segment.speaker, None}:
        return segment
    ((usual, _),) = counts.most_common(1)
    seconds = Counter({speaker: talk.seconds_in(segment.start, segment.end) for speaker, talk in talks.items()})
    if seconds[segment.speaker] > seconds[str(usual)]:
        return segment
    words = [replace(word, speaker=segment.speaker) if word.speaker == usual else word for word in segment.words]
    return replace(segment, words=words)


def overruled_edits(segments: list[Segment], whole_text: str | None) -> list[str]:
    """A sentence for each field that may have been edited and does not count."""
    notices = []
    as_heard = [spelled(segment.words) or segment.text for segment in segments]
    if whole_text is None or not _spell(whole_text, as_heard):  # or else only segments' text was corrected
        if whole_text is not None and not _spell(whole_text, [segment.text for segment in segments]):
            notices.append('The top-level "text" differs from the segments. Each segment\'s "text" is what counts.')
        if places := _places([_has_other_text(segment) for segment in segments]):
            notices.append(f'In {places}, "words" do not spell "text". The segment\'s "text" is what counts.')
    if places := _places([_has_other_times(segment) for segment in segments]):
        notices.append(f'In {places}, the words were moved to fit the segment\'s "start" and "end", which count.')
    return notices


def _spell(whole_text: str, texts: list[str]) -> bool:
    return whole_text.split() == "".join(texts).split()


def _has_other_text(segment: Segment) -> bool:
    return bool(segment.words) and not words_spell_text(segment)


def _has_other_times(segment: Segment) -> bool:
    words = segment.words
    return bool(words) and (segment.start, segment.end) != (words[0].start, words[-1].end)


def _lost_its_space(segment: Segment) -> bool:
    """Retyped without it, its first word would run into the last one of the segment before."""
    if segment.words:
        return segment.words[0].word[:1].isspace() and not segment.text[:1].isspace()
    return segment.text[:1].isalnum() and not has_unspaced_script(segment.text)


def _places(is_affected: list[bool]) -> str:
    places = [f"segments[{index}]" for index, affected in enumerate(is_affected) if affected]
    named = ", ".join(places[:_MAX_PLACES_NAMED])
    n_more = len(places) - _MAX_PLACES_NAMED
    return f"{named} and {n_more} more" if n_more > 0 else named
