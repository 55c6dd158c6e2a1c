import re

import numpy as np
import pytest

from tests.support.speech import RATE, assert_times_in_order, sample, sample_text, silence, wer, words
from whisper_spec import WhisperSpecError, WhisperSpecWarning
from whisper_spec.audio.excerpt import Excerpt

NAMES = ("hello.wav", "weather.flac", "hello.wav")


def sparse_talk(pause_seconds):
    """The audio, and the span of each utterance."""
    parts, spans, now = [], [], 0.0
    for name in NAMES:
        parts += [sample(name), silence(pause_seconds)]
        spans.append((now, now + len(sample(name)) / RATE))
        now = spans[-1][1] + pause_seconds
    return np.concatenate(parts), spans


@pytest.mark.parametrize("word_timestamps", [False, True])
@pytest.mark.parametrize("options", [{"padding": "full"}, {"padding": "table"}])
def test_utterances_share_a_window_and_keep_their_times(tiny, word_timestamps, options):
    audio, spans = sparse_talk(7)
    transcript = tiny.transcribe(audio, word_timestamps=word_timestamps, **options)
    assert all(bool(segment.words) == word_timestamps for segment in transcript.segments)
    assert transcript.stats.windows == 1
    assert_times_in_order(transcript)
    for name, (start, end) in zip(NAMES, spans, strict=True):
        inside = [s for s in transcript.segments if start - 0.7 < s.start and s.end < end + 0.7]
        assert wer(sample_text(name), "".join(segment.text for segment in inside)) < 0.25


def test_utterances_stay_apart_at_a_given_pause(tiny):
    assert tiny.transcribe(sparse_talk(7)[0], pause=3).stats.windows == 3


def test_a_segment_across_a_seam_is_split_there(tiny):
    audio, spans = sparse_talk(7)
    transcript = tiny.transcribe(audio, language="en", timestamps=False)
    assert transcript.stats.windows == 1
    for name, (start, end), segment in zip(NAMES, spans, transcript.segments, strict=True):
        assert start - 0.7 < segment.start < segment.end < end + 0.7
        assert wer(sample_text(name), segment.text) < 0.25


def test_a_given_pause_ends_a_window(tiny):
    audio, spans = sparse_talk(1)
    assert tiny.transcribe(audio[: round(spans[1][0] + 3) * RATE]).stats.windows == 1
    transcript = tiny.transcribe(audio, pause=0.9)
    starts = sorted({segment.seek / 100 for segment in transcript.segments})
    for start, (utterance_start, _) in zip(starts, spans, strict=True):
        assert utterance_start - 1 < start <= utterance_start  # in the pause before it
    assert wer(" ".join(map(sample_text, NAMES)), transcript.text) < 0.2


def test_a_pause_needs_the_vad(tiny):
    with pytest.raises(WhisperSpecError, match="--no-vad"):
        tiny.transcribe(silence(1), pause=1, vad=False)


def test_a_word_that_the_model_passes_over_between_two_seams_is_heard_alone(tiny, monkeypatch):
    hello, yes = sample("hello.wav"), sample("yes.wav")
    audible = Excerpt.audible

    def without_the_word(excerpt):
        heard = audible(excerpt).copy()
        if excerpt.seconds > 12:
            first, last = (round((seam.seconds - excerpt.heard_start_seconds) * RATE) for seam in excerpt.seams)
            heard[first:last] = 0
        return heard

    monkeypatch.setattr(Excerpt, "audible", without_the_word)
    audio = np.concatenate([hello, silence(6), yes, silence(6), sample("weather.flac")])
    segments = tiny.transcribe(audio, language="en").segments
    (alone,) = [segment for segment in segments if words(segment.text) == ["yes"]]
    assert 6 <= alone.start - len(hello) / RATE + 0.3 <= 7
    assert "model" in segments[0].text and segments[-1].start > alone.end + 5


def test_a_part_of_a_joined_window_is_named_by_the_recordings_clock(tiny):
    audio = np.concatenate([sample("hello.wav"), silence(25), sample("weather.flac")])
    with pytest.warns(WhisperSpecWarning):
        transcript = tiny.transcribe(audio, language="en", compression_ratio_threshold=0.5, max_new_tokens=6)
    places = [int(seconds) for seconds in re.findall(r"window at (\d+) s", " ".join(transcript.warnings))]
    assert max(places) >= 30 and not [seconds for seconds in places if 7 <= seconds < 30]


def test_the_vads_options_are_named_when_it_is_off(tiny):
    with pytest.warns(WhisperSpecWarning, match="nothing uses --min-silence"):
        tiny.transcribe(sample("yes.wav"), vad=False, min_silence=1)
