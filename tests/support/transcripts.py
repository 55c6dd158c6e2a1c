"""Transcripts made by hand."""

from whisper_spec import Segment, Transcript, Word
from whisper_spec.transcript.stats import Stats


def spoken(text, pace=0.3, start=0.0):
    """Words one after another. A | parts words that have no space between them."""
    texts = text.split("|") if "|" in text else [f" {word}" for word in text.split()]
    times = [round(start + index * pace, 3) for index in range(len(texts) + 1)]
    return [Word(word, times[index], times[index + 1], 0.5) for index, word in enumerate(texts)]


def segment_of(words, timed=True, channel=None):
    text = "".join(word.word for word in words)
    return Segment(0, 0, words[0].start, words[-1].end, text, [], 0, 0, 1, 0, words if timed else [], channel=channel)


def transcript_with(*segments):
    return Transcript("en", segments[-1].end, list(segments), Stats())


def transcript_of(words, timed=True, channel=None):
    return transcript_with(segment_of(words, timed, channel))


def times_of(segment):
    return [(word.word, word.start, word.end) for word in segment.words]
