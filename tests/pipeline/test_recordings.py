"""Inputs on which Whisper tools lose or invent words."""

import io
import re
from itertools import groupby

import librosa
import numpy as np
import pytest
import soundfile

from tests.support.checkpoints import copy_checkpoint
from tests.support.sounds import chords, music, tone, under
from tests.support.speech import (
    RATE,
    assert_times_in_order,
    corpus,
    errors,
    read,
    sample,
    sample_text,
    silence,
    wer,
    without_stats,
    words,
)
from whisper_spec import Transcriber, WhisperSpecWarning
from whisper_spec.audio.cutter import ExcerptStream
from whisper_spec.audio.excerpt import frame_levels
from whisper_spec.audio.source import open_audio
from whisper_spec.audio.speech import FRAME
from whisper_spec.families.whisper.row import WhisperRow
from whisper_spec.options import DecodeOptions

pytestmark = pytest.mark.slow

HELLO, WEATHER, LIGHTHOUSE = "hello.wav", "weather.flac", "lighthouse.mp3"


def languages(transcript):
    return [language for language, _ in groupby(segment.language for segment in transcript.segments)]


def chapter(name):
    """Its sound and its text."""
    (row,) = (row for row in corpus("librispeech-chapters") if row["audio"].stem == name)
    return read(row["audio"])[0], row["text"]


NOT_SPEECH = {
    "silence": silence(35),
    "hiss": np.random.default_rng(0).normal(0, 0.03, 35 * RATE),
    "faint hiss": np.random.default_rng(0).normal(0, 1e-4, 35 * RATE),
    "hum": 0.1 * tone(50, 35) + 0.05 * tone(150, 35),
    "music": music(35),
    "chords": chords(35),
}


@pytest.mark.parametrize("kind", NOT_SPEECH)
def test_what_is_not_speech_gives_no_text_and_moves_no_time(base, kind):
    sound, speech = NOT_SPEECH[kind], sample("german.flac")
    assert base.transcribe(sound).segments == []
    transcript = base.transcribe(np.concatenate([sound, speech, sound, speech]))
    assert transcript.language == "de"
    assert wer(sample_text("german.flac") * 2, transcript.text) < 0.3
    length = len(speech) / RATE
    starts = (35, 70 + length)
    assert all(any(t - 0.7 < s.start and s.end < t + length + 0.7 for t in starts) for s in transcript.segments)


def test_quiet_speech_is_transcribed_alone_and_after_loud_speech(base):
    quiet = sample(WEATHER) / 100
    assert wer(sample_text(WEATHER), base.transcribe(quiet).text) < 0.1
    after_loud = base.transcribe(np.concatenate([sample(HELLO), silence(0.5), quiet]))
    assert wer(sample_text(HELLO) + sample_text(WEATHER), after_loud.text) < 0.1


@pytest.mark.parametrize("offset_seconds", [0, 2.3, 5.1])
def test_speech_with_no_pause_loses_and_doubles_no_word_at_a_cut(small, offset_seconds):
    audio = np.concatenate([sample(name) for name in (LIGHTHOUSE, WEATHER, HELLO, LIGHTHOUSE)])
    frames = audio[: len(audio) // FRAME * FRAME].reshape(-1, FRAME)
    loud = np.convolve(frame_levels(frames.ravel()) > 0.01, [1, 1], "same") > 0
    audio = np.concatenate([silence(offset_seconds), frames[loud].ravel()])
    audio = audio + np.random.default_rng(0).normal(0, 0.012, len(audio))
    with open_audio(audio) as reader:
        cuts = list(ExcerptStream(reader, DecodeOptions(vad=False)))
    assert sum(window.seconds for window in cuts) > len(audio) / RATE + 5  # they overlap: there was no pause

    transcript = small.transcribe(audio, language="en", vad=False)
    found = errors("".join(map(sample_text, (LIGHTHOUSE, WEATHER, HELLO, LIGHTHOUSE))), transcript.text)
    assert found.deletions <= 1 and found.insertions <= 1
    assert_times_in_order(transcript)


def test_speech_after_timestamps_that_end_early_is_decoded(small):
    audio, text = chapter("2961-960")
    (said,) = re.findall("while that which was truly great.*?history of thought", text.lower())
    transcript = small.transcribe(audio[round(56.416 * RATE) : round(86.336 * RATE)])
    first, child = sorted({segment.seek for segment in transcript.segments})
    found = errors(said, transcript.text)
    assert child - first > 2000 and transcript.text.endswith("from himself and by the contemporary history of thought.")
    assert found.deletions <= 1 and found.wer < 0.05


def test_a_window_that_reaches_the_token_limit_is_split(base, monkeypatch):
    def short_row(index, prompt, max_length, *arguments, **keywords):
        return WhisperRow(index, prompt, 50, *arguments, **keywords)

    monkeypatch.setattr("whisper_spec.families.whisper.decoding.WhisperRow", short_row)
    transcript = base.transcribe(sample(LIGHTHOUSE))
    assert transcript.stats.windows > 4
    assert wer(sample_text(LIGHTHOUSE), transcript.text) < 0.06
    assert_times_in_order(transcript)


def test_a_model_that_gives_no_timestamps_gets_the_windows_bounds_and_a_warning(tmp_path):
    def forget_timestamps(tensors):
        """As fine-tuning on untimed text does: they all become as unlikely as a token that is never spoken."""
        output = tensors["model.decoder.embed_tokens.weight"].clone()
        output[50_364:] = output[188]
        return tensors | {"proj_out.weight": output}

    tuned = Transcriber(copy_checkpoint("tiny", tmp_path / "tuned", forget_timestamps), None, device="cpu")
    with pytest.warns(WhisperSpecWarning, match="no usable timestamps"):
        transcript = tuned.transcribe(np.concatenate([silence(10), sample(WEATHER)]))
    (segment,) = transcript.segments
    assert 9 < segment.start < 10.2 and segment.end == pytest.approx(transcript.duration, abs=0.01)
    assert wer(sample_text(WEATHER), segment.text) < 0.15


@pytest.mark.parametrize("vad", [True, False])
@pytest.mark.parametrize("n_samples", [0, 1, 3200, 100_001, 30 * RATE, 30 * RATE + 1])
def test_times_stay_inside_the_recording(tiny, n_samples, vad):
    transcript = tiny.transcribe(sample(LIGHTHOUSE)[:n_samples], vad=vad, language="en")
    assert transcript.duration == n_samples / RATE
    assert_times_in_order(transcript)
    if n_samples > RATE:
        assert transcript.segments[-1].end > transcript.duration - 1
    elif n_samples == 0:
        assert (transcript.text, transcript.segments) == ("", [])


@pytest.mark.parametrize("gains", [(1, -1), (0, 1), (0.3, 0.3, 1, 0, 0.1, 0.1)])
def test_any_channel_layout_gives_the_words_of_mono(base, tmp_path, gains):
    soundfile.write(tmp_path / "a.wav", sample(HELLO)[:, None] * gains, RATE)
    assert words(base.transcribe(tmp_path / "a.wav").text) == words(sample_text(HELLO))


def test_a_call_is_split_by_channel_in_order_of_time(small, tmp_path):
    call = np.zeros((2, 24 * RATE), np.float32)
    for channel, start, speech in (
        (0, 0.5, sample(HELLO)),
        (1, 4, sample(WEATHER)),
        (0, 15, sample("yes.wav")),
        (1, 17, sample(HELLO)),
    ):
        call[channel, round(start * RATE) :][: len(speech)] = speech
    soundfile.write(tmp_path / "call.wav", librosa.resample(call, orig_sr=RATE, target_sr=8000).T, 8000, "ULAW")
    transcript = small.transcribe(tmp_path / "call.wav", split_channels=True)
    turns = [
        (channel, "".join(s.text for s in turn)) for channel, turn in groupby(transcript.segments, lambda s: s.channel)
    ]
    assert [channel for channel, _ in turns] == [0, 1, 0, 1]
    for (_, text), name in zip(turns, (HELLO, WEATHER, "yes.wav", HELLO), strict=True):
        assert wer(sample_text(name), text) < 0.15
    assert_times_in_order(transcript)


def test_multilingual_follows_the_language_from_clip_to_clip(base):
    rows = corpus("fleurs")
    clips = [
        next(row for row in rows if row["language"] == code and row["duration"] < 12)
        for code in ("de", "en", "fr", "es")
    ]
    audios = [read(row["audio"])[0] for row in clips]
    ends = np.cumsum([len(audio) / RATE for audio in audios])
    transcript = base.transcribe(np.concatenate(audios), multilingual=True)
    assert languages(transcript) == ["de", "en", "fr", "es"]
    for segment in transcript.segments:
        assert segment.language == clips[np.searchsorted(ends, (segment.start + segment.end) / 2)]["language"]


def test_multilingual_cuts_a_window_where_the_language_changes(base):
    transcript = base.transcribe(
        np.concatenate([sample(HELLO), sample("german.flac"), sample(WEATHER)]), multilingual=True
    )
    assert languages(transcript) == ["en", "de", "en"]


def test_a_list_of_languages_limits_detection(tiny):
    assert tiny.transcribe(sample("german.flac"), language="de,en").language == "de"
    guesswork = tiny.transcribe(sample("german.flac"), language="nl,ja", logprob_threshold=None)
    assert guesswork.language in ("nl", "ja")


def test_japanese_has_no_broken_character_and_no_added_space(base):
    transcript = base.transcribe(np.concatenate([read(row["audio"])[0] for row in corpus("commonvoice-ja")]))
    assert transcript.language == "ja" and len(transcript.segments) > 3
    assert "\ufffd" not in transcript.text
    decode = base._engine.models.family.detokenize
    assert transcript.text == decode(token for s in transcript.segments for token in s.tokens).strip()


def test_a_clip_keeps_the_recordings_clock_and_duration(base):
    audio = np.concatenate([sample(WEATHER), sample(HELLO), sample(WEATHER)])
    start = len(sample(WEATHER)) / RATE
    transcript = base.transcribe(audio, clip_timestamps=[start, start + len(sample(HELLO)) / RATE])
    assert words(transcript.text) == words(sample_text(HELLO))
    assert transcript.segments[0].start == pytest.approx(start, abs=0.3)
    assert transcript.duration == len(audio) / RATE


@pytest.mark.parametrize(
    "options", [{}, {"logprob_threshold": -0.05, "temperature": 0.6}, {"condition_on_previous_text": True}]
)
def test_int8_json_is_the_same_at_any_batch_size_with_any_draft_and_again(base, options):
    audio = np.concatenate([sample(LIGHTHOUSE)[: 8 * RATE], silence(4), sample(HELLO), silence(4), sample(WEATHER)])
    options = options | {"pause": 3}
    plain = base.transcribe(audio, batch_size=1, speculate="never", **options)
    assert plain.stats.windows >= 3
    assert plain.stats.drafted == 0 and (plain.stats.fallbacks > 0) == ("temperature" in options)
    for batch_size in (8, 8, 1):
        drafted = base.transcribe(audio, batch_size=batch_size, **options)
        assert drafted.stats.accepted > 0
        assert without_stats(drafted) == without_stats(plain)


@pytest.mark.parametrize("threads", [1, 2])  # a second one reads ahead
def test_stream_yields_before_the_file_is_read(threads):
    file = io.BytesIO()
    soundfile.write(file, np.tile(sample(LIGHTHOUSE), 12), RATE, format="WAV")
    file.seek(0)
    segments = Transcriber("tiny", None, device="cpu", threads=threads).stream(file)
    assert "lighthouse" in next(segments).text.lower().replace(" ", "")
    assert file.tell() < len(file.getvalue()) / 4


def test_quiet_speech_before_loud_speech_is_kept_with_true_times(base):
    loud, _, quiet = corpus("librispeech-clean")[:3]
    audio = np.concatenate([read(quiet["audio"])[0] / 100, silence(0.5), read(loud["audio"])[0]])
    transcript = base.transcribe(audio)
    assert errors(f"{quiet['text']} {loud['text']}", transcript.text).deletions <= 1


def test_digital_silence_gives_no_text_without_the_vad_either(tiny):
    assert tiny.transcribe(silence(5), vad=False).segments == []


AWKWARD = [
    "three-takes.flac",
    "under-music.flac",
    "surround.flac",
    "hiss-on-one-side.flac",
    "opposite-phase-with-offset.flac",
    "stale-header.wav",
    "late-sound.mkv",
    "default-track-second.mkv",
]


@pytest.mark.parametrize("name", AWKWARD)
def test_an_awkward_recording_loses_no_speech(base, name):
    (row,) = (row for row in corpus("awkward") if row["audio"].name == name)
    found = errors(row["text"], base.transcribe(row["audio"]).text)
    assert found.deletions == 0 and found.wer < 0.12


@pytest.mark.parametrize("takes", [3, 4, 9])
def test_every_take_of_a_sentence_is_kept(base, takes):
    transcript = base.transcribe(np.tile(np.concatenate([sample(HELLO), silence(0.4)]), takes))
    assert words(transcript.text) == words(sample_text(HELLO)) * takes


def test_a_voice_under_music_is_as_good_as_without_the_vad(base):
    audio = under(chords(9), sample(WEATHER), 5)
    with_vad, without = (wer(sample_text(WEATHER), base.transcribe(audio, vad=vad).text) for vad in (True, False))
    assert with_vad <= without + 0.05 < 0.4


@pytest.mark.parametrize("options", [{}, {"batch_size": 1}, {"condition_on_previous_text": True}])
def test_an_introduction_in_english_does_not_decide_a_german_talk(base, options):
    german = [sample("german.flac"), silence(4)]
    audio = np.concatenate([sample(HELLO), silence(4), *german, *german])
    transcript = base.transcribe(audio, **options)
    assert list(base.stream(audio, **options)) == transcript.segments
    assert transcript.language == "de" and languages(transcript) == ["en", "de"]
    assert wer(sample_text(HELLO) + 2 * sample_text("german.flac"), transcript.text) < 0.2


@pytest.mark.parametrize("pause_seconds", [0.3, 4])
def test_a_change_of_language_is_followed_unless_one_is_given(base, pause_seconds):
    audio = np.concatenate([sample(LIGHTHOUSE), silence(pause_seconds), sample("german.flac")])
    transcript = base.transcribe(audio)
    assert transcript.language == "en" and languages(transcript) == ["en", "de"]
    assert wer(sample_text(LIGHTHOUSE) + sample_text("german.flac"), transcript.text) < 0.1
    assert languages(base.transcribe(audio, language="en")) == ["en"]


def test_a_very_short_stretch_stays_with_the_recordings_language(base):
    audio = np.concatenate([sample(WEATHER), silence(1), sample("german.flac")[: RATE + RATE // 2], silence(1)])
    assert languages(base.transcribe(np.concatenate([audio, sample(HELLO)]))) == ["en"]


def test_a_prompt_that_repeats_the_speech_loses_none_of_it(base):
    plain = base.transcribe(sample(LIGHTHOUSE))
    for prompt in (plain.segments[0].text, plain.text):
        prompted = base.transcribe(sample(LIGHTHOUSE), initial_prompt=prompt)
        assert wer(plain.text, prompted.text) < 0.03


@pytest.fixture(scope="module")
def robin_hood(base):
    """The opening of a chapter, and its transcript with no prompt."""
    audio = chapter("61-70968")[0][: 58 * RATE]
    return audio, base.transcribe(audio)


def test_a_prompt_is_not_finished_in_the_transcript(base, robin_hood):
    audio, plain = robin_hood
    prompted = base.transcribe(audio, initial_prompt=plain.segments[0].text)
    assert prompted.text.startswith("He began a confused") and words(prompted.text).count("curtain") == 1


def test_a_glossary_fixes_names_and_leaves_segments_short(base, robin_hood, tmp_path):
    (tmp_path / "terms.txt").write_text("Terraform\nGrafana\nlisinopril\nValparaiso\n")
    segments = base.transcribe(chapter("1995-1826")[0][: 32 * RATE], glossary=tmp_path / "terms.txt").segments
    assert max(segment.end - segment.start for segment in segments) < 8
    (tmp_path / "terms.txt").write_text("Fitzooth\nNottingham\n")
    audio, plain = robin_hood
    assert "Fitzooth" not in plain.text
    assert "Fitzooth" in base.transcribe(audio, glossary=tmp_path / "terms.txt").text


def test_speech_that_gives_no_text_gets_a_warning_with_its_time(tiny):
    audio = np.concatenate([silence(10), sample(HELLO)])
    with pytest.warns(WhisperSpecWarning, match=r"speech from 0:00:10.* gave no text"):
        transcript = tiny.transcribe(audio, no_speech_threshold=0, logprob_threshold=None)
    assert transcript.segments == []


def test_an_overflow_gives_a_warning_and_no_nonsense(tmp_path):
    def amplify(tensors):
        name = "model.encoder.layers.0.fc2.weight"
        return tensors | {name: tensors[name] * 1e5}

    loud = Transcriber(copy_checkpoint("tiny", tmp_path / "loud", amplify), None, device="cpu", precision="float16")
    with pytest.warns(WhisperSpecWarning, match="overflowed at 0:00:00.*bfloat16"):
        assert loud.transcribe(sample("yes.wav")).segments == []
