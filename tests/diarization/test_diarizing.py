"""--diarize, with the real networks."""

import json
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from apps.conversations import conversation
from tests.support.speech import DATA, RATE, SAMPLES, corpus, sample, sample_text, silence, tokens
from whisper_spec import Transcriber, WhisperSpecError, WhisperSpecWarning
from whisper_spec.diarization.models import SEGMENTATION_MODEL, SpeakerModels, onnx_file
from whisper_spec.evaluation.speaker_scoring import pooled, score_transcript
from whisper_spec.transcript.rttm import TurnsFile

pytestmark = pytest.mark.slow

INTERVIEW = SAMPLES / "interview.mp3"
TURNS = SAMPLES / "interview.rttm"


@pytest.fixture(scope="module", autouse=True)
def each_sound_is_heard_once():
    """Most tests use the interview, and differ only in what is made of the networks' outputs."""

    def remembering(method):
        results = {}

        def remembered(models, samples):
            key = (str(models._voice_model), samples.tobytes())
            if key not in results:
                results[key] = method(models, samples)
            return results[key]

        return remembered

    with pytest.MonkeyPatch.context() as patch:
        for name in ("voices_in", "embed"):
            patch.setattr(SpeakerModels, name, remembering(getattr(SpeakerModels, name)))
        yield


@pytest.fixture(scope="module")
def transcriber(voice_model):
    return Transcriber("base", "tiny", "always", device="cpu", speaker_model=voice_model, language="en")


@pytest.fixture(scope="module")
def interview(transcriber):
    return transcriber.transcribe(INTERVIEW, diarize=True)


def words_of(transcript):
    return [word for segment in transcript.segments for word in segment.words]


def speakers_in(transcript):
    return list(dict.fromkeys(segment.speaker for segment in transcript.segments))


def test_every_word_of_the_interview_has_the_right_speaker(interview):
    score = score_transcript(TurnsFile(TURNS).turns_for(""), interview)
    assert score.right_words == score.scored_words > 60
    assert speakers_in(interview) == ["Speaker 1", "Speaker 2"]
    assert all(word.speaker == segment.speaker for segment in interview.segments for word in segment.words)
    assert interview.stats.drafted > 0


def test_speakers_change_no_word_no_time_and_no_token(transcriber, interview):
    plain = transcriber.transcribe(INTERVIEW, word_timestamps=True)
    for labelled, word in zip(words_of(interview), words_of(plain), strict=True):
        assert vars(labelled) | {"speaker": None} == vars(word)
    assert tokens(interview) == tokens(plain)


def test_a_segment_with_two_voices_is_divided_with_its_tokens(transcriber):
    transcript = transcriber.transcribe(INTERVIEW, diarize=True, timestamps=False)
    assert [segment.speaker[-1] for segment in transcript.segments] == list("121212")
    assert [segment.id for segment in transcript.segments] == list(range(6))
    for segment in transcript.segments:
        assert transcriber.detokenize(segment.tokens).strip() == segment.text.strip()


@pytest.mark.parametrize(
    ("counts", "n_speakers"),
    [({"num_speakers": 1}, 1), ({"max_speakers": 1}, 1), ({"min_speakers": 2, "max_speakers": 5}, 2)],
)
def test_the_number_of_speakers_can_be_bounded(transcriber, counts, n_speakers):
    assert len(speakers_in(transcriber.transcribe(INTERVIEW, diarize=True, **counts))) == n_speakers


def test_too_little_speech_for_the_speakers_asked_for_is_told(transcriber):
    with pytest.warns(WhisperSpecWarning, match="3 speakers were asked for"):
        assert speakers_in(transcriber.transcribe(SAMPLES / "yes.wav", diarize=True, num_speakers=3)) == ["Speaker 1"]


def test_one_voice_is_one_speaker_and_silence_has_none(transcriber):
    assert speakers_in(transcriber.transcribe(SAMPLES / "lighthouse.mp3", diarize=True)) == ["Speaker 1"]
    assert transcriber.transcribe(silence(2), diarize=True).render("rttm") == ""


def test_clips_keep_the_recordings_clock(transcriber):
    transcript = transcriber.transcribe(INTERVIEW, diarize=True, clip_timestamps="0,5.7,14.4,19")
    assert speakers_in(transcript) == ["Speaker 1", "Speaker 2"]
    assert [turn.start for turn in transcript.speaker_turns] == pytest.approx([0.06, 14.64], abs=0.3)


def test_a_script_gets_speakers(transcriber):
    aligned = transcriber.align(INTERVIEW, sample_text("interview.mp3"), diarize=True)
    lines = aligned.render("txt", paragraphs=True, speaker_names=["Host", "Guest"]).split("\n\n")
    script = sample_text("interview.mp3").splitlines()
    assert [line.strip() for line in lines] == [f"{('Host', 'Guest')[i % 2]}: {line}" for i, line in enumerate(script)]


def test_what_gives_text_early_refuses_speakers_with_the_reason(transcriber, cli):
    with pytest.raises(WhisperSpecError, match="whole recording"):
        transcriber.stream(INTERVIEW, diarize=True)
    with pytest.raises(WhisperSpecError, match="whole recording"):
        transcriber.live(speaker_turns=TURNS)
    status, _, err = cli("listen", "--diarize")
    assert status == 2 and "whole recording" in err


def test_the_command_names_the_speakers_and_imports_no_torch(interview, voice_model):
    flags = ["--model", "base", "--diarize", "--speaker-model", voice_model, "--speaker-names", "Host,Guest"]
    command = [sys.executable, "-X", "importtime", "-m", "whisper_spec", "transcribe", INTERVIEW, "--device", "cpu"]
    done = subprocess.run([*command, *flags, "--paragraphs"], capture_output=True, text=True, check=True)
    assert [line.split(":")[0] for line in done.stdout.split("\n\n")] == ["Host", "Guest"] * 3
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "onnxruntime" in imported and "torch" not in imported


def test_a_file_that_is_no_voice_model_is_one_line(cli, tmp_path):
    for model, cause in [
        (onnx_file(SEGMENTATION_MODEL, None), "is not a voice model"),
        (TURNS, "as an ONNX model"),
        (tmp_path / "absent.onnx", "There is no ONNX file"),
    ]:
        status, out, err = cli("transcribe", INTERVIEW, "--model", "tiny", "--diarize", "--speaker-model", model)
        assert (status, out) == (1, "") and cause in err and len(err.splitlines()) == 1


def test_eval_scores_the_speakers_of_rows_with_an_rttm(cli, tmp_path, voice_model):
    swapped = tmp_path / "half wrong.rttm"
    swapped.write_text(TURNS.read_text().replace("14.641 4.158 <NA> <NA> Guest", "14.641 4.158 <NA> <NA> Host"))
    manifest = tmp_path / "calls.csv"
    manifest.write_text(f"audio,RTTM\n{INTERVIEW},{TURNS}\n{INTERVIEW},{swapped.name}\n{SAMPLES / 'yes.wav'},\n")
    flags = ["--model", "tiny", "--draft", "none", "--speaker-model", voice_model, "--json", tmp_path / "r.json"]
    status, out, _ = cli("eval", manifest, *flags)
    right, wrong = json.loads((tmp_path / "r.json").read_bytes())["speakers"]["by_file"]
    assert status == 0 and "Diarization error" in out and "2 of 2 files" in out
    assert right["word_accuracy"] == 1 and right["der"] < 0.1
    assert 0.7 < wrong["word_accuracy"] < 0.85 and wrong["confused_seconds"] == pytest.approx(4.1, abs=0.3)


def test_a_voice_is_known_again_after_minutes(transcriber, tmp_path):
    talk = sample("interview.mp3")
    soundfile.write(tmp_path / "long.wav", np.concatenate([talk, silence(100), talk]), RATE)
    transcript = transcriber.transcribe(tmp_path / "long.wav", diarize=True)
    assert [line[:9] for line in transcript.render("txt", paragraphs=True).split("\n\n")] == [
        "Speaker 1",
        "Speaker 2",
    ] * 6


def test_real_readers_who_leave_no_pause(transcriber):
    corpus("librispeech-clean")
    samples, turns = conversation(DATA / "librispeech-clean/manifest.jsonl", n_voices=4, seed=2)
    score = pooled([score_transcript(turns, transcriber.transcribe(samples, diarize=True))])
    assert score["word_accuracy"] >= 0.97 and score["right_counts"] == 1
