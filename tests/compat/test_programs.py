"""What public programs ask of the two libraries. docs/migrating.md lists the programs."""

import io
import subprocess
import sys

import numpy as np
import pytest
import torch

from tests.support.jobs import PROGRAM
from tests.support.speech import RATE, SAMPLES, sample, sample_text, silence, wer
from whisper_spec import WhisperSpecWarning
from whisper_spec.compat import faster_whisper, whisper
from whisper_spec.compat.faster_whisper.transcribe import Segment
from whisper_spec.compat.faster_whisper.vad import VadOptions, get_speech_timestamps

HELLO = str(SAMPLES / "hello.wav")


@pytest.fixture(scope="module")
def model():
    return faster_whisper.WhisperModel(
        "tiny", device="cpu", device_index=[0], compute_type="default", num_workers=1, padding="table"
    )


@pytest.fixture(scope="module")
def openai_model():
    return whisper.load_model("tiny", device="cpu", padding="table").to("cpu")


def assert_says_hello(text):
    assert wer(sample_text("hello.wav"), text) < 0.15


def text_of(segments):
    return "".join(segment.text for segment in segments)


def test_wyoming_faster_whisper(model):
    assert {"en", "de", "yue"} < set(faster_whisper.tokenizer._LANGUAGE_CODES)
    assert len(model.hf_tokenizer.encode(" kitchen light", add_special_tokens=False).ids) == 2
    segments, _ = model.transcribe(HELLO, beam_size=5, language="en", initial_prompt=None, vad_parameters=None)
    assert_says_hello(text_of(segments))


def test_whisper_ctranslate2(model):
    options = {"repetition_penalty": 1.1, "no_repeat_ngram_size": 4, "hallucination_silence_threshold": 2.0}
    segments, info = model.transcribe(audio=HELLO, word_timestamps=True, vad_parameters={}, **options)
    with pytest.deprecated_call():
        assert_says_hello("".join(word._asdict()["word"] for segment in segments for word in segment.words))
    assert info.transcription_options.repetition_penalty == 1.1


def test_noscribe(model):
    audio = faster_whisper.decode_audio(HELLO, sampling_rate=model.feature_extractor.sampling_rate)
    settings = VadOptions(min_silence_duration_ms=1000, threshold=0.5, speech_pad_ms=0)
    assert model.model.is_multilingual
    assert model.detect_language(audio, vad_filter=True, vad_parameters=settings)[0] == "en"
    spans = get_speech_timestamps(np.concatenate([silence(2), audio, silence(3), audio]), settings)
    seconds = len(audio) / RATE
    edges = [span[edge] / RATE for span in spans for edge in ("start", "end")]
    assert edges == pytest.approx([2, 2 + seconds, 5 + seconds, 5 + 2 * seconds], abs=0.35)


@pytest.mark.parametrize(
    "settings", [{}, {"min_silence_duration_ms": 200}, {"max_speech_duration_s": 4}, {"min_speech_duration_ms": 2000}]
)
def test_speech_timestamps_are_near_faster_whispers(settings):
    theirs = pytest.importorskip("faster_whisper.vad", reason="needs faster-whisper to compare with")
    audio = np.concatenate([silence(3), sample("interview.mp3"), silence(4), sample("yes.wav"), silence(3)])
    covered = []
    for find in (theirs.get_speech_timestamps, get_speech_timestamps):
        spans = find(audio, **settings)
        covered.append(np.zeros(len(audio), int))
        for span in spans:
            covered[-1][span["start"] : span["end"]] += 1
    assert (covered[0] != covered[1]).mean() < 0.02
    assert max(span["end"] - span["start"] for span in spans) <= settings.get("max_speech_duration_s", 30) * RATE
    assert get_speech_timestamps(audio[:0], **settings) == get_speech_timestamps(silence(1), **settings) == []


def test_whisper_asr_webservice(openai_model):
    mel = whisper.log_mel_spectrogram(whisper.pad_or_trim(sample("german.flac")), openai_model.dims.n_mels)
    _, probabilities = openai_model.detect_language(mel.to(openai_model.device))
    assert max(probabilities, key=probabilities.get) == "de" and sum(probabilities.values()) == pytest.approx(1)

    layout = {"max_line_width": 1000, "max_line_count": 10, "highlight_words": False}
    writer = whisper.utils.WriteSRT(whisper.utils.ResultWriter)
    writer.write_result(openai_model.transcribe(sample("hello.wav")), file=(file := io.StringIO()), options=layout)
    assert file.getvalue().startswith("1\n00:00:00")


def test_spectrograms_and_languages_of_a_batch(openai_model):
    theirs = pytest.importorskip("whisper", reason="needs openai-whisper to compare with")
    for arguments in [(), (128, 4000)]:
        expected = theirs.log_mel_spectrogram(sample("hello.wav"), *arguments)
        torch.testing.assert_close(whisper.log_mel_spectrogram(HELLO, *arguments), expected, atol=1e-4, rtol=0)
    sounds = [whisper.pad_or_trim(sample(name)) for name in ("german.flac", "hello.wav")]
    found, _ = whisper.detect_language(openai_model, torch.stack([whisper.log_mel_spectrogram(s) for s in sounds]))
    assert found.tolist() == [50_261, 50_259]
    with pytest.raises(ValueError, match="pad_or_trim"):
        openai_model.detect_language(expected)


def test_openlrc(model):
    vad = {"threshold": 0.5, "neg_threshold": 0.363, "max_speech_duration_s": float("inf")}
    unchecked = dict.fromkeys(("compression_ratio_threshold", "log_prob_threshold", "no_speech_threshold"))
    pipeline = faster_whisper.BatchedInferencePipeline(model)
    with pytest.warns(WhisperSpecWarning, match="neg_threshold"):
        segments, info = pipeline.transcribe(
            HELLO, vad_parameters=vad, without_timestamps=False, word_timestamps=True, temperature=0.0, **unchecked
        )
    rebuilt = [Segment(0, 0, each.start, each.end, each.text, [], 0, 0, 0, each.words, 0) for each in segments]
    assert_says_hello(text_of(rebuilt))
    assert 0 < info.duration_after_vad <= info.duration


def test_realtimestt(model):
    pipeline = faster_whisper.BatchedInferencePipeline(model=model)
    segments, info = pipeline.transcribe(sample("hello.wav"), language=None, suppress_tokens=[-1], batch_size=16)
    assert_says_hello(text_of(segments))
    assert info.language == "en" and info.language_probability > 0.5


def test_pipecat(model):
    segments, _ = model.transcribe(sample("hello.wav"), language="en")
    assert_says_hello(text_of(segment for segment in segments if segment.no_speech_prob < 0.4))


def test_speech_recognition_and_whisper_mic(openai_model):
    result = openai_model.transcribe(
        torch.from_numpy(sample("hello.wav")), language="english", suppress_tokens="", fp16=False
    )
    assert_says_hello(result["text"])


SCRIPT = """
import subprocess, sys
import faster_whisper, whisper
from faster_whisper.vad import VadOptions
from whisper.utils import get_writer
from whisper_spec.compat.faster_whisper import vad

assert VadOptions is vad.VadOptions and sys.argv[2:] == ["--help", "-x"]
segments, _ = faster_whisper.WhisperModel("tiny", device="cpu", padding="table").transcribe(sys.argv[1])
print(*(segment.text for segment in segments), flush=True)
subprocess.run([sys.executable, "-c", "import whisper; print(whisper.Whisper.__module__)"], check=True)
sys.exit(7)
"""


@pytest.mark.slow
@pytest.mark.parametrize("is_command", [False, True])
def test_run_gives_a_program_and_its_children_our_layers(tmp_path, monkeypatch, is_command):
    script = tmp_path / ("their-command" if is_command else "their script.py")
    script.write_text(f"#!{sys.executable}\n{SCRIPT}")
    script.chmod(0o755 if is_command else 0o644)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    command = [*PROGRAM, "run", script.name if is_command else script, HELLO, "--help", "-x"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 7, done.stderr
    text, module = done.stdout.splitlines()
    assert_says_hello(text)
    assert module == "whisper_spec.compat.whisper.model"


def test_run_names_a_program_that_is_not_there(cli):
    status, _, err = cli("run", "no-such-program")
    assert status == 1 and "no-such-program" in err
    assert "whisper-spec transcribe" in cli("run", "whisper", HELLO)[2]
