"""Reading a transcript's JSON: ours from any release, with what a person edited in it, and other programs'."""

import reprlib
from collections import Counter
from contextlib import suppress
from dataclasses import MISSING, fields, is_dataclass, replace
from pathlib import Path
from types import UnionType
from typing import Any, get_args, get_origin
from warnings import warn

from whisper_spec.errors import FileError, WhisperSpecWarning, first_line
from whisper_spec.languages import language_code
from whisper_spec.system.text_file import parse_json
from whisper_spec.transcript.boundaries import has_unspaced_script
from whisper_spec.transcript.corrections import spelled, with_text, with_words_fitted, words_spell_text
from whisper_spec.transcript.segments import Segment, Turn
from whisper_spec.transcript.speakers import Talk, renamed, split_by_speaker, talk_by_speaker, turns_of, with_speakers

Stored = dict[str, Any]

FORMAT_VERSION = 1
_MAX_PLACES_NAMED = 3
_MAX_SECONDS = 1e9
# jq and JavaScript write null for a score that is not finite.
_SCORES = ("probability", "temperature", "avg_logprob", "compression_ratio", "no_speech_prob")
_TYPE_NAMES = {int: "a whole number", float: "a number", str: "text", list: "a list", dict: "an object"}
_UNSCORED = {"seek": 0, "tokens": [], "temperature": 0, "avg_logprob": 0, "compression_ratio": 0, "no_speech_prob": 0}


def read_transcript(kind: Any, path: Path) -> Any:
    """`kind` is the class `Transcript`, which itself calls this to be loaded."""
    try:
        stored = read_value(dict, parse_json(path.read_bytes()), "the whole")
        if "format_version" not in stored:
            stored = _as_ours(stored)
        elif (version := read_value(int, stored["format_version"], "format_version")) > FORMAT_VERSION:
            raise FileError(f"{path} is from a newer whisper-spec (format {version}). Upgrade to read it.")
        transcript = _read_fields(kind, stored | {"audio_name": path.stem})
        _check_times(transcript.segments, transcript.speaker_turns or [])
    except OSError as error:
        raise FileError(f"Cannot read {path}: {first_line(error)}.") from error
    except (ValueError, KeyError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else first_line(error)
        raise FileError(f"{path} is not a whisper-spec JSON transcript: {cause}.") from error

    whole_text = stored["text"] if isinstance(stored.get("text"), str) else None
    is_corrected = [bool(segment.get("corrected")) for segment in stored["segments"]]  # as the editor marks a line
    for notice in _overruled_edits(transcript.segments, whole_text, is_corrected):
        warn(f"{path}: {notice}", WhisperSpecWarning, stacklevel=3)
    segments = _reconciled(transcript.segments, whole_text, transcript.duration)
    return transcript.with_segments(*_with_edited_speakers(segments, transcript.speaker_turns))


def read_value(kind: Any, stored: Any, place: str) -> Any:
    """A stored value as the type that its field declares. `place` names it in an error: segments[2].start."""
    if isinstance(kind, UnionType):
        return None if stored is None else read_value(get_args(kind)[0], stored, place)
    if is_dataclass(kind):
        return _read_fields(kind, read_value(dict, stored, place), f"{place}.")
    if get_origin(kind) is list:
        (item_kind,) = get_args(kind)
        items = read_value(list, stored, place)
        return [read_value(item_kind, item, f"{place}[{index}]") for index, item in enumerate(items)]
    if type(stored) is kind:
        return stored
    if kind in (int, float) and type(stored) in (int, float, str):  # some editors quote numbers
        with suppress(ValueError, OverflowError):
            number = float(stored)
            if kind is float or number.is_integer():
                return kind(number)
    raise ValueError(f"{place} must be {_TYPE_NAMES[kind]}, not {reprlib.repr(stored)}")


def _read_fields(kind: Any, stored: dict[str, Any], prefix: str = "") -> Any:
    """Keys that a later release added are passed over."""
    values: dict[str, Any] = {}
    for known in fields(kind):
        is_optional = known.default is not MISSING or known.default_factory is not MISSING
        if is_optional and stored.get(known.name) is None:
            continue
        if known.name not in stored:
            raise ValueError(f"it lacks {prefix}{known.name}")
        if known.name in _SCORES and stored[known.name] is None:
            values[known.name] = None
        else:
            values[known.name] = read_value(known.type, stored[known.name], prefix + known.name)
    return kind(**values)


def _check_times(segments: list[Segment], turns: list[Turn]) -> None:
    for index, turn in enumerate(turns):
        if not 0 <= turn.start <= turn.end < _MAX_SECONDS:
            raise ValueError(f"speaker_turns[{index}] runs from {turn.start} to {turn.end}")
    for index, segment in enumerate(segments):
        spans = [(segment.text, segment.start, segment.end)]
        spans += [(word.word, word.start, word.end) for word in segment.words]
        for text, start, end in spans:
            if not 0 <= start <= end < _MAX_SECONDS:
                raise ValueError(f"in segments[{index}], {reprlib.repr(text)} runs from {start} to {end}")


def _as_ours(stored: Stored) -> Stored:
    """From the JSON of openai-whisper, whisperX or whisper.cpp."""
    if "transcription" in stored:
        stored = _from_whisper_cpp(stored)
    language = None
    with suppress(ValueError):
        language = language_code(str(stored.get("language")))
    segments: list[Stored] = []
    for number, given in enumerate(read_value(list, stored["segments"], "segments")):
        place = f"segments[{number}]"
        segment = _foreign_segment(read_value(dict, given, place), place)
        segments.append({"language": language} | segment | {"id": number})
    duration = stored.get("duration") or max((segment["end"] for segment in segments), default=0.0)
    return {"text": stored.get("text"), "language": language, "duration": duration, "segments": segments, "stats": {}}


def _from_whisper_cpp(stored: Stored) -> Stored:
    segments = []
    for given in read_value(list[dict], stored["transcription"], "transcription"):
        offsets = read_value(dict, given["offsets"], "offsets")
        start, end = (read_value(float, offsets[name], name) / 1000 for name in ("from", "to"))
        segments.append({"start": start, "end": end, "text": given["text"]})
    return {"segments": segments, "language": read_value(dict, stored.get("result", {}), "result").get("language")}


def _foreign_segment(given: Stored, place: str) -> Stored:
    start, end = (read_value(float, given[name], f"{place}.{name}") for name in ("start", "end"))
    text = read_value(str, given["text"], f"{place}.text")
    if not text[:1].isspace() and not has_unspaced_script(text[:1]):  # whisperX strips most of its segments
        text = f" {text}"
    words = [
        read_value(dict, word, f"{place}.words[{index}]")
        for index, word in enumerate(read_value(list, given.get("words") or [], f"{place}.words"))
    ]
    words = _with_numbers_placed(_spaced(words, text), start, end)
    if words:
        start, end = words[0]["start"], words[-1]["end"]
    return _UNSCORED | given | {"start": start, "end": end, "text": text, "words": words}


def _spaced(words: list[Stored], text: str) -> list[Stored]:
    """whisperX's words lack the spaces that its text has before them."""
    spaced = []
    position = 0
    for word in words:
        bare = str(word["word"]).strip()
        start = text.find(bare, position)
        space = " " if start != position else ""
        position = max(start + len(bare), position) if start >= 0 else position
        spaced.append({"probability": word.get("score", 1.0)} | word | {"word": space + bare})
    return spaced


def _with_numbers_placed(words: list[Stored], start: float, end: float) -> list[Stored]:
    """whisperX gives a number no times and no speaker. It gets the gap between its neighbours, and their speaker."""
    speaker = next((word.get("speaker") for word in words if word.get("start") is not None), None)
    for word in reversed(words):
        if word.get("end") is None:
            word["end"] = end
        if word.get("start") is not None:
            end = word["start"]
    for word in words:
        word_end = read_value(float, word["end"], "a word's end")
        if word.get("start") is None:
            word["start"] = min(start, word_end)
            word.setdefault("speaker", speaker)
        start, speaker = word_end, word.get("speaker")
    return words


def _reconciled(segments: list[Segment], whole_text: str | None, duration: float) -> list[Segment]:
    """The JSON holds its text three times and its times twice. After an edit, the segment's own fields win."""
    is_edited = whole_text is not None and not _spell(whole_text, [segment.text for segment in segments])
    result = [with_words_fitted(segment) if _has_other_times(segment) else segment for segment in segments]
    for index, segment in enumerate(result):
        if _has_other_text(segment):
            result[index] = with_text(segment, segment.text, _room(result, index, duration))
        elif is_edited and _lost_its_space(segment):
            result[index] = replace(segment, text=f" {segment.text}")
    return result


def _room(segments: list[Segment], index: int, duration: float) -> tuple[float, float]:
    """From where the text before this segment ends, on its channel, to where the text after it starts."""

    def nearest(places: range) -> Segment | None:
        others = (segments[place] for place in places)
        return next(
            (other for other in others if other.channel == segments[index].channel and other.text.strip()), None
        )

    before, after = nearest(range(index - 1, -1, -1)), nearest(range(index + 1, len(segments)))
    return before.end if before else 0.0, after.start if after else duration


def _with_edited_speakers(segments: list[Segment], turns: list[Turn] | None) -> tuple[list[Segment], list[Turn] | None]:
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


def _overruled_edits(segments: list[Segment], whole_text: str | None, is_corrected: list[bool]) -> list[str]:
    """A sentence for each field that may have been edited and does not count."""
    notices = []
    as_heard = [spelled(segment.words) or segment.text for segment in segments]
    if whole_text is None or not _spell(whole_text, as_heard):  # or else only segments' text was corrected
        if whole_text is not None and not _spell(whole_text, [segment.text for segment in segments]):
            notices.append('The top-level "text" differs from the segments. Each segment\'s "text" is what counts.')
        marked = zip(segments, is_corrected, strict=True)
        if places := _places([_has_other_text(segment) and not is_meant for segment, is_meant in marked]):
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
