"""The JSON of openai-whisper and whisperX, brought into the form of ours."""

from contextlib import suppress
from typing import Any

from whisper_spec.languages import language_code
from whisper_spec.transcript.boundaries import has_unspaced_script
from whisper_spec.transcript.stored import read_value

Stored = dict[str, Any]

_UNSCORED = {"seek": 0, "tokens": [], "temperature": 0, "avg_logprob": 0, "compression_ratio": 0, "no_speech_prob": 0}


def as_ours(stored: Stored) -> Stored:
    language = None
    with suppress(ValueError):
        language = language_code(str(stored.get("language")))
    segments: list[Stored] = []
    for number, given in enumerate(read_value(list, stored["segments"], "segments")):
        place = f"segments[{number}]"
        segment = _segment(read_value(dict, given, place), place)
        segments.append({"language": language} | segment | {"id": number})
    duration = stored.get("duration") or max((segment["end"] for segment in segments), default=0.0)
    return {"text": stored.get("text"), "language": language, "duration": duration, "segments": segments, "stats": {}}


def _segment(given: Stored, place: str) -> Stored:
    start, end = (read_value(float, given[name], f"{place}.{name}") for name in ("start", "end"))
    text = read_value(str, given["text"], f"{place}.text")
    if not text[:1].isspace() and not has_unspaced_script(text[:1]):  # whisperX strips most of its segments
        text = f" {text}"
    words = [
        read_value(dict, word, f"{place}.words[{index}]")
        for index, word in enumerate(read_value(list, given.get("words") or [], f"{place}.words"))
    ]
    words = _timed(_with_speakers(_spaced(words, text)), start, end)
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


def _with_speakers(words: list[Stored]) -> list[Stored]:
    """whisperX gives a number no times, and so no speaker. It gets its neighbour's."""
    speaker = next((word.get("speaker") for word in words if word.get("start") is not None), None)
    for word in words:
        if word.get("start") is None:
            word.setdefault("speaker", speaker)
        speaker = word.get("speaker")
    return words


def _timed(words: list[Stored], start: float, end: float) -> list[Stored]:
    """whisperX gives a number no times. It gets the gap between its neighbours."""
    for word in reversed(words):
        if word.get("end") is None:
            word["end"] = end
        if word.get("start") is not None:
            end = word["start"]
    for word in words:
        if word.get("start") is None:
            word["start"] = min(start, read_value(float, word["end"], "a word's end"))
        start = read_value(float, word["end"], "a word's end")
    return words
