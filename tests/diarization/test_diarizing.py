"""--diarize, with the real networks."""

import json
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from apps.conversations import conversation, read_samples
from tests.support.speech import DATA, RATE, SAMPLES, corpus, sample, sample_text, silence, tokens
from whisper_spec import Transcriber, WhisperSpecError, WhisperSpecWarning
from whisper_spec.diarization.models import SEGMENTATION_MODEL, SpeakerModels, onnx_file, unit_length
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


def score_of(transcript, audio):
    return score_transcript(TurnsFile(audio.with_suffix(".rttm")).turns_for(""), transcript)


@pytest.mark.parametrize("name", ["call-1.flac", "call-5.flac"])
def test_a_call_has_two_speakers_on_one_channel_or_on_two(transcriber, name):
    (audio,) = (row["audio"] for row in corpus("calls") if row["audio"].name == name)
    for sound, least in ((read_samples(audio), 0.95), (audio, 1)):
        score = score_of(transcriber.transcribe(sound, diarize=True), audio)
        assert score.found_speakers == 2 and score.right_words >= least * score.scored_words


def test_told_that_a_short_call_has_two_speakers_it_finds_them(transcriber):
    (audio,) = (row["audio"] for row in corpus("calls") if row["audio"].name == "call-1.flac")
    transcript = transcriber.transcribe(read_samples(audio)[: 21 * RATE], diarize=True, num_speakers=2)
    score = score_of(transcript, audio)
    assert score.found_speakers == 2 and score.right_words == score.scored_words > 20


@pytest.mark.filterwarnings("ignore::whisper_spec.WhisperSpecWarning")
def test_the_true_number_of_speakers_does_no_harm(transcriber):
    for row in corpus("meetings")[1:4]:
        found = transcriber.transcribe(row["audio"], diarize=True)
        told = transcriber.transcribe(row["audio"], diarize=True, num_speakers=row["speakers"])
        assert score_of(told, row["audio"]).right_words >= score_of(found, row["audio"]).right_words > 0


def test_a_ring_tone_makes_no_speaker_and_no_turn(transcriber):
    corpus("misheard")
    turns = transcriber.transcribe(DATA / "misheard/ring-tone.flac", diarize=True).speaker_turns
    assert {turn.speaker for turn in turns} == {"Speaker 1", "Speaker 2"} and turns[0].start > 6


def test_channels_with_bleed_tell_apart_voices_that_the_model_cannot(transcriber, tmp_path, monkeypatch):
    talk, turns = sample("interview.mp3"), TurnsFile(TURNS).turns_for("")
    gains = np.full((len(talk), 2), 0.15)
    for turn in turns:
        gains[int(turn.start * RATE) : int(turn.end * RATE), int(turn.speaker == "Guest")] = 1
    soundfile.write(tmp_path / "two.wav", talk[:, None] * gains, RATE)
    chance = np.random.default_rng(0)
    monkeypatch.setattr(SpeakerModels, "embed", lambda *_: unit_length(0.7 + chance.normal(0, 1, 192)))
    transcript = transcriber.transcribe(tmp_path / "two.wav", diarize=True)
    score = score_transcript(turns, transcript)
    assert score.right_words == score.scored_words > 60
    assert transcript.text == transcriber.transcribe(tmp_path / "two.wav", word_timestamps=True).text
    assert speakers_in(transcriber.transcribe(talk, diarize=True)) == ["Speaker 1"]


@pytest.fixture
def people(tmp_path):
    (tmp_path / "people").mkdir()
    (tmp_path / "people/notes.txt").touch()
    soundfile.write(tmp_path / "people/Zoë.wav", sample("interview.mp3")[6 * RATE : 11 * RATE], RATE)
    return tmp_path / "people"


def test_a_known_voice_is_named_and_a_stranger_keeps_a_number(transcriber, people):
    transcript = transcriber.transcribe(INTERVIEW, voices=people, clip_timestamps="11.6")
    assert speakers_in(transcript) == ["Speaker 1", "Zoë"]
    assert {turn.speaker for turn in transcript.speaker_turns} == {"Speaker 1", "Zoë"}
    assert sorted(path.name for path in people.iterdir()) == ["Zoë.wav", "notes.txt"]
    (people / "Ada").mkdir()
    (people / "Zoë.wav").rename(people / "Ada/1.wav")
    assert speakers_in(transcriber.transcribe(INTERVIEW, voices=people)) == ["Speaker 1", "Ada"]


def test_a_sample_that_cannot_name_anyone_is_refused(transcriber, people):
    for sound, cause in ((silence(3), "too little speech"), (sample("interview.mp3")[: 11 * RATE], "several people")):
        soundfile.write(people / "Ada.wav", sound, RATE)
        with pytest.raises(WhisperSpecError, match=f"Ada.wav.*{cause}"):
            transcriber.transcribe(INTERVIEW, voices=people)
    with pytest.raises(WhisperSpecError, match="folder of recordings"):
        transcriber.transcribe(INTERVIEW, voices=people / "absent")


def test_a_job_is_done_again_only_when_the_voices_change(cli, people, tmp_path, voice_model):
    flags = ["--model", "tiny", "--speaker-model", voice_model, "--voices", people]
    job = ["transcribe", INTERVIEW, "-o", tmp_path / "out", "-f", "csv", *flags]
    assert cli(*job)[0] == 0
    assert "1 already done" in cli(*job)[2]
    (people / "Zoë.wav").rename(people / "Ada.wav")
    assert cli(*job)[0] == 0
    assert ",Ada," in (tmp_path / "out/interview.mp3.csv").read_text()
    status, table, _ = cli("transcribe", tmp_path / "absent.wav", SAMPLES / "yes.wav", INTERVIEW, "-f", "csv", *flags)
    assert status == 1 and "\nyes.wav," in table and "\ninterview.mp3," in table and table.count("confidence") == 1
