"""The layer for openai-whisper."""

import json

import numpy as np
import pytest
import srt

from tests.support.media import write_media
from tests.support.speech import RATE, SAMPLES, sample, sample_text, wer
from whisper_spec.compat import whisper
from whisper_spec.compat.whisper.utils import get_writer

HELLO = str(SAMPLES / "hello.wav")
SCORES = {"temperature", "avg_logprob", "compression_ratio", "no_speech_prob"}


@pytest.fixture(scope="module")
def model():
    return whisper.load_model("tiny", device="cpu", padding="table")


def test_the_result_is_a_plain_dict_with_its_keys(model):
    result = model.transcribe(HELLO)
    assert list(result) == ["text", "segments", "language"] and result["language"] == "en"
    assert wer(sample_text("hello.wav"), result["text"]) < 0.15
    assert set(result["segments"][0]) == {"id", "seek", "start", "end", "text", "tokens", *SCORES}
    assert whisper.transcribe(model, whisper.load_audio(HELLO), fp16=False) == result


def test_verbose_prints_the_language_and_each_segment(model, capsys):
    result = model.transcribe(HELLO, verbose=True)
    language, first, *_ = capsys.readouterr().out.splitlines()
    assert language == "Detected language: English"
    assert first.startswith("[00:00.") and first.endswith(result["segments"][0]["text"])


def test_decoding_options_reach_the_model(model):
    plain = model.transcribe(HELLO, language="English", without_timestamps=True, temperature=0)
    first_token = plain["segments"][0]["tokens"][0]
    changed = model.transcribe(HELLO, without_timestamps=True, temperature=0, suppress_tokens=[first_token])
    assert first_token not in changed["segments"][0]["tokens"]


def test_the_writers_write_an_edited_result_under_the_audios_stem(model, tmp_path):
    result = model.transcribe(HELLO, word_timestamps=True)
    result["segments"].append({"start": 60.0, "end": 62.0, "text": " Added by hand."})
    get_writer("all", tmp_path)(result, HELLO, {"max_line_width": 20, "max_line_count": None})
    assert {path.name for path in tmp_path.iterdir()} == {
        f"hello.{end}" for end in ("txt", "vtt", "srt", "tsv", "json")
    }
    assert json.loads((tmp_path / "hello.json").read_bytes()) == result
    cues = list(srt.parse((tmp_path / "hello.srt").read_text(encoding="utf-8")))
    assert cues[-1].content == "Added by hand."
    assert max(len(line) for cue in cues for line in cue.content.splitlines()) <= 20


def test_pad_or_trim_gives_one_window():
    padded = whisper.pad_or_trim(sample("hello.wav"))
    assert len(padded) == len(whisper.pad_or_trim(sample("lighthouse.mp3"))) == 480_000
    np.testing.assert_array_equal(np.trim_zeros(padded, "b"), np.trim_zeros(sample("hello.wav"), "b"))


def test_the_calls_on_a_spectrogram_say_what_to_use(model):
    for call in (whisper.decode, model.decode):
        with pytest.raises(NotImplementedError, match=r"model\.transcribe\(audio\)"):
            call(np.zeros((80, 3000)))


@pytest.mark.parametrize("name", ["beam_width", "split_channels"])
def test_a_keyword_that_cannot_be_met_is_not_ignored(model, name):
    with pytest.raises(ValueError, match=name):
        model.transcribe(HELLO, **{name: True})


def test_our_options_for_reading_count_as_they_do_in_our_own_api(model, tmp_path):
    tracks = [[(0, sample("yes.wav"))], [(0, sample("hello.wav"))]]
    two_tracks = write_media(tmp_path / "two.mkv", tracks, "aac")
    results = (
        model.transcribe(two_tracks, audio_track=1),
        model.transcribe(sample("hello.wav").repeat(2), sample_rate=2 * RATE),
        model.transcribe(HELLO, sample_rate=8000),  # a file knows its own
    )
    assert max(wer(sample_text("hello.wav"), result["text"]) for result in results) < 0.15


def test_an_option_of_ours_that_needs_the_vad_turns_it_on(model):
    assert wer(sample_text("hello.wav"), model.transcribe(HELLO, multilingual=True)["text"]) < 0.15
