"""The stage after the assembler: a whole transcript gets its speakers, from its voices or from a file of turns."""

from dataclasses import replace

from whisper_spec.diarization.clustering import find_turns
from whisper_spec.diarization.tracks import TrackFinder
from whisper_spec.transcript.segments import Turn
from whisper_spec.transcript.speakers import Detokenize, misfit_warnings, renamed, renamed_turns, with_speakers
from whisper_spec.transcript.transcript import Transcript


def diarized(
    finder: TrackFinder, speaker_range: tuple[int, float], detokenize: Detokenize, transcript: Transcript
) -> Transcript:
    """Speaker 1 has the first word. Those who have none come last."""
    if not transcript.segments:
        return transcript
    turns = find_turns(finder.tracks, *speaker_range)
    if not turns:  # only Whisper heard a voice
        turns = [Turn(segment.start, segment.end, "0") for segment in transcript.segments]
    segments = with_speakers(transcript.segments, turns, detokenize)

    in_order = dict.fromkeys([*(str(segment.speaker) for segment in segments), *(turn.speaker for turn in turns)])
    names = {speaker: f"Speaker {number}" for number, speaker in enumerate(in_order, 1)}
    labelled = transcript.with_segments([renamed(each, names) for each in segments], renamed_turns(turns, names))

    fewest, _ = speaker_range
    n_speakers = len({segment.speaker for segment in segments})
    if n_speakers < fewest:
        return _warning(labelled, [f"{fewest} speakers were asked for, but the words fall to only {n_speakers}."])
    return labelled


def with_given_turns(turns: list[Turn], detokenize: Detokenize, transcript: Transcript) -> Transcript:
    labelled = transcript.with_segments(with_speakers(transcript.segments, turns, detokenize), turns)
    return _warning(labelled, misfit_warnings(labelled.segments, turns))


def _warning(transcript: Transcript, messages: list[str]) -> Transcript:
    return replace(transcript, warnings=[*transcript.warnings, *messages])
