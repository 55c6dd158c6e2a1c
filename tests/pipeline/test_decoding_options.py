"""The options that programs written for other tools expect."""

import re

import numpy as np
import pytest

from tests.support.speech import sample, silence, tokens, without_stats
from whisper_spec import WhisperSpecError, WhisperSpecWarning
from whisper_spec.options import DecodeOptions


def traced(transcriber, audio, **options):
    chosen = transcriber._defaults.changed({"language": "en", **options})
    *_, last = transcriber._engine.run([audio], chosen, trace=True)
    return sorted(last.recording.trace, key=lambda window: window.audio.first_sample)


def test_detect_language_gives_every_probability_and_agrees_with_a_transcript(tiny):
    found = tiny.detect_language(sample("german.flac"), language="en")
    transcript = tiny.transcribe(sample("german.flac"))
    assert next(iter(found)) == transcript.language == "de" and len(found) == 99
    assert sum(found.values()) == pytest.approx(1) and 0.5 < found["de"] < 1
    assert transcript.language_probability == pytest.approx(found["de"], abs=0.02)
    assert set(tiny.detect_language(sample("hello.wav"), language="fr,en")) == {"en", "fr"}
    with pytest.raises(WhisperSpecError, match="no speech"):
        tiny.detect_language(silence(2))


@pytest.mark.parametrize("search", [{}, {"beam_size": 2}, {"timestamps": False}])
def test_a_prefix_starts_the_first_window_only(tiny, search):
    audio = np.concatenate([sample("hello.wav"), silence(2), sample("hello.wav")])
    transcript = tiny.transcribe(audio, language="en", pause=1, prefix="A tiny model", word_timestamps=True, **search)
    assert re.match(r"A tiny model\b.", transcript.text) and len(transcript.segments[0].words) > 1
    assert transcript.text.count("tiny") == transcript.text.count("small") == 1


def test_suppressed_tokens_are_never_written_with_or_without_a_draft(base):
    usual = tokens(base.transcribe(sample("hello.wav"), language="en"))
    options = {"language": "en", "suppress_tokens": [-1, *usual[1:3]]}
    drafted = base.transcribe(sample("hello.wav"), **options)
    assert drafted.text and not set(usual[1:3]) & set(tokens(drafted)) and drafted.stats.accepted
    assert without_stats(drafted) == without_stats(base.transcribe(sample("hello.wav"), speculate="never", **options))


def test_the_models_own_suppression_can_be_lifted(whisper):
    bracket, end = whisper.tokenize(" [")[0], whisper.vocabulary.end_of_text
    lifted = whisper.rules_with(DecodeOptions(suppress_tokens="", suppress_blank=False).suppression)
    assert np.isinf(whisper.rules.biases[1, [bracket, end]]).all() and not lifted.biases[1, [bracket, end]].any()
    assert np.isinf(lifted.biases[:, whisper.vocabulary.no_speech]).all()


def test_max_new_tokens_cuts_a_window_off_and_says_so(tiny):
    with pytest.warns(WhisperSpecWarning, match="token limit"):
        assert len(tokens(tiny.transcribe(sample("weather.flac"), language="en", max_new_tokens=5))) == 5


def test_a_list_of_temperatures_is_the_whole_ladder(tiny):
    (window,) = traced(tiny, sample("yes.wav"), temperature=[0, 0.3, 0.5], logprob_threshold=0.0)
    assert [attempt.temperature for attempt in window.result.attempts] == [0, 0.3, 0.5]
    assert DecodeOptions(temperature="0, 0.3").temperatures == [0, 0.3]
    assert DecodeOptions(temperature="0.8").temperatures == [0.8, 1.0]


def test_the_initial_prompt_can_be_kept_to_the_first_window(tiny):
    audio = np.concatenate([sample("hello.wav"), silence(2), sample("weather.flac")])
    windows = traced(tiny, audio, pause=1, initial_prompt="A story.", carry_initial_prompt=False)
    assert windows[0].result.attempts[0].prompt_length > 3 == windows[-1].result.attempts[0].prompt_length


def test_the_vads_durations_shape_the_windows(tiny):
    audio = np.concatenate([silence(2), sample("yes.wav"), silence(2), sample("weather.flac")])
    assert len(traced(tiny, audio)) == 1
    short, *rest = traced(tiny, audio, min_silence=1, speech_pad=0.1, max_speech=5)
    assert 1.7 < short.audio.start_seconds < 2.2 and len(rest) > 1 and max(each.audio.seconds for each in rest) <= 5
    assert traced(tiny, audio, min_silence=1, min_speech=2)[0].audio.start_seconds > 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vad_filter": True}, "that is vad"),
        ({"temperature": []}, "empty"),
        ({"temperature": "0,hot"}, "'hot'"),
        ({"suppress_tokens": [99999]}, "ids end at"),
        ({"prefix": "word " * 200}, "prefix is over"),
    ],
)
def test_a_wrong_option_is_named(tiny, options, message):
    with pytest.raises(WhisperSpecError, match=message):
        tiny.transcribe(sample("yes.wav"), **options)


def test_a_prefix_does_not_count_in_a_windows_score(tiny):
    prefix = "The committee met on Tuesday to discuss the budget for the coming year and"
    (window,) = traced(tiny, sample("hello.wav"), prefix=prefix, fallback=False, timestamps=False)
    n_prefix_tokens = len(tiny._engine.models.family.tokenize(f" {prefix}"))
    own = window.result.kept.logprobs[n_prefix_tokens:]
    assert window.result.segments[0].scores.avg_logprob == pytest.approx(sum(own) / len(own))


@pytest.mark.parametrize(
    ("options", "flag"),
    [
        ({"best_of": 3, "fallback": False}, "--best-of"),
        ({"best_of": 3, "temperature": [0]}, "--best-of"),
        ({"length_penalty": 0.5}, "--length-penalty"),
        ({"beam_size": 2, "temperature": 0.4}, "--beam-size"),
        ({"beam_size": 2, "draft_text": ["Yes."]}, "--draft-text"),
        ({"beam_size": 2, "speculate": "always"}, "--speculate always"),
    ],
)
def test_an_option_that_others_leave_unused_is_named(tiny, options, flag):
    with pytest.warns(WhisperSpecWarning, match=flag):
        tiny.transcribe(sample("yes.wav"), **options)


def test_a_named_draft_with_beams_is_named(base):
    with pytest.warns(WhisperSpecWarning, match="nothing uses --draft"):
        base.transcribe(sample("yes.wav"), beam_size=2, speculate="auto")


@pytest.mark.filterwarnings("error::whisper_spec.WhisperSpecWarning")
@pytest.mark.parametrize("options", [{"best_of": 3, "length_penalty": 0.5}, {"beam_size": 2, "length_penalty": 0.5}])
def test_options_that_are_used_get_no_warning(tiny, options):
    assert tiny.transcribe(sample("yes.wav"), **options).text
