"""The layer, against the installed faster-whisper's own signatures and README."""

import dataclasses
import importlib
import importlib.metadata
import inspect
import json
import re

import numpy as np
import pytest
import soundfile

from tests.support.speech import RATE, SAMPLES, sample, sample_text, silence, wer
from whisper_spec.checkpoints.catalog import parse_model_name
from whisper_spec.compat import faster_whisper as ours
from whisper_spec.compat.faster_whisper.transcribe import model_name, placement

theirs = pytest.importorskip("faster_whisper", reason="needs faster-whisper to compare with")

HELLO = str(SAMPLES / "hello.wav")


@pytest.fixture(scope="module")
def model():
    return ours.WhisperModel("tiny", device="cpu", compute_type="int8", padding="table")


def both(module, name):
    found = []
    for package in (ours, theirs):
        member = importlib.import_module(f"{package.__name__}.{module}")
        for part in name.split("."):
            member = getattr(member, part)
        found.append(member)
    return found


def text_of(segments):
    return "".join(segment.text for segment in segments)


@pytest.mark.parametrize(
    ("module", "name"),
    [
        ("transcribe", "WhisperModel"),
        ("transcribe", "WhisperModel.transcribe"),
        ("transcribe", "WhisperModel.detect_language"),
        ("transcribe", "BatchedInferencePipeline"),
        ("transcribe", "BatchedInferencePipeline.transcribe"),
        ("audio", "decode_audio"),
        ("utils", "available_models"),
        ("utils", "format_timestamp"),
        ("vad", "VadOptions"),
        ("vad", "get_speech_timestamps"),
    ],
)
def test_arguments_have_the_same_names_order_and_defaults(module, name):
    def arguments(function):
        return [(each.name, each.kind, each.default) for each in inspect.signature(function).parameters.values()]

    our_function, their_function = both(module, name)
    assert arguments(our_function) == arguments(their_function)


@pytest.mark.parametrize("name", ["Segment", "Word", "TranscriptionInfo", "TranscriptionOptions"])
def test_results_have_the_same_fields(name):
    our_fields, their_fields = ([field.name for field in dataclasses.fields(each)] for each in both("transcribe", name))
    assert our_fields == their_fields


def test_every_exported_name_and_model_is_here():
    assert set(theirs.__all__) <= set(ours.__all__)
    assert set(theirs.available_models()) <= set(ours.available_models())
    for name, hub_id in theirs.utils._MODELS.items():
        assert model_name(name) == hub_id
        assert parse_model_name(hub_id).hub_id == parse_model_name(name).hub_id


def test_each_example_in_its_readme_runs_with_another_import(capsys):
    readme = importlib.metadata.metadata("faster-whisper").get_payload()
    examples = [code for code in re.findall(r"```python\n(.*?)```", readme, re.DOTALL) if ".transcribe(" in code]
    assert len(examples) >= 7
    names = {}
    for code in examples:
        code = code.replace("from faster_whisper", "from whisper_spec.compat.faster_whisper")
        code = re.sub(r'"(distil-large-v3|large-v3|turbo)"', '"tiny"', code)
        code = code.replace('"cuda"', '"cpu"').replace('"float16"', '"int8"').replace('"audio.mp3"', repr(HELLO))
        code = code.replace("compute_type=", 'padding="table", compute_type=')
        exec(code, names)
        printed = re.sub(r"\[.*?\]|Detected.*", "", capsys.readouterr().out)
        assert wer(sample_text("hello.wav"), printed or text_of(names["segments"])) < 0.15
    assert isinstance(names["model"], ours.WhisperModel)


def test_info_comes_first_and_segments_only_as_they_are_read(model, monkeypatch):
    from whisper_spec.pipeline.scheduler import Scheduler

    steps = []
    step = Scheduler.step
    monkeypatch.setattr(Scheduler, "step", lambda self: steps.append(1) or step(self))
    segments, info = model.transcribe(HELLO, language="en")
    assert not steps and info.duration == pytest.approx(len(sample("hello.wav")) / RATE)
    assert info.transcription_options.beam_size == 5
    first = next(segments)
    assert steps and first.id == 1 and first.words is None


def test_the_language_is_detected_with_every_probability(model):
    _, info = model.transcribe(str(SAMPLES / "german.flac"))
    assert info.all_language_probs[0] == ("de", info.language_probability) and info.language == "de"
    assert sum(probability for _, probability in info.all_language_probs) == pytest.approx(1, abs=1e-3)


def test_the_vad_is_off_unless_asked_for_and_keeps_the_files_clock(model):
    audio = np.concatenate([silence(8), sample("hello.wav")])
    _, info = model.transcribe(audio, language="en")
    assert info.duration_after_vad == info.duration and info.vad_options is None
    segments, info = model.transcribe(audio, language="en", vad_filter=True, word_timestamps=True)
    assert info.duration_after_vad < info.duration - 6
    assert 7.5 < next(segments).words[0].start < 9


def test_clips_are_honoured_in_both_of_their_forms(model):
    audio = np.concatenate([sample("weather.flac"), sample("hello.wav")])
    start, end = len(sample("weather.flac")) / RATE, len(audio) / RATE
    plain, _ = model.transcribe(audio, clip_timestamps=[start, end])
    clips = [{"start": start, "end": end}]
    batched, _ = ours.BatchedInferencePipeline(model).transcribe(audio, clip_timestamps=clips)
    assert wer(sample_text("hello.wav"), text_of(plain)) < 0.15
    assert wer(sample_text("hello.wav"), text_of(batched)) < 0.15


@pytest.mark.parametrize("batched", [False, True])
def test_the_language_is_that_of_the_clips_and_not_of_what_follows(model, batched):
    german = sample("german.flac")
    audio = np.concatenate([german, sample("hello.wav"), sample("weather.flac")])
    end = len(german) / RATE
    if batched:
        _, info = ours.BatchedInferencePipeline(model).transcribe(audio, clip_timestamps=[{"start": 0, "end": end}])
    else:
        _, info = model.transcribe(audio, clip_timestamps=np.array([0, end]))
    assert info.language == "de"


def test_info_holds_plain_values_and_not_the_recording(model):
    _, info = model.transcribe(HELLO, language="en", vad_filter=True)
    stored = json.loads(json.dumps(info, default=vars))
    assert 4 < stored["duration_after_vad"] <= info.duration


def test_the_vads_parameters_do_not_count_while_it_is_off(model):
    segments, _ = model.transcribe(HELLO, beam_size=1, multilingual=True, vad_parameters={"threshold": 1.0})
    assert wer(sample_text("hello.wav"), text_of(segments)) < 0.15


@pytest.mark.parametrize(
    "arguments",
    [
        {"length_penalty": 0.5},
        {"prompt_reset_on_temperature": 0.2},
        {"max_initial_timestamp": 5},
        {"append_punctuations": ".", "word_timestamps": True},
    ],
    ids=lambda arguments: next(iter(arguments)),
)
def test_what_would_change_the_result_and_cannot_be_met_raises_by_name(model, arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        model.transcribe(HELLO, **arguments)


def test_a_wrong_keyword_is_blamed_on_the_method_that_was_called(model):
    with pytest.raises(TypeError, match=r"^WhisperModel.transcribe\(\) got an unexpected keyword argument 'fp16'"):
        model.transcribe(HELLO, fp16=False)


def test_compute_types_become_precisions():
    assert placement("cpu", 0, "int8_float32") == ("cpu", "int8")
    assert placement("cuda", [1, 2], "int8_float16") == ("cuda:1", "float16")


def test_decode_audio_mixes_or_splits_the_channels(tmp_path):
    left = sample("hello.wav")
    soundfile.write(tmp_path / "stereo.wav", np.stack([left, left / 2], axis=1), RATE, "FLOAT")
    np.testing.assert_allclose(ours.decode_audio(tmp_path / "stereo.wav"), 0.75 * left, atol=1e-4)
    np.testing.assert_allclose(ours.decode_audio(tmp_path / "stereo.wav", split_stereo=True), [left, left / 2])
