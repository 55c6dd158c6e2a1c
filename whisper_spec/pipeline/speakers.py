"""The stage after the assembler: a whole transcript gets its speakers, from its voices or from a file of turns."""

from dataclasses import replace

from whisper_spec.diarization.clustering import find_speakers, find_turns, has_words
from whisper_spec.diarization.tracks import TrackFinder
from whisper_spec.diarization.voices import Voice, known_names
from whisper_spec.transcript.corrections import timed_words
from whisper_spec.transcript.segments import Turn
from whisper_spec.transcript.speakers import (
    Detokenize,
    Talk,
    joined_turns,
    misfit_warnings,
    renamed,
    renamed_turns,
    with_speakers,
)
from whisper_spec.transcript.transcript import Transcript


def diarized(
    finder: TrackFinder,
    speaker_range: tuple[int, float],
    voices: list[Voice],
    detokenize: Detokenize,
    transcript: Transcript,
) -> Transcript:
    """Speaker 1 has the first word. Sound with no words makes no speaker."""
    if not transcript.text:
        return transcript
    word_turns = [Turn(word.start, word.end, "0") for each in transcript.segments for word in timed_words(each)]
    words = Talk(word_turns)
    known: dict[str, str] = {}
    if spoken := [track for track in finder.tracks if has_words(track, words)]:
        speakers = find_speakers(spoken, *speaker_range)
        turns = find_turns(finder.tracks, speakers, words)
        known = known_names(speakers, spoken, voices)
    else:  # only Whisper heard a voice
        turns = joined_turns(word_turns, 0.0)
    segments = with_speakers(transcript.segments, turns, detokenize)

    in_order = dict.fromkeys(str(segment.speaker) for segment in segments)
    names = {speaker: f"Speaker {number}" for number, speaker in enumerate(in_order, 1)} | known
    turns = [turn for turn in turns if turn.speaker in in_order]
    labelled = transcript.with_segments([renamed(each, names) for each in segments], renamed_turns(turns, names))

    fewest, _ = speaker_range
    if len(in_order) < fewest:
        return _warning(labelled, [f"{fewest} speakers were asked for, but the words fall to only {len(in_order)}."])
    return labelled


def with_given_turns(turns: list[Turn], detokenize: Detokenize, transcript: Transcript) -> Transcript:
    labelled = transcript.with_segments(with_speakers(transcript.segments, turns, detokenize), turns)
    return _warning(labelled, misfit_warnings(labelled.segments, turns))


def _warning(transcript: Transcript, messages: list[str]) -> Transcript:
    return replace(transcript, warnings=[*transcript.warnings, *messages])
