"""openai-whisper's command line, as far as the options that it comes to."""

import pytest

from tests.support.speech import SAMPLES
from whisper_spec.options import DecodeOptions, ModelOptions, SubtitleOptions

# Each of its flags at its own default, but for the device and the output, which it writes in every format.
DEFAULTS = {
    "model": "turbo",
    "device": "cpu",
    "output_format": "txt",
    "verbose": True,
    "task": "transcribe",
    "temperature": 0,
    "best_of": 5,
    "beam_size": 5,
    "patience": None,
    "length_penalty": None,
    "suppress_tokens": -1,
    "carry_initial_prompt": False,
    "condition_on_previous_text": True,
    "fp16": True,
    "temperature_increment_on_fallback": 0.2,
    "compression_ratio_threshold": 2.4,
    "logprob_threshold": -1.0,
    "no_speech_threshold": 0.6,
    "word_timestamps": False,
    "prepend_punctuations": "\"'“¿([{-",
    "append_punctuations": "\"'.。,，!！?？:：”)]}、",
    "highlight_words": False,
    "max_line_width": None,
    "max_line_count": None,
    "max_words_per_line": None,
    "threads": 0,
    "clip_timestamps": 0,
    "hallucination_silence_threshold": None,
}


@pytest.fixture
def run(cli, monkeypatch):
    """Gives the exit status, standard error, and the options of the model, the decoding and the layout."""
    found = []

    def record(inputs, model_options, options, destination):
        found.extend((model_options, options, destination.layout))
        return len(inputs)

    def run(**flags):
        arguments = [word for name, value in flags.items() for word in (f"--{name}", value)]
        status, _, err = cli("transcribe", SAMPLES / "hello.wav", *arguments)
        return status, err, found

    monkeypatch.setattr("whisper_spec.cli.transcribe._transcribe_and_write", record)
    return run


def test_its_defaults_are_taken_with_no_warning(run):
    status, err, (model_options, options, layout) = run(**DEFAULTS)
    assert (status, err) == (0, "")
    assert (model_options, layout) == (ModelOptions("turbo", device="cpu"), SubtitleOptions())
    assert options == DecodeOptions(
        best_of=5, beam_size=5, carry_initial_prompt=False, condition_on_previous_text=True, clip_timestamps="0"
    )


@pytest.mark.parametrize(
    ("start", "increment", "ladder"),
    [(0, 0.25, [0, 0.25, 0.5, 0.75, 1]), (0.7, 0.1, [0.7, 0.8, 0.9, 1]), (1.5, 0.1, [1.5]), (0.3, None, [0.3])],
)
def test_the_increment_makes_the_ladder(run, start, increment, ladder):
    _, _, (_, options, _) = run(temperature=start, temperature_increment_on_fallback=increment)
    assert options.temperatures == ladder


@pytest.mark.parametrize(("start", "increment"), [(0, 0), (0, -0.2), (0, "nan"), ("0,0.5", 0.1)])
def test_an_increment_that_makes_no_ladder_is_refused(run, start, increment):
    status, err, _ = run(temperature=start, temperature_increment_on_fallback=increment)
    assert status == 2 and "--temperature-increment-on-fallback" in err


@pytest.mark.parametrize(("flags", "precision"), [({}, "float32"), ({"precision": "int8"}, "int8")])
def test_fp16_false_is_float32_unless_a_precision_is_named(run, flags, precision):
    _, err, (model_options, _, _) = run(fp16=False, verbose=False, **flags)
    assert (model_options.precision, err) == (precision, "")


@pytest.mark.parametrize(
    ("name", "value"),
    [("prepend_punctuations", "-"), ("append_punctuations", "")],
)
def test_a_flag_that_cannot_be_honoured_is_named_in_a_warning(run, name, value):
    status, err, _ = run(**{name: value})
    (warning,) = err.splitlines()
    assert status == 0 and warning.startswith(f"warning: --{name.replace('_', '-')} has no effect")
