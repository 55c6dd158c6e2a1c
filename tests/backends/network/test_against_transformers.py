"""float32 is Whisper: the tokens of transformers' greedy decoding."""

import copy
from functools import cache, wraps

import pytest
import torch
from transformers import WhisperFeatureExtractor, WhisperForConditionalGeneration

from tests.support.checkpoints import english_only_layout
from tests.support.speech import RATE, corpus, read, sample, tokens
from whisper_spec import Transcriber

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("each_window_is_encoded_once")]

END_OF_TEXT, FIRST_TIMESTAMP = 50_257, 50_364


@cache
def pair(model, draft="tiny"):
    ours = Transcriber(model, draft, "always", "cpu", "float32", vad=False, fallback=False)
    theirs = WhisperForConditionalGeneration.from_pretrained(model)
    encode_each_clip_once(theirs.get_encoder())
    return ours, theirs


def encode_each_clip_once(encoder):
    """The cases share clips, and transformers encodes a clip once more to detect its language."""
    forward, outputs = encoder.forward, {}

    @wraps(forward)
    def remembered(input_features, **options):
        key = input_features.numpy().tobytes()
        if key not in outputs:
            outputs[key] = forward(input_features, **options)
        return copy.copy(outputs[key])

    encoder.forward = remembered


def assert_equals_greedy(model, audio, timestamps, **options):
    ours, theirs = pair(model)
    features = WhisperFeatureExtractor()(audio, sampling_rate=RATE, return_tensors="pt").input_features
    with torch.no_grad():
        ids = theirs.generate(
            features, num_beams=1, force_unique_generate_call=True, return_timestamps=timestamps, **options
        )
    transcript = ours.transcribe(audio, timestamps=timestamps, **options)
    assert tokens(transcript) == [token for token in ids[0].tolist() if not END_OF_TEXT <= token < FIRST_TIMESTAMP]
    assert tokens(transcript)
    assert transcript.stats.accepted > 0


@pytest.mark.parametrize("timestamps", [True, False])
@pytest.mark.parametrize(
    ("clip", "options"),
    [
        ("lighthouse.mp3", {"language": "en"}),
        ("german.flac", {}),
        ("german.flac", {"language": "de", "task": "translate"}),
    ],
)
def test_float32_gives_transformers_tokens(clip, options, timestamps):
    assert_equals_greedy("openai/whisper-base", sample(clip)[: 30 * RATE], timestamps, **options)


@pytest.mark.parametrize("name", ["librispeech-other", "fleurs", "commonvoice-ja"])
def test_float32_gives_transformers_tokens_on_real_speech(name):
    assert_equals_greedy("openai/whisper-base", read(corpus(name)[0]["audio"])[0], timestamps=True)


@pytest.fixture(scope="module")
def english_only(tmp_path_factory):
    return pair(str(english_only_layout("tiny", tmp_path_factory.mktemp("english") / "model")), None)


@pytest.mark.parametrize("timestamps", [True, False])
def test_an_english_only_checkpoint_gets_transformers_prompt(english_only, timestamps):
    """These weights never saw that prompt and say nothing sensible, so the raw tokens are compared, prompt and all."""
    ours, theirs = english_only
    features = WhisperFeatureExtractor()(sample("hello.wav"), sampling_rate=RATE, return_tensors="pt").input_features
    expected = theirs.generate(features, num_beams=1, force_unique_generate_call=True, return_timestamps=timestamps)
    *_, last = ours._engine.run([sample("hello.wav")], ours._defaults.changed({"timestamps": timestamps}), trace=True)
    assert last.recording.trace[0].result.attempts[0].tokens == expected[0].tolist()
